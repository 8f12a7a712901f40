"""Packed, strided and pasted layouts, through the command and the service."""

import json
import shlex

import meshplan
import pytest

from tests.harness import cli

GRID = meshplan.mesh(dp=2, tp=2)


def answer(line, *more):
    result = cli("--json", *shlex.split(line), *more)
    assert result.returncode in (0, 1), result.stderr
    return json.loads(result.stdout)


@pytest.fixture
def client(server):
    return meshplan.Client(server.address)


@pytest.mark.parametrize(
    ("text", "axes", "devices"),
    [
        ("DeviceMesh((dp=2, tp=2), 'cuda', stride=(2, 1))", "dp=2,tp=2", "0-3"),
        ("DeviceMesh((dp=2, tp=2), device: 'cuda', stride: (1, 2))", "dp=2,tp=2", "0,2,1,3"),
        ("DeviceMesh((2, 2), 'cpu', stride=(2, 1))", "dim0=2,dim1=2", "0-3"),
        ("DeviceMesh((dp=2), 'cuda', stride=(4,), Mesh: [1, 5])\r\n", "dp=2", "1,5"),
        ("DeviceMesh('cuda', [[4, 5], [6, 7]], mesh_dim_names=('dp', 'tp'))", "dp=2,tp=2", "4-7"),
        ("Mesh('dp': 2, 'tp': 2, axis_types=(Auto, Auto))", "dp=2,tp=2", "0-3"),
        ("Mesh(axis_sizes=(4,), axis_names=('x',), axis_types=(Auto,))", "x=4", "0-3"),
        ("AbstractMesh('x': 4, axis_types=(Auto,), device_kind=TPU v5 lite)", "x=4", "0-3"),
        ("Mesh(device_ids=array([[0, 2],\n [1, 3]]), axis_names=('a', 'b'))", "a=2,b=2", "0,2,1,3"),
        ("OrderedDict([('dp', 2), ('tp', 2)])", "dp=2,tp=2", "0-3"),
        ('sdy.mesh @mesh = <["a"=2, "b"=2], device_ids=[3, 2, 1, 0]>', "a=2,b=2", "3,2,1,0"),
    ],
)
def test_a_printed_mesh_is_read(text, axes, devices):
    assert answer("groups --mesh", text) == answer(f"groups --mesh {axes} --devices {devices}")


def test_given_devices_replace_those_of_a_printed_mesh():
    text = "DeviceMesh((dp=2), 'cuda', stride=(4,))"
    expected = answer("groups --mesh dp=2 --devices 1,5")
    assert answer("groups --devices 1,5 --mesh", text) == expected
    assert answer("groups --mesh", text, "--devices", "1,5") == expected


@pytest.mark.parametrize(
    "flags",
    [
        ["--mesh", "DeviceMesh((dp=2, tp=2), 'cuda'"],
        ["--mesh", "Mesh(axis_sizes=(2, 2), axis_names=('x',))"],
        ["--mesh", "DeviceMesh([[0, 1], [2]])"],
        ["--mesh", "dp=2", "--tensor-map", "((0, 1), 0"],
        ["--mesh", "dp=2", "--tensor-map", "(((0,),), -1)"],
        ["--mesh", "dp=2", "--parts", "4+4"],
        ["--mesh", "dp=2", "--partial", "dp=median"],
    ],
)
def test_unreadable_flags_are_errors_and_no_verdict(flags):
    result = cli("validate", "--shape", "8,8", *flags)
    assert (result.returncode, result.stdout) == (2, "")
    assert flags[-2] in result.stderr


@pytest.mark.parametrize("text", ["((2, 1), 0)", "(2,1),0", "[[2, 1], [0]]"])
def test_nested_tensor_maps_go_both_ways(text):
    line = "validate --mesh dp=2,sp=2,mp=2 --shape 8,8 --tensor-map"
    assert answer(line, text)["spec"] == "(dp, sp), mp"
    assert "((2, 1), 0)" in cli(*line.split(), text).stdout


