"""Makes data/calibration.json and the plot of its held-out errors, and prints those by source.

Usage: ./dev exec python tools/calibrate.py FOLDER

FOLDER has the published runs in runs/*.csv, and their models in configs/.
"""

import csv
import math
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).parents[1]
COLOURS = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#777777", "#000000"]
# The plot's edge in pixels, and the seconds at its two ends.
SIDE, MIN_SECONDS, MAX_SECONDS = 420, 0.05, 200.0


def is_sound(run: dict[str, str]) -> bool:
    """Most of Nanotron's pipelines on 32 nodes or more were several times too slow."""
    return not (
        run["framework"] == "NANOTRON" and int(run["pp"]) > 1 and int(run["node_count"]) >= 32
    )


def copy_sound_runs(source: Path, target: Path) -> None:
    reader = csv.DictReader(source.read_text().splitlines())
    with target.open("w", newline="") as file:
        writer = csv.DictWriter(file, reader.fieldnames or [])
        writer.writeheader()
        writer.writerows(run for run in reader if is_sound(run))


def plot(runs: list[dict[str, str]]) -> str:
    def at(seconds: float) -> float:
        return round(
            SIDE * math.log(seconds / MIN_SECONDS) / math.log(MAX_SECONDS / MIN_SECONDS), 1
        )

    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="-60 -10 {SIDE + 350} {SIDE + 60}" '
        'font-family="sans-serif" font-size="12">'
        '<rect x="-60" y="-10" width="100%" height="100%" fill="white"/>',
        f'<path d="M0 0V{SIDE}H{SIDE}M0 {SIDE}L{SIDE} 0" fill="none" stroke="#999"/>',
        f'<text x="{SIDE / 2}" y="{SIDE + 38}" text-anchor="middle">measured seconds a step</text>',
        f'<text transform="translate(-42 {SIDE / 2}) rotate(-90)" text-anchor="middle">'
        "estimated, without the model</text>",
    ]
    for tick in (0.1, 1, 10, 100):
        parts.append(f'<text x="{at(tick)}" y="{SIDE + 16}" text-anchor="middle">{tick}</text>')
        parts.append(f'<text x="-6" y="{SIDE - at(tick) + 4:.1f}" text-anchor="end">{tick}</text>')
    for index, kind in enumerate(sorted({run["kind"] for run in runs})):
        colour = COLOURS[index % len(COLOURS)]
        dots = "".join(
            f"M{at(float(run['measured_seconds']))} "
            f"{SIDE - at(float(run['held_out_seconds'])):.1f}h0"
            for run in runs
            if run["kind"] == kind
        )
        parts.append(
            f'<path d="{dots}" stroke="{colour}" stroke-width="3" '
            'stroke-linecap="round" opacity="0.7"/>'
        )
        parts.append(f'<text x="{SIDE + 15}" y="{30 + 18 * index}" fill="{colour}">{kind}</text>')
    return "\n".join([*parts, "</svg>\n"])


def main() -> None:
    folder = Path(sys.argv[1])
    with tempfile.TemporaryDirectory() as scratch:
        tables = [Path(scratch, source.name) for source in sorted(folder.glob("runs/*.csv"))]
        # Composer's kernels are not those of transformers, which the fit would take them for.
        tables = [table for table in tables if table.stem != "llm-foundry"]
        for table in tables:
            copy_sound_runs(folder / "runs" / table.name, table)
        errors = Path(scratch, "held-out")
        command: list[str | Path] = [
            ROOT / "bazel-bin/client/meshplan",
            "calibrate",
            *tables,
            "--configs",
            folder / "configs",
        ]
        subprocess.run(
            [*command, "--from-nominal", "--save", ROOT / "data/calibration.json", "--out", errors],
            check=True,
        )
        runs = list(csv.DictReader(errors.read_text().splitlines()))
    (ROOT / "docs/step_times.svg").write_text(plot(runs))
    by_source = defaultdict(list)
    for run in runs:
        error = abs(float(run["held_out_seconds"]) / float(run["measured_seconds"]) - 1)
        by_source[Path(run["run"].rpartition(":")[0]).stem].append(error)
    for source, values in by_source.items():
        p90 = statistics.quantiles(values, n=10, method="inclusive")[-1]
        print(f"| {source} | {len(values)} | {statistics.median(values):.1%} | {p90:.1%} |")


if __name__ == "__main__":
    main()
