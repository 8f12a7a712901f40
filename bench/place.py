"""Places 2,048 nodes that are scattered over a larger cluster: the gain, and the time of a call."""

import random
from typing import Any

from bench.lib.handlers import timed
from tests.harness import ROOT, batch

NODES = 2048
RACK, RACKS_A_BLOCK = 32, 16
JOBS = [
    ("llama-3.1-405b", {"dp": 128, "tp": 8, "pp": 16, "virtual_stages": 8}),
    ("llama-3.1-405b", {"dp": 32, "tp": 8, "pp": 16, "cp": 4, "virtual_stages": 8}),
    ("llama-3.1-405b", {"dp": 16, "tp": 16, "pp": 64}),
    ("llama-3.1-70b", {"dp": 512, "tp": 8, "pp": 4, "virtual_stages": 5}),
    ("mixtral-8x7b", {"dp": 2048, "pp": 8, "ep": 8}),
]


def request(model: str, layout: dict[str, int], nodes: list[int]) -> dict[str, Any]:
    plan = {
        "format_version": 1,
        "model": {"config_json": (ROOT / f"examples/models/{model}.json").read_text()},
        "cluster": {"accelerator": "h200-141gb", "node_count": NODES},
        "training": {"sequence_length": 8192, "global_batch_size": max(2048, 8 * layout["dp"])},
        "parallelism": {**layout, "zero_stage": 1, "sequence_parallel": True},
    }
    listed = [
        {
            "name": f"n{n}",
            "path": [f"b{n // RACK // RACKS_A_BLOCK}", f"r{n // RACK % RACKS_A_BLOCK:02}"],
        }
        for n in nodes
    ]
    return {
        "plan": plan,
        "topology": {"levels": [{"name": "block"}, {"name": "rack"}], "nodes": listed},
    }


def main() -> None:
    print(f"{'step seconds':44}spares  shuffled  sorted  placed  over sorted      ms")
    for spares in (0, 256):
        nodes = random.Random(0).sample(range(3072), NODES + spares)
        for model, layout in JOBS:
            (run,) = timed("PlaceJob", [request(model, layout, nodes)], 15)
            (by_path,) = batch([("PlaceJob", request(model, layout, sorted(nodes)))])
            placed, shuffled = (run["response"][f"step_seconds{end}"] for end in ("", "_as_given"))
            in_order = by_path["response"]["step_seconds_as_given"]
            if placed > min(shuffled, in_order):
                raise SystemExit(f"{model} {layout}: the placement is worse")
            degrees = " ".join(f"{k}={v}" for k, v in layout.items() if k != "virtual_stages")
            print(
                f"{model:16}{degrees:28}{spares:6}{shuffled:10.2f}{in_order:8.2f}{placed:8.2f}"
                f"{in_order / placed - 1:13.1%}{run['ms']:8.1f}"
            )


if __name__ == "__main__":
    main()
