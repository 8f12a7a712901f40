"""Runs a folder of conformance cases, in process and over gRPC."""

import subprocess
import sys
from pathlib import Path

from tests.harness import ROOT, Server

CASE_FILES = [
    *("basics", "groups", "shards", "buffers", "scatter"),
    *("names", "algebra", "layout_examples"),
    *("blocks", "block_examples", "balance"),
    *("reshard", "reshard_examples", "transfer"),
    *("jobs", "launch", "models", "model_reports", "strided", "layout_reports"),
]
RUN_LIMITS = {
    "ultrascale": {
        "memory_median": 0.07,
        "memory_p90": 0.2,
        "time_median": 0.2,
        "choice_loss": 0.1,
        "refused": 0.02,
    },
    "megatron": {"time_mean": 0.05, "refused": 0},
}


def main() -> None:
    folder = Path(sys.argv[1]).resolve()
    check = [sys.executable, str(folder / "check.py")]
    check += [str(folder / "cases" / f"{name}.jsonl") for name in CASE_FILES]
    subprocess.run(check, cwd=ROOT, check=True)
    with Server() as server:
        subprocess.run([*check, "--server", server.address], cwd=ROOT, check=True)
    subprocess.run([str(folder / "files/check.sh")], cwd=ROOT, check=True)
    for runs, limits in RUN_LIMITS.items():
        score = [str(folder / "score_runs.py"), str(folder.parent / f"data/runs/{runs}.csv")]
        score += [
            word for figure, limit in limits.items() for word in ("--at-most", figure, str(limit))
        ]
        subprocess.run([sys.executable, *score], cwd=ROOT, check=True)


if __name__ == "__main__":
    main()
