"""Estimates and plans, through the command and over gRPC."""

import json
import shlex

import pytest

from tests.harness import ROOT, batch, cli

MODELS = ROOT / "examples/models"
FLAGS = ["--accelerator", "h100-80gb", "--batch", 512, "--seq", 8192]
ITEMS = ["weight", "gradient", "optimizer", "activation", "logit", "buffer", "overhead"]


def job(model="llama-3.1-70b", nodes=32, framework="MEGATRON", **more):
    return {
        "model": {"config_json": (MODELS / f"{model}.json").read_text()},
        "cluster": {"accelerator": "h100-80gb", "node_count": nodes},
        "training": {
            "framework": f"FRAMEWORK_{framework}",
            "sequence_length": 8192,
            "global_batch_size": 512,
        },
        **more,
    }


def answer(method, request):
    reply = batch([(method, request)])[0]
    assert "response" in reply, reply
    return reply["response"]


@pytest.mark.parametrize(
    "model, framework",
    [
        ("llama-3.1-70b", "MEGATRON"),
        ("llama-3.1-70b", "TORCHTITAN"),
        ("llama-3.1-70b", "NANOTRON"),
        ("mixtral-8x7b", "MEGATRON"),
        ("mixtral-8x7b", "TORCHTITAN"),
    ],
)
def test_each_plan_is_what_estimate_says_and_its_accounts_add_up(server, model, framework):
    plans = server.call("PlanJob", job(model, framework=framework))["response"]["plans"]
    assert len(plans) == 5
    order = [
        (plan["estimate"]["fit"] != "FIT_YES", plan["estimate"]["step_seconds"]) for plan in plans
    ]
    assert order == sorted(order)
    for plan in plans:
        estimate = plan["estimate"]
        assert estimate == answer(
            "EstimateJob",
            {key: plan[key] for key in ("model", "cluster", "training", "parallelism")},
        )
        assert estimate["violations"] == []
        assert sum(estimate["step"].values()) == pytest.approx(estimate["step_seconds"])
        assert estimate["peak_bytes"] == max(
            sum(stage[f"{item}_bytes"] for item in ITEMS) for stage in estimate["stages"]
        )


def test_a_plans_meshes_give_its_groups():
    plan = answer("PlanJob", job("mixtral-8x7b", 8, pinned={"tp": 2, "pp": 4, "cp": 1, "ep": 4}))[
        "plans"
    ][0]

    def group(mesh, axis):
        return answer("ListGroups", {"mesh": plan[mesh], "axes": [axis], "device_id": 1})["groups"][
            0
        ]["device_ids"]

    assert group("mesh", "tp") == [0, 1]
    assert group("mesh", "pp") == group("expert_mesh", "pp") == [1, 17, 33, 49]
    assert group("expert_mesh", "ep") == [0, 1, 2, 3]
    assert group("embedding_mesh", "embedding") == [1, 49]


def test_too_few_nodes_is_an_answer_that_names_enough():
    none = answer("PlanJob", job("llama-3.1-405b", 2))
    assert none["plans"] == []
    assert none["rejections"][0]["code"] == "OUT_OF_MEMORY"
    enough = answer("PlanJob", job("llama-3.1-405b", none["fewest_node_count"]))
    assert enough["plans"][0]["estimate"]["fit"] == "FIT_YES"
    assert cli("plan", MODELS / "llama-3.1-405b.json", "--nodes", "1-2", *FLAGS).returncode == 1


def test_overrides_change_the_answer_and_stay_in_the_plan():
    request = job(nodes=1)
    assert answer("PlanJob", request)["plans"] == []
    request["cluster"]["memory_bytes"] = 288 << 30
    assert answer("PlanJob", request)["plans"][0]["cluster"]["memory_bytes"] == 288 << 30


def test_the_largest_plans_are_paged_below_the_default_message_limit(server):
    request = job("llama-3.1-8b", 1 << 17, pinned={"pp": 4, "tp": 8})
    request["training"]["global_batch_size"] = 1 << 15
    page = server.call("PlanJob", request)["response"]
    assert page["plans"] and page["next_page_token"]
    request["cluster"]["node_count"] += 1
    assert server.call("PlanJob", request)["error"]["code"] == "RESOURCE_EXHAUSTED"


