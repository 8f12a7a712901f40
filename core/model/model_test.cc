#include "core/model/model.h"

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "core/base/budget.h"
#include "core/model/block.h"
#include "core/model/op.h"
#include "core/testing/testing.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace meshplan::model {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;

absl::StatusOr<Model> Parse(std::string_view json) {
  Budget budget;
  return Model::FromConfig(json, budget);
}

absl::StatusOr<Model> Llama(std::string_view keys) {
  return Parse(absl::StrCat(R"({"model_type": "llama", )", keys, "}"));
}

std::vector<std::string> NamesOf(const Model& model) {
  Budget budget;
  const std::vector<ModelTensor> tensors = model.ListTensors(budget).value();
  std::vector<std::string> names;
  names.reserve(tensors.size());
  for (const ModelTensor& tensor : tensors) names.push_back(tensor.name);
  return names;
}

int64_t KvHeads(const Model& model) {
  const Block& layer = model.layers()[0];
  return layer.FeaturesOf(layer.Find<Attention>()->inputs[1]).count();
}

// The counts are those that transformers gives for the published models.
TEST(ModelTest, CountsParametersAsTransformersDoes) {
  const std::pair<const char*, int64_t> cases[] = {
      {R"({"model_type": "gpt2"})", 124439808},
      {R"({"model_type": "mixtral"})", 46702792704},
      {R"({"model_type": "deepseek_v3"})", 671026404352},
      {R"({"model_type": "mistral", "vocab_size": 32768})", 7248023552},
      {R"({"model_type": "llama", "intermediate_size": 14336, "num_key_value_heads": 8, "vocab_size": 128256})",
       8030261248},
      {R"({"model_type": "qwen3_moe", "num_hidden_layers": 48, "head_dim": 128})",
       30532122624},
      {R"({"model_type": "qwen2", "hidden_size": 3584, "intermediate_size": 18944, "num_hidden_layers": 28,
           "num_attention_heads": 28, "num_key_value_heads": 4, "vocab_size": 152064})",
       7615616512},
      {R"({"model_type": "gemma2", "hidden_size": 3584, "intermediate_size": 14336, "num_hidden_layers": 42,
           "num_attention_heads": 16, "num_key_value_heads": 8})",
       9241705984},
  };
  for (const auto& [json, count] : cases) {
    const Model model = Parse(json).value();
    EXPECT_EQ(model.parameter_count(), count) << json;
    Budget budget;
    const std::vector<ModelTensor> tensors = model.ListTensors(budget).value();
    int64_t listed = 0;
    for (const ModelTensor& tensor : tensors) {
      listed += tensor.parameter->element_count();
    }
    EXPECT_EQ(listed, count) << json;
  }
}

TEST(ModelTest, ListsQwen3InParameterOrder) {
  const std::vector<std::string> names =
      NamesOf(Parse(R"({"model_type": "qwen3", "num_hidden_layers": 1,
                        "tie_word_embeddings": true})")
                  .value());
  ASSERT_EQ(names.size(), 13);
  EXPECT_EQ(names[1], "model.layers.0.self_attn.q_proj.weight");
  EXPECT_EQ(names[5], "model.layers.0.self_attn.q_norm.weight");
  EXPECT_EQ(names.back(), "model.norm.weight");
}

TEST(ModelTest, NullIsNotAbsent) {
  EXPECT_EQ(KvHeads(Parse(R"({"model_type": "mistral"})").value()), 8);
  EXPECT_EQ(
      KvHeads(Parse(R"({"model_type": "mistral", "num_key_value_heads": null})")
                  .value()),
      32);
  EXPECT_EQ(
      NamesOf(Parse(R"({"model_type": "deepseek_v3", "q_lora_rank": null})")
                  .value())[1],
      "model.layers.0.self_attn.q_proj.weight");
}

TEST(ModelTest, PlacesExpertsOnTheRightLayers) {
  EXPECT_THAT(Parse(R"({"model_type": "qwen3_moe", "num_hidden_layers": 6,
                        "decoder_sparse_step": 2, "mlp_only_layers": [3]})")
                  ->layers()
                  .kind_of_layer,
              ElementsAre(0, 1, 0, 0, 0, 1));
  EXPECT_EQ(Parse(R"({"model_type": "deepseek_v3", "num_hidden_layers": 3})")
                ->dispatch(),
            nullptr);
}

