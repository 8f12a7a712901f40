"""One of the four ranks of test_torch.py. Arguments: SCENARIO ADDRESS STORE RANK"""

import datetime
import itertools
import random
import sys

import meshplan
import meshplan.torch
import pytest
import torch
import torch.distributed as dist
from meshplan.executor import Executor
from torch.distributed._shard import sharded_tensor, sharding_spec
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard, distribute_tensor
from torch.distributed.tensor.placement_types import _StridedShard

GRID = meshplan.mesh(dp=2, tp=2)


def whole_tensor(shape):
    return torch.arange(1.0, 1 + torch.Size(shape).numel()).reshape(shape)


def dtensor_shard(client, device_mesh, layout):
    placements = meshplan.torch.to_placements(client, layout)
    return distribute_tensor(
        whole_tensor(layout["shape"]), device_mesh, placements, src_data_rank=None
    ).to_local()


def listed_shard(client, layout, rank):
    shards = client.list_shards(layout=layout, device_ids=[rank])["shards"]
    local = whole_tensor(layout["shape"])
    for dim in range(local.dim()):
        indices = {s["offset"][dim] + i for s in shards for i in range(s["shape"][dim])}
        local = local.index_select(dim, torch.tensor(sorted(indices), dtype=torch.long))
    return local


def groups(client, executor, rank):
    device_mesh = meshplan.torch.to_device_mesh(GRID, "cpu")
    for axis, partner in (("dp", rank ^ 2), ("tp", rank ^ 1)):
        group, total = executor.group(GRID, [axis]), torch.tensor(10**rank)
        dist.all_reduce(total, group=group)
        assert total == 10**rank + 10**partner
        assert dist.get_process_group_ranks(group) == dist.get_process_group_ranks(
            device_mesh.get_group(axis)
        )


def reshard(client, executor, rank):
    device_mesh = meshplan.torch.to_device_mesh(GRID, "cpu")
    kinds = set()

    def run(local, source, target, expected):
        kinds.update(
            step["kind"] for step in client.plan_reshard(source=source, target=target)["steps"]
        )
        assert torch.equal(executor.reshard(local, source, target), expected), (source, target)

    choices = [Shard(0), Shard(1), Replicate()]
    for shape in ((8, 12), (5, 3)):
        for before, after in itertools.product(
            itertools.product([*choices, Partial()], repeat=2), itertools.product(choices, repeat=2)
        ):
            plain = [Replicate() if p.is_partial() else p for p in before]
            local = distribute_tensor(
                whole_tensor(shape), device_mesh, plain, src_data_rank=None
            ).to_local()
            for axis, placement in enumerate(before):
                local = local * (
                    1 + (axis + 2) * device_mesh.get_local_rank(axis) * placement.is_partial()
                )
            tensor = DTensor.from_local(
                local, device_mesh, before, shape=torch.Size(shape), stride=(shape[1], 1)
            )
            target = meshplan.torch.from_placements(device_mesh, after, shape, torch.float32)
            run(
                local,
                meshplan.torch.from_dtensor(tensor),
                target,
                tensor.redistribute(placements=after).to_local(),
            )

    # Strided shards, one axis of four, flat cuts and other device orders.
    strided = {"mesh": GRID, "shape": [6, 4], "spec": "(tp, dp)", "uneven": "UNEVEN_NESTED_CEIL"}
    run(
        whole_tensor([6, 4]),
        {"mesh": GRID, "shape": [6, 4]},
        strided,
        dtensor_shard(client, device_mesh, strided),
    )
    draw = random.Random(0)
    for _ in range(80):
        sizes, specs = draw.choice(
            [
                ({"x": 4}, ["x", "None, x", ""]),
                ({"a": 2, "b": 2}, ["(b, a)", "(a, b)", "a, b", "None, b"]),
            ]
        )
        shape = draw.choice([[4, 8], [5, 2]])
        source, target = (
            {
                "mesh": meshplan.mesh(sizes, draw.sample(range(4), 4)),
                "shape": shape,
                "spec": draw.choice(specs),
                "uneven": draw.choice(["UNEVEN_NESTED_CEIL", "UNEVEN_FLAT_CEIL"]),
            }
            for _ in range(2)
        )
        run(listed_shard(client, source, rank), source, target, listed_shard(client, target, rank))
    assert len(kinds) == 6


