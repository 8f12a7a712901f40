"""`allocated_bytes` is the peak of a traced training step under transformers."""

import json
import multiprocessing

import pytest

from tests.harness import batch
from tests.peers import memory_oracle

TOLERANCE = 0.02
# A trace has no cuBLAS, which takes 32 MiB for each of the two passes' threads.
WORKSPACE_BYTES = 2 * 32 << 20

# A small vocabulary keeps the loss from hiding what the layers hold.
DENSE = {
    "model_type": "llama",
    "num_hidden_layers": 4,
    "hidden_size": 2048,
    "intermediate_size": 7168,
    "num_attention_heads": 16,
    "num_key_value_heads": 4,
    "vocab_size": 1000,
    "max_position_embeddings": 16384,
}
WORDY = {**DENSE, "vocab_size": 64000}
TIED = {**WORDY, "tie_word_embeddings": True}
WINDOW = {**DENSE, "model_type": "mistral", "sliding_window": 1024}
EXPERTS = {
    **DENSE,
    "model_type": "qwen3_moe",
    "num_experts": 16,
    "num_experts_per_tok": 4,
    "moe_intermediate_size": 768,
}
LATENT = {
    **DENSE,
    "model_type": "deepseek_v3",
    "num_key_value_heads": 16,
    "q_lora_rank": 768,
    "first_k_dense_replace": 1,
    "n_routed_experts": 16,
    "num_experts_per_tok": 4,
    "n_group": 1,
    "topk_group": 1,
    "moe_intermediate_size": 768,
}

CASES = {
    "loss": (WORDY, "--seq 4096"),
    "dense": (DENSE, "--seq 8192"),
    "dense, recomputed": (DENSE, "--seq 8192 --recompute full"),
    "short": (DENSE, "--seq 256 --recompute full"),
    "tied": (TIED, "--seq 256"),
    "window": (WINDOW, "--seq 4096"),
    "eager": (DENSE, "--seq 2048 --attention eager"),
    "eager, recomputed": (DENSE, "--seq 2048 --attention eager --recompute full"),
    "experts": (EXPERTS, "--seq 4096"),
    "experts, recomputed": (EXPERTS, "--seq 8192 --recompute full"),
    "latent": (LATENT, "--seq 4096"),
    "tp": (DENSE, "--seq 4096 --dp 4 --tp 2"),
    "zero 2": (DENSE, "--seq 1024 --zero 2 --recompute full"),
    "hsdp, accumulated": (DENSE, "--seq 1024 --dp-replicate 2 --accumulate 2"),
    "lora alone": (DENSE, "--seq 4096 --dp 1 --precision bf16 --lora-rank 16"),
    "lora, sharded": (DENSE, "--seq 4096 --precision bf16 --lora-rank 16 --recompute full"),
}


@pytest.fixture(scope="module")
def tracers():
    """A trace needs a process of its own. These fork from one that has done the imports."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([memory_oracle.__name__, "peft"])
    with context.Pool(1, maxtasksperchild=1) as pool:
        yield pool


def request_for(args):
    training = {
        "framework": "FRAMEWORK_TRANSFORMERS",
        "release": "v5.17.0",
        "sequence_length": args.seq,
        "global_batch_size": args.dp * args.micro_batch * args.accumulate,
        "attention": "ATTENTION_MATERIALIZED" if args.attention == "eager" else "ATTENTION_FUSED",
        "bf16_weights": args.precision == "bf16",
    }
    if args.lora_rank:
        training["lora"] = {"rank": args.lora_rank}
    devices = args.dp * args.tp
    return {
        "model": {"config_json": args.config.read_text()},
        "cluster": {"accelerator": "b200-180gb", "node_count": 1, "devices_per_node": devices},
        "training": training,
        "parallelism": {
            "dp": args.dp,
            "dp_replicate": args.dp_replicate,
            "tp": args.tp,
            "micro_batch_size": args.micro_batch,
            "zero_stage": args.zero if devices > 1 else 0,
            "recompute": f"RECOMPUTE_{args.recompute.upper()}",
        },
    }


@pytest.mark.parametrize("case", CASES)
def test_allocated_bytes_are_the_traced_peak(case, tracers, tmp_path):
    config, flags = CASES[case]
    path = tmp_path / "config.json"
    path.write_text(json.dumps(config))
    argv = [str(path), *flags.split()]
    [reply] = batch([("EstimateJob", request_for(memory_oracle.parse_arguments(argv)))])
    assert "response" in reply, reply
    assert not reply["response"].get("violations")

    trace = tracers.apply_async(memory_oracle.run, [argv]).get(timeout=300)
    allocated = int(reply["response"]["allocated_bytes"]) - WORKSPACE_BYTES
    assert allocated == pytest.approx(trace["peak_bytes"], rel=TOLERANCE), trace["at_peak"]