TEST(ModelTest, RefusesByName) {
  EXPECT_THAT(Parse(R"({"model_type": "rwkv"})"), IsInvalid("'rwkv'"));
  EXPECT_THAT(Parse(R"({"hidden_size": 8})"), IsInvalid("model_type"));
  EXPECT_THAT(Parse("[1]"), IsInvalid("model_type"));
  EXPECT_THAT(Llama(R"("hidden_size": "4096")"),
              IsInvalid("hidden_size: \"4096\""));
  EXPECT_THAT(Llama(R"("num_attention_heads": 0)"),
              IsInvalid("num_attention_heads: 0"));
  EXPECT_THAT(Llama(R"("num_key_value_heads": 5)"),
              IsInvalid("does not divide"));
  EXPECT_TRUE(Llama(R"("num_hidden_layers": 4096)").ok());
  EXPECT_THAT(Llama(R"("num_hidden_layers": 4097)"), IsInvalid("to 4096"));
  EXPECT_THAT(Parse(R"({"model_type": "mixtral", "num_local_experts": 1})"),
              IsInvalid("num_experts_per_tok"));
  EXPECT_THAT(Llama(R"("hidden_size": 1e9, "intermediate_size": 1e9)"),
              IsInvalid("overflows"));
  EXPECT_THAT(Parse(std::string(1 << 20, ' ') + "{}"), IsExhausted("config"));
}

TEST(ModelTest, RefusesASizeThatIsMisspeltOrNested) {
  const std::pair<const char*, const char*> cases[] = {
      {"n_layers", "num_hidden_layers"},
      {"num_hiden_layers", "num_hidden_layers"},
      {"numHiddenLayers", "num_hidden_layers"},
      {"Hidden_Size", "hidden_size"},
      {"hidden_size ", "hidden_size"},
      {"d_model", "hidden_size"},
      {"n_kv_heads", "num_key_value_heads"},
      {"ffn_dim", "intermediate_size"},
      {"vocab_szie", "vocab_size"},
      {"headdim", "head_dim"}};
  for (const auto& [written, meant] : cases) {
    EXPECT_THAT(Llama(absl::StrCat("\"", written, "\": 16")),
                AllOf(IsInvalid(written), IsInvalid(meant)));
    EXPECT_TRUE(
        Llama(absl::StrCat("\"", written, "\": 16, \"", meant, "\": 32")).ok());
  }
  EXPECT_THAT(Llama(R"("text_config": {"hidden_size": 8192})"),
              IsInvalid("'text_config.hidden_size'"));
  EXPECT_THAT(Llama(R"("a": {"b": {"n_layer": 80}})"),
              IsInvalid("'a.b.n_layer'"));
  EXPECT_TRUE(Llama(R"("v_head_dim": 64, "n_ctx": 9)").ok());
}

TEST(ModelTest, SaysWhatItAssumedOrLeftOut) {
  const auto caveats = [](std::string_view keys) {
    return Llama(absl::StrCat(R"("hidden_size": 64, "intermediate_size": 8,
        "num_attention_heads": 4, "num_key_value_heads": 4, "vocab_size": 9)",
                              keys))
        ->caveats()
        .ToStatus();
  };
  EXPECT_TRUE(caveats(R"(, "num_hidden_layers": 2)").ok());
  EXPECT_THAT(caveats(""), IsInvalid("num_hidden_layers = 32"));
  EXPECT_THAT(caveats(R"(, "quantization_config": {"quant_method": "awq"})"),
              IsInvalid("'awq'"));
  EXPECT_THAT(caveats(R"(, "num_nextn_predict_layers": 1)"),
              IsInvalid("multi-token"));
}

TEST(ModelTest, ReadsPythonsNumbers) {
  EXPECT_TRUE(Llama(R"("a": [-Infinity, NaN, Infinity], "b": "\" NaN")").ok());
  EXPECT_THAT(Llama(R"("hidden_size": Infinity)"), IsInvalid("hidden_size"));
  EXPECT_THAT(Parse("[NaN"), IsInvalid("JSON"));
}

TEST(ModelTest, HeedsTheClass) {
  const auto last = [](std::string_view keys) {
    return NamesOf(Llama(keys).value()).back();
  };
  EXPECT_EQ(last(R"("architectures": ["LLaMAForCausalLM"])"), "lm_head.weight");
  EXPECT_EQ(last(R"("architectures": ["LlamaModel"])"), "norm.weight");
  EXPECT_EQ(last(R"("architectures": ["LlamaForTokenClassification"])"),
            "score.bias");
  EXPECT_EQ(Llama(R"("architectures": ["LlamaForSequenceClassification"],
                     "id2label": {"0": "a", "1": "b", "2": "c"})")
                ->architecture()
                .head.parameter_count(),
            3 * 4096);
  EXPECT_THAT(Llama(R"("architectures": ["LlamaForCausalLMEagle3"])"),
              IsInvalid("'LlamaForCausalLMEagle3'"));
  EXPECT_THAT(Llama(R"("auto_map": {"AutoModel": "modeling_x.XModel"})"),
              IsInvalid("auto_map.AutoModel: 'XModel'"));
}

}  // namespace
}  // namespace meshplan::model
