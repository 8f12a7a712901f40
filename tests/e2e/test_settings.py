"""Fine-tuning, other precisions and sizing, from the flags to a saved plan and back."""

import json

import pytest

from tests.harness import ROOT, batch, cli

MODELS = ROOT / "examples/models"
INPUTS = ("model", "cluster", "training", "parallelism")


def answer(command, model, *flags):
    result = cli(command, MODELS / f"{model}.json", "--batch", 64, "--seq", 4096, "--json", *flags)
    assert result.returncode in (0, 1), result.stderr
    return json.loads(result.stdout)


@pytest.mark.parametrize(
    "model, flags, field, value",
    [
        (
            "llama-3.1-70b",
            "--framework transformers --lora 8 --lora-targets q_proj,v_proj --lora-base-bits 4",
            "lora",
            {"rank": 8, "targets": ["q_proj", "v_proj"], "base_bits": 4},
        ),
        (
            "llama-3.1-8b",
            "--framework transformers --optimizer adam-8bit --fused-loss",
            "optimizer",
            "OPTIMIZER_ADAM_8BIT",
        ),
        (
            "llama-3.1-70b",
            "--framework deepspeed --offload-optimizer --host-memory 2TiB",
            "offload_optimizer",
            True,
        ),
        (
            "llama-3.1-8b",
            "--framework torchtitan --precision fp8 --compiled",
            "precision",
            "PRECISION_FP8",
        ),
        ("llama-3.1-8b", "--optimizer muon --mtp-layers 1 --recompute-layers 4", "mtp_layers", 1),
        (
            "mixtral-8x7b",
            "--etp 2 --bf16-moments --recompute-modules moe_act,layernorm",
            "bf16_moments",
            True,
        ),
    ],
)
def test_a_setting_stays_through_a_saved_plan_and_a_replan(tmp_path, model, flags, field, value):
    saved = tmp_path / "plan.json"
    answer("plan", model, "--nodes", 2, "--accelerator", "h100", "--save", saved, *flags.split())
    plan = json.loads(saved.read_text())
    assert plan["training"][field] == value
    assert plan["estimate"]["verdict"] == "VERDICT_ADMIT"
    again, replanned = batch(
        [
            ("EstimateJob", {key: plan[key] for key in INPUTS}),
            ("ReplanJob", {"plan": plan, "failed_nodes": ["1"], "spare_nodes": ["spare"]}),
        ]
    )
    assert again["response"] == plan["estimate"]
    resumed = replanned["response"]["plans"][0]
    assert [resumed[key] for key in INPUTS] == [plan[key] for key in INPUTS]


def test_a_replan_of_lora_moves_only_the_adapters_optimizer(tmp_path):
    flags = ["--framework", "transformers", "--lora", 8, "--lora-targets", "q_proj", "--zero", 0]
    plan = answer("plan", "llama-3.1-8b", "--nodes", 2, "--accelerator", "h100", *flags)["plans"][0]
    request = {"plan": plan, "failed_nodes": ["1"], "spare_nodes": ["spare"], "max_plans": 1}
    moved = batch([("ReplanJob", request)])[0]["response"]["plans"][0]["optimizer"]["moved_bytes"]
    devices, layers, moments = 8, 32, 2
    assert moved == devices * layers * 8 * (4096 + 4096) * moments * 4


def test_a_suggestion_fits_on_the_nodes_that_it_names():
    job = ["--accelerator", "h100", "--framework", "transformers", "--nodes"]
    ranking = answer("plan", "llama-3.1-70b", *job, 1)
    nodes = {one["field"]: one["node_count"] for one in ranking["suggestions"]}
    assert not ranking["plans"] and "training.fused_loss" not in nodes
    lora = answer("plan", "llama-3.1-70b", *job, nodes["training.lora"], "--lora", 16)
    assert lora["plans"][0]["estimate"]["fit"] == "FIT_YES" and not lora["suggestions"]


def caveats(estimate):
    return {caveat["code"]: caveat["message"] for caveat in estimate["caveats"]}


def test_a_host_that_is_too_small_is_named():
    job = "llama-3.1-70b --nodes 1 --accelerator h100 --framework deepspeed --offload-optimizer"
    roomy = answer("plan", *job.split())["plans"][0]["estimate"]
    assert f"{roomy['host_bytes'] / 2**30:.1f} GiB" in caveats(roomy)["HOST_MEMORY"]
    cramped = [*job.split(), "--host-memory", "512GiB"]
    lost = {one["code"]: one["message"] for one in answer("plan", *cramped)["rejections"]}
    assert "of the host's 512" in lost["OUT_OF_MEMORY"]
    estimate = answer("estimate", *cramped, "--zero", 3, "--recompute", "full")
    assert estimate["fit"] == "FIT_NO" and "of the host's 512" in caveats(estimate)["HOST_MEMORY"]


def test_a_fit_that_turns_on_the_release_gives_the_other_figure():
    job = "mixtral-8x7b --nodes 1 --accelerator h100 --framework transformers --recompute full"
    job += " --lora 8 --lora-targets q_proj --lora-base-bits 4"
    unnamed = answer("estimate", *job.split())
    named = answer("estimate", *job.split(), "--release", unnamed["release"])
    assert (unnamed["fit"], named["fit"]) == ("FIT_MARGINAL", "FIT_NO")
    most = float(caveats(unnamed)["COSTLIER_VARIANT"].split()[-2])
    assert most >= named["allocated_bytes"] / 2**30 - 0.1


def test_size_takes_tokens_as_people_type_them_and_saves_its_choice(tmp_path):
    def size(*flags):
        return answer("size", "llama-3.1-8b", "--pool", "h100,4,2", "--days", 30, *flags)

    sized = size("--tokens", "100B", "--save", tmp_path / "plan.json")
    assert sized == size("--tokens", "0.1t") == size("--tokens", "1e11")
    chosen = sized["points"][sized["chosen"]]
    assert chosen["days"] < chosen["days_high"] <= 30
    assert chosen["cost"] == pytest.approx(2 * 8 * chosen["node_count"] * 24 * chosen["days"])
    assert json.loads((tmp_path / "plan.json").read_text()) == sized["plan"]
    assert sized["plan"]["estimate"]["step_seconds"] == pytest.approx(chosen["step_seconds"])
    assert "chosen" not in size("--tokens", "100T")


@pytest.mark.parametrize(
    "flags, words",
    [
        ("--lora 0", "training.lora.rank"),
        ("--lora 8 --lora-base-bits 3", "16, 8 or 4"),
        ("--recompute-layers 0", "RECOMPUTE_NONE"),
        ("--recompute-modules attention", "core_attn"),
        ("--mtp-layers 65", "mtp_layers"),
        ("--precision int8", "nvfp4"),
    ],
)
def test_bad_settings_name_their_cause(flags, words):
    job = ["--nodes", 1, "--accelerator", "h100", "--batch", 8, "--seq", 128]
    result = cli("estimate", MODELS / "llama-3.1-8b.json", *job, *flags.split())
    assert result.returncode == 2 and words in result.stderr
