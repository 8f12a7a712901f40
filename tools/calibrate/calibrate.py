"""Fits the constants of data/calibration.json to measured training runs.

    ./dev bazel build //tools/calibrate:predict
    ./dev exec python -m tools.calibrate.calibrate --configs FOLDER RUNS.csv... [--hold-out CONFIG] [--write]

A row of a CSV file is one run: `config` (FOLDER/config.json without its ending), the fields of an
EstimateJobRequest, `step_seconds`, and perhaps `peak_gib`. Each file weighs the same.
"""

import argparse
import csv
import json
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import least_squares, minimize

from tests.harness import ROOT

Array = NDArray[np.float64]
Mask = NDArray[np.bool_]
Constants = dict[str, float]
Ranges = dict[str, tuple[float, float]]

BUILT_IN = ROOT / "data/calibration.json"
# What is physically believable. A fit starts from the middle, never from the last fit.
MEMORY: Ranges = {
    "activation_slack": (0.01, 0.5),
    "cached_inputs": (1, 100),
    "workspace_bytes": (5e7, 2e9),
}
TIME: Ranges = {
    "ampere_efficiency": (0.5, 0.9),
    "hopper_efficiency": (0.5, 0.8),
    "half_speed_width": (100, 2000),
    "activation_passes": (2, 20),
    "optimizer_traffic_bytes": (34, 150),
    "nvlink_efficiency": (0.4, 0.9),
    "network_efficiency": (0.2, 0.95),
    "collective_seconds": (5e-6, 2e-4),
    "hop_seconds": (1e-6, 1e-4),
    "overlap_share": (0.05, 0.67),
    "launch_seconds": (1e-3, 1e-2),
    "stall_seconds": (5e-4, 1e-2),
    "full_memory_slowdown": (0.01, 0.25),
}
# Log errors well above this hardly count: many measured runs were disturbed.
TYPICAL_ERROR = 0.1
# Estimates this near each other share a pick, so that a fit cannot win by a hair.
TIE = 0.01


def request(row: dict[str, str], configs: Path) -> str:
    def pick(*keys: str) -> dict[str, str]:
        return {key: row[key] for key in keys if key in row}

    def enums(*keys: str) -> dict[str, str]:
        return {key: f"{key.upper()}_{value}" for key, value in pick(*keys).items()}

    sizes = pick("dp", "tp", "pp", "cp", "ep", "zero_stage", "micro_batch_size", "virtual_stages")
    return json.dumps(
        {
            "model": {"config_json": (configs / f"{row['config']}.json").read_text()},
            "cluster": pick("accelerator", "node_count", "devices_per_node"),
            "training": pick("sequence_length", "global_batch_size")
            | enums("framework", "attention"),
            "parallelism": {
                **sizes,
                **enums("recompute"),
                "sequence_parallel": row["sequence_parallel"] == "true",
            },
        }
    )


class Runs:
    """Measurements, and the C++ model's predictions of them."""

    def __init__(self, files: list[Path], configs: Path, scratch: Path) -> None:
        rows = [
            row | {"file": file.name}
            for file in files
            for row in csv.DictReader(file.read_text().splitlines())
        ]
        self.file = np.array([row["file"] for row in rows])
        self.config = np.array([row["config"] for row in rows])
        self.sweep = np.unique(
            [f"{row['config']} {row['node_count']}" for row in rows], return_inverse=True
        )[1]
        self.seconds = np.array([float(row["step_seconds"]) for row in rows])
        self.peak = np.array([float(row.get("peak_gib") or "nan") * 2**30 for row in rows])
        self._built_in = json.loads(BUILT_IN.read_text())
        scratch.write_text("".join(request(row, configs) + "\n" for row in rows))
        command = [ROOT / "bazel-bin/tools/calibrate/predict", scratch]
        self._model = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def predict(self, constants: Constants) -> Array:
        """Three rows: seconds, peak bytes, and 1 where a run is refused."""
        assert self._model.stdin and self._model.stdout
        self._model.stdin.write(json.dumps(self._built_in | constants).encode() + b"\n")
        self._model.stdin.flush()
        return np.frombuffer(self._model.stdout.read(24 * len(self.seconds))).reshape(-1, 3).T

    def choice_loss(self, predicted: Array, used: Mask, tie: float) -> float:
        """The speed lost by taking each sweep's best estimate in place of its best run."""
        losses = []
        for sweep in np.unique(self.sweep[used]):
            members = self.sweep == sweep
            rank = np.log(predicted[0, members]) + 100 * predicted[2, members]
            lost = 1 - self.seconds[members].min() / self.seconds[members]
            losses.append(np.average(lost, weights=np.exp((rank.min() - rank) / tie)))
        return float(np.mean(losses))

    def report(self, name: str, constants: Constants, used: Mask) -> None:
        predicted = self.predict(constants)
        time = abs(predicted[0] / self.seconds - 1)[used]
        memory = abs(predicted[1] / self.peak - 1)[used]
        figures = {
            "time_median": np.median(time),
            "time_mean": time.mean(),
            "refused": predicted[2, used].mean(),
        }
        figures["choice_loss"] = self.choice_loss(predicted, used, tie=1e-9)
        if not np.isnan(memory).all():
            figures["memory_median"], figures["memory_p90"] = np.nanquantile(memory, [0.5, 0.9])
        print(f"{name}: {used.sum()} runs;", *(f"{k} {v:.3f}" for k, v in figures.items()))