@pytest.mark.parametrize(
    "change, words",
    [
        ({"model": {"config_json": '{"model_type": "rwkv"}'}}, "'rwkv'"),
        ({"model": {"config_json": "{"}}, "model.config_json"),
        ({"cluster": {"accelerator": "tpu", "node_count": 1}}, "h100-80gb"),
        ({"cluster": {"accelerator": "h100", "node_count": 1, "flops": "NaN"}}, "cluster.flops"),
        ({"training": {"global_batch_size": 8}}, "training.sequence_length: 0"),
        ({"pinned": {"tp": -1}}, "tp: -1"),
        ({"pinned": {"axis_order": ["tp", "tp", "pp", "dp"]}}, "axis_order"),
        ({"min_node_count": 33}, "min_node_count: 33"),
        ({"max_plans": 0}, "max_plans"),
    ],
)
def test_bad_requests_name_their_field(change, words):
    error = batch([("PlanJob", job() | change)])[0]["error"]
    assert error["code"] == "INVALID_ARGUMENT"
    assert words in error["message"]


def test_printed_arguments_are_the_plans_when_a_shell_reads_them(tmp_path):
    saved = tmp_path / "plan.json"
    shown = cli(
        "plan", MODELS / "llama-3.1-70b.json", "--nodes", 28, "--pp", 7, *FLAGS, "--save", saved
    ).stdout
    line = shown.split("\narguments:\n")[1].split("model arguments:")[0].replace("\\\n", "")
    assert "'E" in line
    assert shlex.split(line) == json.loads(saved.read_text())["launch"]["arguments"]


def test_estimate_exits_with_its_verdict():
    def verdict(*flags):
        return cli(
            "estimate", MODELS / "llama-3.1-8b.json", "--nodes", 1, *FLAGS, *flags
        ).returncode

    assert verdict("--dp", 4, "--tp", 2, "--zero", 1, "--sequence-parallel") == 0
    assert verdict("--dp", 8) == 1
    assert verdict("--dp", 2, "--tp", 2, "--zero", 3) == 1
    assert verdict("--dp", 0) == 2


def test_an_absent_dp_is_what_remains_and_an_invalid_job_is_refused_although_it_fits():
    def estimate(**parallelism):
        degrees = {"tp": 8, "zero_stage": 1, **parallelism}
        return answer("EstimateJob", job("llama-3.1-8b", 4, parallelism=degrees))

    assert estimate() == estimate(dp=4)
    assert (estimate()["verdict"], estimate()["release"]) == ("VERDICT_ADMIT", "core_v0.19.0")
    assert (estimate(dp=2)["fit"], estimate(dp=2)["verdict"]) == ("FIT_YES", "VERDICT_REFUSE")


def test_plan_shows_the_parameter_count_and_the_sizes_that_it_assumed(tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "llama", "hidden_size": 4096}')
    shown = cli("plan", tmp_path, "--nodes", 2, *FLAGS).stdout
    assert "parameters: 6738415616" in shown and "num_hidden_layers = 32" in shown
    (tmp_path / "config.json").write_text('{"model_type": "llama", "n_layers": 80}')
    refused = cli("plan", tmp_path, "--nodes", 2, *FLAGS).stderr
    assert "n_layers" in refused and "num_hidden_layers" in refused


def test_a_fused_matrix_is_cut_in_each_part_and_a_head_is_not_cut():
    def model(name, rules, tp):
        return cli("model", MODELS / f"{name}.json", "--mesh", f"tp={tp}", "--rules", rules)

    assert "parts(tp)" in model("mixtral-8x7b", "mlp=tp", 2).stdout
    assert model("llama-3.1-8b", "heads=tp", 32).returncode == 0
    assert model("llama-3.1-8b", "heads=tp", 64).returncode == 1


def test_other_commands_take_a_config_or_its_folder(tmp_path):
    (tmp_path / "config.json").write_text((MODELS / "llama-3.1-8b.json").read_text())
    laid_out = cli("model", tmp_path, "--mesh", "dp=2,tp=4", "--rules", "mlp=tp,heads=tp")
    assert "291 tensors, 14.96 GiB in all" in laid_out.stdout
    assert cli("shampoo", tmp_path / "config.json", "--max-dim", 8192, "--ranks", 8).returncode == 0
