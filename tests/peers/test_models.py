"""Every family has the tensors that transformers builds, by name, shape and order."""

import copy
import json
import random
import re

import pytest
import torch
import transformers

from tests.harness import batch

VARIATIONS = 4
LAYERS = 7

# What a config needs before transformers builds it, or builds its towers.
NEEDED = {
    "gemma4": {"vision_config": {}, "audio_config": {}},
    "nemotron": {"num_key_value_heads": 8},
}
# Spellings and sizes that no default shows. A variation takes each by chance.
GEMMA4 = [
    {"enable_moe_block": True, "num_experts": 8, "top_k_experts": 2, "moe_intermediate_size": 96},
    {"num_kv_shared_layers": 1, "use_double_wide_mlp": True},
    {"attention_k_eq_v": True, "num_global_key_value_heads": 1, "global_head_dim": 64},
    {"hidden_size_per_layer_input": 0},
    {"per_layer_config": {"05": {"head_dim": 32}, "06": {"head_dim": 32}}},
]
EXTRAS = {
    "deepseek_v2": [{"q_lora_rank": None}, {"num_experts": 16}],
    "deepseek_v3": [{"q_lora_rank": None}, {"num_local_experts": 16}],
    "deepseek_v4": [{"compress_ratios": [0, 4, 128] * 3}, {"compress_rate_csa": 8}],
    "falcon": [{"num_kv_heads": 1}, {"num_ln_in_parallel_attn": 1}],
    "falcon_h1": [{"mamba_d_ssm": None}],
    "gemma4": GEMMA4,
    "gemma4_text": GEMMA4,
    "glm_moe_dsa": [{"index_topk_freq": 3}, {"index_topk_pattern": "FSSFSFS"}],
    "granitemoehybrid": [
        {"layer_types": ["mamba", "attention"] * 3 + ["mamba"]},
        {"num_local_experts": 0},
    ],
    "kimi_linear": [
        {"q_lora_rank": 96},
        {"linear_attn_config": {"kda_layers": [1, 2, 4, 5, 7], "full_attn_layers": [3, 6]}},
    ],
    "lfm2": [{"full_attn_idxs": [1, 4]}, {"block_ff_dim": 1000, "block_ffn_dim_multiplier": 1.3}],
    "llama4_text": [{"moe_layers": [2, 3]}, {"interleave_moe_layer_step": 2}],
    "minimax_m3_vl_text": [
        {"moe_layer_freq": [0, 0, 1, 1, 1, 1, 1]},
        {"sparse_attention_config": {"sparse_attention_freq": [0, 1] * 3 + [1]}},
    ],
    "nemotron_h": [{"moe_latent_size": 256}, {"mamba_d_conv": 3, "mamba_conv_bias": False}],
    "opt": [{"word_embed_proj_dim": 96}, {"_remove_final_layer_norm": True}],
    "qwen3_moe": [{"mlp_only_layers": [0, 3]}, {"decoder_sparse_step": 2}],
    "qwen3_next": [{"mlp_only_layers": [1]}, {"full_attention_interval": 2}],
}
# Doubled together, so that heads still divide the sizes that they are cut from.
TOGETHER = re.compile(r"hidden_size|n_embd|n_head|num_(attention_)?heads|mamba_n_heads|mamba_d_ssm")
# Doubled one by one.
ALONE = re.compile(
    r".*(intermediate_size|lora_rank|_experts|_kernel|kernel_dim|state_size|_head_dim).*"
    r"|vocab_size.*|mamba_d_(state|conv)|conv_L_cache|ffn_dim|hc_mult|o_groups|.*n_groups"
    r"|index_n_heads|linear_num_(value_)?heads|first_k_dense_replace|(temporal_)?patch_size"
    r"|image_size|spatial_merge_size|out_hidden_size|.*_channels|max_position_embeddings"
)
# These make a model something other than a decoder, or say how to run it.
KEPT = re.compile(r"is_.*|add_cross_attention|output_.*|return_dict|enable_moe_block|qk_head_dim")


def list_tensors(configs):
    requests = [{"model": {"config_json": json.dumps(config)}} for config in configs]
    replies = batch([("ListTensors", request) for request in requests])
    assert len(replies) == len(configs)
    return replies


def names_in_refusal(config, before):
    [reply] = list_tensors([config])
    return re.search(before + r"(\w+(, \w+)*)", json.dumps(reply["error"]))[1].split(", ")


FAMILIES = names_in_refusal({"model_type": "unknown"}, "known architectures: ")


def load(config):
    keys = copy.deepcopy(config)
    model_type = keys.pop("model_type")
    if model_type == "kimi_k2":  # DeepSeek-V3's code, under a type that transformers lacks.
        model_type = "deepseek_v3"
    return transformers.CONFIG_MAPPING[model_type].from_dict(keys)


def build(config):
    with torch.device("meta"):
        model = getattr(transformers, config["architectures"][0])(load(config))
    return [(name, list(tensor.shape)) for name, tensor in model.named_parameters()]


def parts_of(config):
    """The config's objects that have layers, the text's first."""
    names = ("text_config", "vision_config", "audio_config")
    return [name for name in names if config.get(name) is not None] or [None]


def small(model_type):
    """Leaves all to the defaults but the number of layers."""
    config = {"model_type": model_type, **copy.deepcopy(NEEDED.get(model_type, {}))}
    defaults = load(config).to_dict()
    for part in parts_of(defaults):
        keys = config.setdefault(part, {}) if part else config
        depth = "depth" if "depth" in defaults.get(part, {}) else "num_hidden_layers"
        keys[depth] = LAYERS if part in (None, "text_config") else 1
    if model_type == "nemotron_h":
        config["hybrid_override_pattern"] = "M-M*EME"
    return config


def varied(config, rng):
    config = copy.deepcopy(config)
    defaults = load(config).to_dict()
    for part in parts_of(config):
        keys = config[part] if part else config
        doubles = rng.random() < 0.5
        for key, value in sorted(defaults.get(part, defaults).items()):
            if KEPT.fullmatch(key):
                continue
            if type(value) is bool and rng.random() < 0.5:
                keys[key] = not value
            elif type(value) is int and TOGETHER.fullmatch(key):
                keys[key] = value * (1 + doubles)
            elif type(value) is int and ALONE.fullmatch(key) and rng.random() < 0.5:
                keys[key] = value * 2
        if part in (None, "text_config"):
            for extra in EXTRAS.get(config["model_type"], []):
                if rng.random() < 0.5:
                    keys.update(extra)
    config["tie_word_embeddings"] = rng.random() < 0.5
    return config


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("model_type", FAMILIES)
def test_family_has_transformers_tensors(model_type):
    classes = names_in_refusal({"model_type": model_type, "architectures": ["X"]}, " has ")
    base = small(model_type)
    configs = [{**base, "architectures": [name], "num_labels": 3} for name in classes]
    rng = random.Random(model_type)
    configs += [varied(configs[0], rng) for _ in range(VARIATIONS)]
    for config, reply in zip(configs, list_tensors(configs), strict=True):
        assert "response" in reply, (config, reply)
        ours = [
            (tensor["name"], [int(size) for size in tensor["shape"]])
            for tensor in reply["response"]["tensors"]
        ]
        assert ours == build(config), config