def test_a_model_is_cut_in_each_part_and_between_heads(tmp_path):
    tensors = [
        {
            "name": "gate_up",
            "shape": [16, 4],
            "dim_names": ["mlp", "*"],
            "parts": [{"size": 8}] * 2,
        },
        {"name": "q", "shape": [12], "dim_names": ["heads"], "parts": [{"size": 12, "unit": 4}]},
    ]
    path = tmp_path / "tensors.json"
    path.write_text(json.dumps(tensors))
    line = f"model {path} --mesh tp=2 --rules mlp=tp,heads=tp"
    assert "3 units of 4" in answer(line)["violations"][0]["message"]
    uneven = answer(line + " --uneven nested-ceil")
    assert [tensor["spec"] for tensor in uneven["tensors"]] == ["parts(tp), None", "parts(tp)"]
    assert [int(device["bytes"]) for device in uneven["devices"]] == [128 + 32, 128 + 16]
    moves = answer(f"transfer {path} --mesh tp=2 --rules mlp=tp --to-mesh tp=1 --list")
    assert [[int(at) for at in move["offset"]] for move in moves["transfers"]] == [[4, 0], [12, 0]]


def test_listed_layouts_keep_and_divide_the_parts():
    listed = answer("layouts --mesh a=2,b=4 --shape 16 --parts", "0 = 8/4 + 8/4")["layouts"]
    assert sorted(layout["spec"] for layout in listed) == ["None", "parts(a)"]
    assert all(len(layout["parts"]) == 2 for layout in listed)


def test_a_devices_boxes_may_span_pages(client):
    request = {"layout": {"mesh": GRID, "shape": [27, 9], "placements": "_S(0, 4), _S(1, 2)"}}
    whole = client.call("ListShards", request)
    assert whole["total_count"] == len(whole["shards"]) == 32
    pages = client.pages("ListShards", {**request, "page_size": 3})
    assert [shard for page in pages for shard in page["shards"]] == whole["shards"]


def test_reductions_are_kept_through_a_plan(client):
    source = {"mesh": GRID, "shape": [8], "placements": "Partial(avg), Partial()"}
    target = {**source, "placements": "Partial(avg), Shard(0)"}
    (step,) = client.plan_reshard(source=source, target=target)["steps"]
    assert (step["applied_reductions"], step["reductions"]) == (
        ["REDUCTION_SUM"],
        ["REDUCTION_AVG"],
    )
    assert "avg" in client.validate_layout(layout=target)["translations"]["no_spec"]
    with pytest.raises(meshplan.InvalidArgument, match="has max, but avg"):
        client.plan_reshard(source=source, target={**source, "placements": "P(max), R"})
    with pytest.raises(meshplan.InvalidArgument, match="their order"):
        client.plan_reshard(source={**source, "placements": "P(avg), P(max)"}, target=target)


def test_xlas_text_splits_the_mesh_for_both_ends_of_a_plan(client):
    source = {"mesh": meshplan.mesh(x=4), "shape": [8, 8], "spec": "{devices=[2,2]<=[4]}"}
    split = meshplan.mesh(x_0=2, x_1=2)
    assert client.validate_layout(layout=source)["mesh"] == split
    plan = client.plan_reshard(source=source, target={**source, "spec": "x"})
    assert [step["axes"] for step in plan["steps"]] == [["x_1"]]


def test_long_lists_of_sizes_and_devices_are_within_the_limits(client):
    mesh, numbers = meshplan.mesh(x=2000), ",".join(map(str, reversed(range(2000))))
    for spec, largest in ((f"sizes(x, {numbers})", 1999), (f"{{devices=[2000]{numbers}}}", 1000)):
        layout = {"mesh": mesh, "shape": [sum(range(2000))], "spec": spec}
        assert client.validate_layout(layout=layout)["local_shape"] == [largest]
