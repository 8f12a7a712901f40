"""Shampoo's cost model, target rank and sub-groups, through gRPC and the command.

The expected owners are those of facebookresearch/optimizers at f606606.
"""

import json

import pytest

from tests.harness import ROOT, cli

SHAPES = [[96, 8], [40, 40], [8, 96], [1, 24, 3, 3], [64], [40, 40], [0, 50]]
TENSORS = [{"name": f"t{i}", "shape": shape} for i, shape in enumerate(SHAPES)]
MODEL = ROOT / "examples/models/llama-3.1-8b.json"


def assign(server, distribution, tensors=TENSORS, **fields):
    partition = {"tensors": tensors, "max_dim": 64, "target_rank": 2}
    request = {"partition": partition, "distribution": {"group_size": 3, **distribution}, **fields}
    return server.call("AssignBlocks", request)


def test_owners_by_cost(server):
    by_cost = {"strategy": "STRATEGY_SHAMPOO_BY_COST"}
    answer = assign(server, by_cost, TENSORS[:-1], cost_coefficients=[0, 0.1, 0, 0.3], min_cost=900)
    assert answer["response"]["distribution"]["ranks"] == [0, 1, 2, 1, 1, 1, 2, 0]


def test_owners_in_sub_groups(server):
    answer = assign(server, {"sub_group_count": 2}, cost="COST_ROOT_INVERSE")["response"]
    assert [block["shape"] for block in answer["blocks"]] == SHAPES
    assert answer["distribution"]["sub_groups"] == [1, 1, 0, 0, 1, 0, 1]
    assert answer["distribution"]["ranks"] == [2, 1, 0, 2, 1, 1, 1]
    assert answer["gather_buffer_bytes"] == answer["padding_bytes"] == 0


@pytest.mark.parametrize(
    ("distribution", "fields", "words"),
    [
        ({}, {"cost": "COST_POLYNOMIAL"}, "cost_coefficients: has 0"),
        ({}, {"cost": "COST_ROOT_INVERSE", "min_cost": 1}, "only with COST_POLYNOMIAL"),
        ({}, {"cost_coefficients": [0, 1e308]}, "must be finite"),
        ({"sub_group_count": -1}, {}, "sub_group_count: -1"),
    ],
)
def test_mistakes_are_named(server, distribution, fields, words):
    assert words in assign(server, distribution, **fields)["error"]["message"]


def test_the_command_gives_whole_matrices_the_same_owners_both_ways():
    def owners(*flags):
        result = cli("--json", "shampoo", MODEL, "--ranks=8", "--strategy=shampoo-by-cost", *flags)
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)["distribution"]["ranks"]

    muon = ("--max-dim=inf", "--target-rank=2")
    cubic = owners(*muon, "--cost=root-inverse")
    assert cubic == owners("--sub-groups=1", "--cost-coefficients=0,0,0,1")
    assert cubic != owners(*muon)
    assert "--max-dim is required" in cli("shampoo", MODEL, "--ranks=8").stderr
