#include "core/model/families/opt.h"

#include <cmath>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/model/architecture.h"
#include "core/model/block.h"
#include "core/model/block_builder.h"
#include "core/model/config_reader.h"
#include "core/model/dim.h"
#include "core/model/modules/attention.h"
#include "core/model/modules/decoder.h"
#include "core/model/modules/mlp.h"
#include "core/model/modules/norm.h"
#include "core/model/op.h"

namespace meshplan::model {

Architecture Opt(ConfigReader& config) {
  Decoder decoder(
      config,
      {.vocab = 50272,
       .hidden = 768,
       .layers = 12,
       .positions = 2048,
       .tied = true,
       .table_width = config.Integer("word_embed_proj_dim", 0, {.if_null = 0})},
      {.base = "model.decoder"});
  const Dim hidden = decoder.hidden();
  const Norm norm = config.Switch("layer_norm_elementwise_affine", true)
                        ? LayerNorm(1e-5)
                        : WithoutWeight(LayerNorm(1e-5));
  const bool norms_first = config.Switch("do_layer_norm_before", true);
  const bool bias = config.Switch("enable_bias", true);
  const double dropout = config.Number("dropout", 0.1);
  auto attention =
      GroupedAttention::ReadEven(config, hidden, "num_attention_heads", 12);
  attention.SetBias(bias);
  attention.query_scale = 1 / std::sqrt(attention.queries.unit());
  attention.attention.scale = 1;
  attention.names.output = "out_proj";
  attention.queries_last = true;
  const PlainMlp mlp = {config.Size("ffn_dim", 3072),
                        ReadActivation(config, "activation_function", "relu"),
                        {.bias = bias},
                        "fc1",
                        "fc2",
                        ""};

  Dim table;
  decoder.AfterEmbedding([&](BlockBuilder block, Value x) {
    table = block.FeaturesOf(x);
    // Its positions start at 2.
    const Value positions = block.Embed(
        "embed_positions",
        {DimName::kPosition, config.Size("max_position_embeddings", 2048) + 2},
        hidden);
    if (table.size() != hidden.size()) {
      x = block.Project("project_in", x, hidden);
    }
    return block.Add(x, positions);
  });
  decoder.Layers([&](BlockBuilder layer, Value x) {
    const auto join = [&](const char* norm_name, const Sublayer& part) {
      x = layer.Add(
          x, layer.Dropout(
                 part(layer,
                      norms_first ? layer.Normalize(norm_name, x, norm) : x),
                 dropout));
      if (!norms_first) x = layer.Normalize(norm_name, x, norm);
      layer.PutLast(norm_name);
    };
    join("self_attn_layer_norm", attention);
    join("final_layer_norm", mlp);
    return x;
  });
  const bool ends_in_norm =
      norms_first && !config.Switch("_remove_final_layer_norm");
  Architecture model = std::move(decoder).FinishWith(
      [&](BlockBuilder last, Value x) {
        if (ends_in_norm) x = last.Normalize("final_layer_norm", x, norm);
        return table.size() != hidden.size()
                   ? last.Project("project_out", x, table)
                   : x;
      },
      {});
  for (const char* module : {"embed_tokens", "embed_positions", "project_out",
                             "project_in", "final_layer_norm"}) {
    model.order.push_back(absl::StrCat(model.base, ".", module));
  }
  return model;
}

}  // namespace meshplan::model