def strided(client, executor, rank):
    device_mesh = meshplan.torch.to_device_mesh(GRID, "cpu")
    choices = [Replicate(), Shard(0), Shard(1)]
    choices += [_StridedShard(dim, split_factor=n) for dim, n in ((0, 2), (0, 3), (1, 2))]
    draw = random.Random(1)
    for _ in range(80):
        shape = draw.choice([(24, 8), (11, 5), (12, 6)])
        # PyTorch scatters only even strided shards; the others each rank cuts for itself.
        sender = 0 if shape == (24, 8) else None
        before, after = (
            distribute_tensor(
                whole_tensor(shape), device_mesh, draw.choices(choices, k=2), src_data_rank=sender
            )
            for _ in range(2)
        )
        source, target = (
            meshplan.torch.from_placements(device_mesh, t.placements, shape, t.dtype)
            for t in (before, after)
        )
        expected = after.to_local()
        assert torch.equal(listed_shard(client, target, rank), expected), target
        assert torch.equal(dtensor_shard(client, device_mesh, target), expected), target
        assert torch.equal(executor.reshard(before.to_local(), source, target), expected)
        move = {"name": "w", "source": source, "target": target}
        assert torch.equal(executor.transfer({"w": before.to_local()}, [move])["w"], expected)


def packed(client, executor, rank):
    sizes = [8, 4, 4]
    qkv = {"mesh": GRID, "shape": [16, 6], "parts": [{"size": n, "unit": 2} for n in sizes]}
    parts = whole_tensor([16, 6]).split(sizes)
    of_tp = torch.cat([part.chunk(2)[rank % 2] for part in parts])
    shards = {
        "tp": of_tp,
        "(tp, plain(dp))": of_tp.chunk(2)[rank // 2],
        "dp, tp": torch.cat([p.chunk(2)[rank // 2] for p in parts]).chunk(2, 1)[rank % 2],
        "plain(tp)": whole_tensor([16, 6]).chunk(2)[rank % 2],
        "sizes(dp, 3, 13)": whole_tensor([16, 6]).split([3, 13])[rank // 2],
    }
    for before, after in itertools.permutations(shards, 2):
        result = executor.reshard(shards[before], {**qkv, "spec": before}, {**qkv, "spec": after})
        assert torch.equal(result, shards[after]), (before, after)

    # XLA's list of devices brings an order of its own.
    listed = {"mesh": GRID, "shape": [4, 4], "spec": "{devices=[2,2]3,0,1,2}"}
    plain = {**listed, "spec": "dp, tp"}
    result = executor.reshard(listed_shard(client, plain, rank), plain, listed)
    assert torch.equal(result, listed_shard(client, listed, rank))
    with pytest.raises(ValueError, match="another mesh"):
        meshplan.torch.to_placements(client, listed)

    gate_up = {**qkv, "parts": [{"size": 8}, {"size": 8}], "spec": "tp"}
    device_mesh = meshplan.torch.to_device_mesh(GRID, "cpu")
    assert torch.equal(
        dtensor_shard(client, device_mesh, gate_up), listed_shard(client, gate_up, rank)
    )

    rows = {3: (0, 1), 0: (1, 7), 2: (8, 2), 1: (10, 6)}
    spec = sharding_spec.EnumerableShardingSpec(
        [
            sharding_spec.ShardMetadata([at, 0], [n, 6], f"rank:{r}/cpu")
            for r, (at, n) in rows.items()
        ]
    )
    tensor = sharded_tensor.empty(spec, 16, 6)
    tensor.local_tensor().copy_(whole_tensor([16, 6]).narrow(0, *rows[rank]))
    source = meshplan.torch.from_sharded_tensor(tensor.metadata())
    move = {"name": "w", "source": source, "target": {**qkv, "spec": "tp"}}
    assert torch.equal(executor.transfer({"w": tensor.local_tensor()}, [move])["w"], of_tp)


def reductions(client, executor, rank):
    device_mesh = meshplan.torch.to_device_mesh(GRID, "cpu")
    pairs = [(op, op) for op in ("avg", "max", "min", "product")] + [("avg", "sum"), ("sum", "avg")]
    for (first, second), shape in itertools.product(pairs, ((8, 4), (5, 3))):
        local = (whole_tensor(shape) * (rank + 2)) % 7 - 3
        before = [Partial(first), Partial(second)]
        tensor = DTensor.from_local(local, device_mesh, before)
        for after in (
            [Replicate(), Replicate()],
            [Shard(0), Shard(1)],
            [Partial(first), Shard(0)],
            [_StridedShard(0, split_factor=2), Shard(0)],
        ):
            # The terms are reduced first; the shards of the result need no collective.
            reduced = [p if p.is_partial() else Replicate() for p in after]
            expected = distribute_tensor(
                tensor.redistribute(placements=reduced).to_local(),
                device_mesh,
                [Replicate() if p.is_partial() else p for p in after],
                src_data_rank=None,
            ).to_local()
            target = meshplan.torch.from_placements(device_mesh, after, shape, torch.float32)
            result = executor.reshard(local, meshplan.torch.from_dtensor(tensor), target)
            assert torch.equal(result, expected), (before, after)


def transfer(client, executor, rank):
    meshes = [GRID, meshplan.mesh({"tp": 3}, [0, 1, 3])]
    source_mesh, target_mesh = (meshplan.torch.to_device_mesh(mesh, "cpu") for mesh in meshes)
    pairs = {
        "a": ("R, S(0)", "S(1)"),
        "b": ("R, S(0)", "S(1)"),
        "c": ("S(0), S(1)", "S(0)"),
        "d": ("R, R", "R"),
    }
    tensors = [
        {
            "name": name,
            "source": {"shape": [7, 5], "placements": before},
            "target": {"shape": [7, 5], "placements": after},
            "source_mesh": 0,
            "target_mesh": 1,
        }
        for name, (before, after) in pairs.items()
    ]
    shards = {
        t["name"]: dtensor_shard(client, source_mesh, {**t["source"], "mesh": meshes[0]})
        for t in tensors
    }
    expected = {
        t["name"]: dtensor_shard(client, target_mesh, {**t["target"], "mesh": meshes[1]})
        for t in tensors
        if rank != 2
    }
    with pytest.raises(ValueError, match="read_missing"):
        executor.transfer(shards, tensors, meshes=meshes, lost_device_ids=[2])
    for options in (
        {},
        {"lost_device_ids": [2], "read_missing": lambda _, box: whole_tensor([7, 5])[box]},
    ):
        result = executor.transfer(shards, tensors, meshes=meshes, **options)
        assert result.keys() == expected.keys()
        assert all(torch.equal(result[name], expected[name]) for name in expected)


def adapters(client, _executor, _rank):
    device_mesh = meshplan.torch.to_device_mesh(GRID, "cpu")
    assert meshplan.torch.from_device_mesh(device_mesh) == meshplan.mesh(
        {"dp": 2, "tp": 2}, range(4)
    )
    with pytest.raises(ValueError, match="would sort"):
        meshplan.torch.to_device_mesh(meshplan.mesh({"dp": 2, "tp": 2}, [1, 0, 2, 3]), "cpu")
    with pytest.raises(ValueError, match="flat rule"):
        meshplan.torch.to_placements(
            client, {"mesh": GRID, "shape": [5], "spec": "(dp, tp)", "uneven": "UNEVEN_FLAT_CEIL"}
        )
    for placements in ((Partial("max"), Shard(0)), (Partial(), _StridedShard(0, split_factor=3))):
        layout = meshplan.torch.from_placements(device_mesh, placements, (7,), torch.float32)
        assert meshplan.torch.to_placements(client, layout) == placements


if __name__ == "__main__":
    scenario, address, store, own = sys.argv[1:]
    dist.init_process_group("gloo", f"file://{store}", datetime.timedelta(seconds=60), 4, int(own))
    connection = meshplan.Client(address)
    globals()[scenario](connection, Executor(connection), int(own))
    dist.barrier()
    dist.destroy_process_group()
