#include <cstdint>
#include <map>
#include <random>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "core/base/budget.h"
#include "core/model/architecture.h"
#include "core/model/block.h"
#include "core/model/dim.h"
#include "core/model/families/family.h"
#include "core/model/model.h"
#include "core/model/op.h"
#include "core/testing/testing.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "nlohmann/json.hpp"

namespace meshplan::model {
namespace {

using Json = nlohmann::json;
using ::testing::ElementsAre;

absl::StatusOr<Model> Parse(std::string_view json) {
  Budget budget;
  return Model::FromConfig(json, budget);
}

absl::StatusOr<Model> Read(std::string_view type, std::string_view keys = "") {
  return Parse(absl::StrCat(R"({"model_type": ")", type, "\"",
                            keys.empty() ? "" : ", ", keys, "}"));
}

// What transformers 5.17 builds on the meta device from a config that has only
// its type. Nemotron also needs its KV heads, which here are its heads.
TEST(FamiliesTest, DefaultsHaveTransformersCounts) {
  const std::map<std::string_view, int64_t> counts = {
      {"cohere", 34980831232},
      {"cohere2", 34980831232},
      {"deepseek_v2", 38612307968},
      {"deepseek_v3", 671026404352},
      {"deepseek_v32", 671877929216},
      {"deepseek_v4", 284325869015},
      {"ernie4_5_moe", 21825437888},
      {"falcon", 6921720704},
      {"falcon_h1", 8514961408},
      {"gemma2", 2614341888},
      {"gemma3", 2723312896},
      {"gemma3_text", 2628658432},
      {"gemma4", 5077177856},
      {"gemma4_text", 5077177856},
      {"glm4", 9400279040},
      {"glm4_moe", 103481200640},
      {"glm4_moe_lite", 29943390976},
      {"glm_moe_dsa", 743911199232},
      {"gpt2", 124439808},
      {"gpt_neox", 20554567680},
      {"gpt_oss", 116829156672},
      {"granite", 6738415616},
      {"granitemoe", 37039116288},
      {"granitemoehybrid", 38601064448},
      {"jamba", 51570323328},
      {"kimi_k2", 671026404352},
      {"kimi_k25", 670570869232},
      {"kimi_linear", 49133074464},
      {"lfm2", 2705497600},
      {"llama", 6738415616},
      {"llama4", 108225039360},
      {"llama4_text", 107769861120},
      {"mamba2", 7285403648},
      {"mimo_v2_flash", 308778768832},
      {"minimax_m2", 228689748992},
      {"minimax_m3_vl_text", 447186441216},
      {"ministral3", 8489553920},
      {"mistral", 7241732096},
      {"mistral3", 23340272640},
      {"mixtral", 46702792704},
      {"nemotron", 17642041344},
      {"nemotron_h", 1968355712},
      {"olmo2", 6888624128},
      {"olmo3", 6888624128},
      {"olmo_hybrid", 7430870688},
      {"olmoe", 13361612800},
      {"opt", 125239296},
      {"phi", 1418270720},
      {"phi3", 3821079552},
      {"phimoe", 41872793600},
      {"qwen2", 12049846272},
      {"qwen2_5_vl", 75789228800},
      {"qwen2_moe", 14315784192},
      {"qwen3", 12049461248},
      {"qwen3_5", 9407453936},
      {"qwen3_5_moe", 35114261360},
      {"qwen3_5_moe_text", 34660610688},
      {"qwen3_5_text", 8953803264},
      {"qwen3_moe", 15350731776},
      {"qwen3_next", 79674391296},
      {"qwen3_vl", 12616410352},
      {"qwen3_vl_moe", 14052070640},
      {"smollm3", 3075098624},
      {"starcoder2", 3030371328},
  };
  ASSERT_EQ(counts.size(), Families().size());
  for (const Family& family : Families()) {
    EXPECT_EQ(Read(family.model_type).value().parameter_count(),
              counts.at(family.model_type))
        << family.model_type;
  }
}

// Each layer's window; -1 without attention.
std::vector<int64_t> Windows(const Model& model) {
  std::vector<int64_t> windows;
  for (int64_t i = 0; i < model.layers().size(); ++i) {
    const Op* op = model.layers()[i].Find<Attention>();
    windows.push_back(op != nullptr ? op->As<Attention>()->window : -1);
  }
  return windows;
}

TEST(FamiliesTest, LayersHaveTheirWindows) {
  const auto windows = [](std::string_view type) {
    return Windows(Read(type, R"("num_hidden_layers": 5)").value());
  };
  EXPECT_THAT(windows("gpt_oss"), ElementsAre(128, 0, 128, 0, 128));
  EXPECT_THAT(windows("gemma4_text"), ElementsAre(512, 512, 512, 512, 0));
  EXPECT_THAT(windows("llama4_text"), ElementsAre(8192, 8192, 8192, 0, 8192));
  EXPECT_THAT(windows("mimo_v2_flash"), ElementsAre(0, 128, 128, 128, 128));
  EXPECT_THAT(windows("qwen3_next"), ElementsAre(-1, -1, -1, 0, -1));
  EXPECT_THAT(windows("jamba"), ElementsAre(-1, -1, -1, -1, 0));
}

TEST(FamiliesTest, SomeLayersHaveNoPositions) {
  for (const char* type : {"cohere2", "llama4_text", "smollm3"}) {
    const Model model = Read(type).value();
    EXPECT_NE(model.layers()[2].Find<Rotary>(), nullptr) << type;
    EXPECT_EQ(model.layers()[3].Find<Rotary>(), nullptr) << type;
  }
}

TEST(FamiliesTest, NoGradientReachesAnIndexer) {
  const Model model = Read("deepseek_v32").value();
  const Block& layer = model.layers()[0];
  for (const Parameter& parameter : layer.parameters) {
    EXPECT_NE(layer.ops[parameter.op].differentiated,
              parameter.name.starts_with("self_attn.indexer."))
        << parameter.name;
  }
}

TEST(FamiliesTest, RefusesWhatItCannotCount) {
  EXPECT_THAT(
      Read("llama", R"("per_layer_config": {"0": {"intermediate_size": 8}})"),
      IsInvalid("per_layer_config"));
  EXPECT_THAT(Read("gemma4_text", R"("per_layer_config": {"5": {"skip": []}})"),
              IsInvalid("'skip'"));
  EXPECT_THAT(Read("mistral3", R"("text_config": {"model_type": "qwen2"})"),
              IsInvalid("text_config.model_type"));
  EXPECT_THAT(Read("gpt_oss", R"("experts_per_token": 2)"),
              IsInvalid("experts_per_token"));
  EXPECT_THAT(Read("olmo3", R"("layer_types": ["full_attention"])"),
              IsInvalid("lists 1 layers"));
  EXPECT_THAT(Read("gemma3", R"("hidden_size": 64)"),
              IsInvalid("'hidden_size'"));
}

TEST(FamiliesTest, FindsPredictionLayersWhereverTheyAre) {
  const auto layers = [](std::string_view type, std::string_view keys) {
    return Read(type, keys).value().architecture().prediction_layers;
  };
  EXPECT_EQ(layers("qwen3_5", R"("text_config": {"mtp_num_hidden_layers": 1})"),
            1);
  EXPECT_EQ(
      layers("kimi_k25", R"("num_nextn_predict_layers": 2, "text_config": {})"),
      2);
  EXPECT_EQ(layers("minimax_m2", R"("num_mtp_modules": 3)"), 3);
  EXPECT_EQ(layers("minimax_m2", R"("num_mtp_modules": 3, "use_mtp": false)"),
            0);
}

// What the code that reads a block takes for granted.
void ExpectSound(const Block& block, const std::string& json) {
  for (const Op& op : block.ops) {
    for (const Value input : op.inputs) ASSERT_LT(input, op.output) << json;
    if (const Dispatch* dispatch = op.As<Dispatch>()) {
      ASSERT_TRUE(1 <= dispatch->per_token &&
                  dispatch->per_token <= dispatch->experts)
          << json;
    }
  }
  for (const Activation& activation : block.activations) {
    for (const Dim::Part& part : activation.features.parts()) {
      ASSERT_TRUE(part.count >= 0 && part.unit >= 1) << json;
    }
  }
  for (const Parameter& parameter : block.parameters) {
    ASSERT_EQ(parameter.of_experts(),
              block.ops[parameter.op].role == Role::kExperts)
        << json;
  }
}

// Whether the config is read. Either way, all is in order.
bool Survives(const Json& config) {
  const std::string json = config.dump();
  const absl::StatusOr<Model> model = Parse(json);
  if (!model.ok()) {
    EXPECT_EQ(model.status().code(), absl::StatusCode::kInvalidArgument)
        << json;
    return false;
  }
  EXPECT_GT(model->parameter_count(), 0) << json;
  ExpectSound(model->architecture().embedding, json);
  for (const Block& layer : model->layers().kinds) ExpectSound(layer, json);
  return true;
}

constexpr std::string_view kKeys =
    "_remove_final_layer_norm activation activation_function "
    "add_cross_attention alibi architectures attention_bias "
    "attention_chunk_size attention_dropout attention_factor "
    "attention_in_multiplier attention_k_eq_v attention_multiplier "
    "attention_out_multiplier attention_value_scale attn_layer_offset "
    "attn_layer_period attn_logit_softcapping attn_pdrop audio_config "
    "auto_map beta_fast beta_slow bias block_auto_adjust_ff_dim block_ff_dim "
    "block_ffn_dim_multiplier block_multiple_of chunk_size clip_qkv "
    "compress_rate_csa compress_rate_hca compress_rates compress_ratios "
    "compress_rope_theta conv_L_cache conv_bias conv_kernel conv_kernel_size "
    "decoder_sparse_step deepstack_visual_indexes dense_intermediate_size "
    "depth do_layer_norm_before dropout embd_pdrop embedding_dropout "
    "embedding_multiplier enable_bias enable_moe_block expert_layer_offset "
    "expert_layer_period experts_per_token factor ffn_dim ffn_hidden_size "
    "final_logit_softcapping first_k_dense_replace full_attention_interval "
    "full_attn_idxs full_attn_layers global_head_dim hc_mult "
    "hc_sinkhorn_iters head_dim hidden_act hidden_activation hidden_dropout "
    "hidden_size hidden_size_per_layer_input high_freq_factor "
    "hybrid_override_pattern id2label image_size in_channels index_block_size "
    "index_head_dim index_n_heads index_skip_topk_offset index_topk "
    "index_topk_blocks index_topk_freq index_topk_pattern indexer_types "
    "input_jitter_noise interleave_moe_layer_step intermediate_size "
    "intermediate_size_mlp kda_layers key_multiplier kv_lora_rank "
    "layer_norm_elementwise_affine layer_norm_eps layer_norm_epsilon "
    "layer_types layers_block_type linear_attn_config linear_conv_kernel_dim "
    "linear_head_dim linear_key_head_dim linear_num_heads "
    "linear_num_key_heads linear_num_value_heads linear_value_head_dim "
    "lm_head_bias lm_head_multiplier logit_scale logits_scaling "
    "low_freq_factor mamba_chunk_size mamba_conv_bias mamba_d_conv "
    "mamba_d_head mamba_d_ssm mamba_d_state mamba_dt_rank mamba_expand "
    "mamba_head_dim mamba_n_groups mamba_n_heads mamba_norm_before_gate "
    "mamba_num_heads mamba_proj_bias mamba_rms_norm max_position_embeddings "
    "max_window_layers merge_kernel_size mlp_bias mlp_hidden_act "
    "mlp_layer_types mlp_only_layers moe_intermediate_size moe_k "
    "moe_latent_size moe_layer_end_index moe_layer_freq moe_layer_interval "
    "moe_layer_start_index moe_layers moe_num_experts moe_num_shared_experts "
    "moe_shared_expert_intermediate_size mscale mscale_all_dim multi_query "
    "multimodal_projector_bias n_embd n_group n_groups n_head n_inner n_layer "
    "n_routed_experts n_shared_experts new_decoder_architecture "
    "no_rope_layer_interval no_rope_layers norm_eps norm_epsilon "
    "norm_topk_prob num_attention_heads num_channels num_experts "
    "num_experts_per_tok num_global_key_value_heads num_hash_layers num_heads "
    "num_hidden_layers num_key_value_heads num_kv_heads num_kv_shared_layers "
    "num_labels num_ln_in_parallel_attn num_local_experts "
    "num_position_embeddings o_groups o_lora_rank "
    "original_max_position_embeddings out_hidden_size output_proj_dims "
    "parallel_attn partial_rotary_factor patch_size per_layer_config "
    "pos_emb_height pos_emb_width position_embedding_size "
    "position_embedding_type projection_hidden_size projector_hidden_act "
    "projector_input_dim projector_output_dim projectors_bias q_lora_rank "
    "qk_layernorm qk_nope_head_dim qk_rope_head_dim qkv_bias quant_method "
    "query_pre_attn_scalar relu2 resid_pdrop residual_dropout "
    "residual_in_fp32 residual_multiplier rms_norm_eps rope_interleave "
    "rope_local_base_freq rope_parameters rope_scaling rope_theta rope_type "
    "rotary_emb_base rotary_pct routed_scaling_factor router_aux_loss_coef "
    "router_jitter_noise scale_attn_by_inverse_layer_idx scale_attn_weights "
    "scoring_func shared_expert_intermediate_size shared_intermediate_size "
    "short_conv_kernel_size sliding_window sliding_window_pattern "
    "sparse_attention_config sparse_attention_freq sparse_block_size "
    "sparse_index_dim sparse_num_index_heads sparse_topk_blocks "
    "spatial_merge_size ssm_in_multiplier ssm_out_multiplier ssm_state_size "
    "state_size subsampling_conv_channels swiglu_limit temporal_patch_size "
    "text_config tie_embedding tie_word_embeddings token_classification_bias "
    "top_k_experts topk_group topk_method truncate type use_bias "
    "use_bidirectional_attention use_conv_bias use_double_wide_mlp "
    "use_parallel_residual use_qk_norm use_sliding_window v_head_dim "
    "vision_config vision_feature_layer vision_output_dim vision_use_head "
    "vocab_size vocab_size_per_layer_input word_embed_proj_dim ";

// The keys that are read from a config like `base`: its refusal names them when
// they are of no type that any key has.
std::vector<Json::json_pointer> KeysRead(const Json& base) {
  std::vector<Json::json_pointer> read;
  for (const std::string scope :
       {"", "/text_config", "/vision_config", "/audio_config"}) {
    if (!base.contains(Json::json_pointer(scope))) continue;
    for (const std::string_view key :
         absl::StrSplit(kKeys, ' ', absl::SkipEmpty())) {
      const Json::json_pointer path(absl::StrCat(scope, "/", key));
      Json config = base;
      config[path] = Json::array({Json::object()});
      if (!Survives(config)) read.push_back(path);
    }
  }
  return read;
}

TEST(FamiliesTest, NoValueOfAKeyDoesHarm) {
  const Json values = Json::parse(
      R"([0, 1, 3, -1, 4096, 1073741824, 1e300, -0.5, null, true, false, "x", "", [], [0], [-1, 1073741824], ["x"], {}])");
  // These turn on parts that the defaults lack.
  const std::map<std::string_view, const char*> switches = {
      {"falcon", R"({"new_decoder_architecture": true})"},
      {"gemma4",
       R"({"audio_config": {}, "text_config": {"enable_moe_block": true, "num_experts": 8, "moe_intermediate_size": 8}})"},
      {"minimax_m3_vl_text",
       R"({"num_hidden_layers": 2, "moe_layer_freq": [0, 1], "sparse_attention_config": {"sparse_attention_freq": [0, 1]}})"}};
  std::mt19937 random(1);
  for (const Family& family : Families()) {
    Json base = {{"model_type", family.model_type}};
    if (!Read(family.model_type, R"("vision_config": 1)").ok()) {
      base["text_config"] = base["vision_config"] = Json::object();
    }
    if (switches.contains(family.model_type)) {
      base.update(Json::parse(switches.at(family.model_type)));
    }
    ASSERT_TRUE(Survives(base)) << base;
    const std::vector<Json::json_pointer> keys = KeysRead(base);
    ASSERT_GT(keys.size(), 10) << base;
    for (const Json::json_pointer& key : keys) {
      for (const Json& value : values) {
        Json config = base;
        config[key] = value;
        Survives(config);
      }
    }
    // Several sizes at once, since products are what overflows.
    for (int round = 0; round < 100; ++round) {
      Json config = base;
      for (int i = 0; i < 8; ++i) {
        const Json::json_pointer& key = keys[random() % keys.size()];
        if (config.contains(key) || !config[key.parent_pointer()].is_object()) {
          continue;
        }
        config[key] = values[random() % 6];
      }
      Survives(config);
    }
  }
}

}  // namespace
}  // namespace meshplan::model