def solve(
    ranges: Ranges,
    errors: Callable[[Constants], Array],
    penalty: Callable[[Constants], float] | None = None,
) -> Constants:
    """Robust least squares; then the best nearby point when `penalty` counts too."""
    bounds = np.log(list(ranges.values()))

    def named(x: Array) -> Constants:
        return dict(zip(ranges, np.exp(x), strict=True))

    x = least_squares(
        lambda x: errors(named(x)),
        bounds.mean(axis=1),
        bounds=bounds.T,
        loss="cauchy",
        f_scale=TYPICAL_ERROR,
    ).x
    if penalty:

        def cost(x: Array) -> float:
            return float(
                np.log1p((errors(named(x)) / TYPICAL_ERROR) ** 2).mean() + penalty(named(x))
            )

        jitter = np.random.default_rng(0).normal(0, 0.3, (3, len(x)))
        starts = [x, *np.clip(x + jitter, bounds[:, 0], bounds[:, 1])]
        x = min(
            (minimize(cost, start, method="L-BFGS-B", bounds=bounds, tol=1e-6) for start in starts),
            key=lambda result: result.fun,
        ).x
    return {name: float(f"{value:.3g}") for name, value in named(x).items()}


def fit(runs: Runs, used: Mask) -> Constants:
    weighed = used & ~np.isnan(runs.peak)
    memory = solve(MEMORY, lambda c: np.log(runs.predict(c)[1] / runs.peak)[weighed])
    by_file = [np.flatnonzero(used & (runs.file == file)) for file in np.unique(runs.file[used])]
    longest = max(map(len, by_file))
    timed = np.concatenate([np.tile(rows, longest // len(rows)) for rows in by_file])
    # Only a sweep of several runs offers a choice.
    swept = used & (np.bincount(runs.sweep)[runs.sweep] > 2)
    return memory | solve(
        TIME,
        lambda c: np.log(runs.predict(memory | c)[0] / runs.seconds)[timed],
        (lambda c: runs.choice_loss(runs.predict(memory | c), swept, TIE)) if swept.any() else None,
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("files", type=Path, nargs="+")
    parser.add_argument("--configs", type=Path, required=True)
    parser.add_argument("--hold-out", help="fit without this config's runs, and score them")
    parser.add_argument(
        "--write", action="store_true", help=f"put the constants in {BUILT_IN.name}"
    )
    arguments = parser.parse_args()
    with tempfile.NamedTemporaryFile() as scratch:
        runs = Runs(arguments.files, arguments.configs, Path(scratch.name))
        used = runs.config != (arguments.hold_out or "")
        if arguments.hold_out and used.all():
            parser.error(f"no run has the config {arguments.hold_out}")
        constants = fit(runs, used)
        print(*(f"{name} {value:g}" for name, value in constants.items()), sep="\n")
        for file in np.unique(runs.file[used]):
            runs.report(f"fitted, {file}", constants, used & (runs.file == file))
        if arguments.hold_out:
            runs.report(f"held out, {arguments.hold_out}", constants, ~used)
    if arguments.write:
        BUILT_IN.write_text(json.dumps(constants, indent=2, sort_keys=True) + "\n")


if __name__ == "__main__":
    main()
