#include "core/model/families/deepseek_v4.h"

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/base/arithmetic.h"
#include "core/model/architecture.h"
#include "core/model/block.h"
#include "core/model/block_builder.h"
#include "core/model/config_reader.h"
#include "core/model/dim.h"
#include "core/model/modules/attention.h"
#include "core/model/modules/decoder.h"
#include "core/model/modules/experts.h"
#include "core/model/modules/mlp.h"
#include "core/model/modules/norm.h"
#include "core/model/modules/rotary.h"
#include "core/model/op.h"

namespace meshplan::model {
namespace {

using Function = Elementwise::Function;

// The order of the choices in `layer_types`.
enum LayerType { kSliding, kSparse, kHeavy };

// Manifold-constrained hyper-connections: the residual is several streams, and
// each token has weights by which a part reads and writes them.
struct Streams {
  // `count` weights for each token, from parameters whose names have `prefix`.
  Value Weights(BlockBuilder b, Value x, std::string_view prefix, int64_t count,
                int64_t scales) const {
    const Dim weights(DimName::kOther, count);
    const Value y =
        b.Append(Linear{.bias = true, .float32 = true, .module = false},
                 {b.Normalize("", b.Cast(x, true), norm)}, weights);
    b.Own(absl::StrCat(prefix, "fn"), {weights, b.FeaturesOf(x)});
    b.Own(absl::StrCat(prefix, "base"), {weights});
    b.Own(absl::StrCat(prefix, "scale"), {{DimName::kOther, scales}});
    return b.Apply(Function::kSigmoid, y);
  }

  Value Read(BlockBuilder b, Value x, Value weights) const {
    return b.Append(Elementwise{Function::kSum}, {b.Multiply(x, weights)},
                    hidden);
  }

  Value Around(BlockBuilder layer, const char* name, Value x,
               const Sublayer& part) const {
    const Value weights =
        Weights(layer.In(name), x, "", (2 + count) * count, 3);
    // Sinkhorn's rounds each normalise a square matrix twice.
    const Value mixing =
        layer.Append(Elementwise{Function::kSoftmax}, {weights},
                     {DimName::kOther, 2 * rounds, count * count});
    const Value y = part(layer, Read(layer, x, weights));
    const Value written = layer.Append(Elementwise{Function::kMultiply},
                                       {y, weights}, layer.FeaturesOf(x));
    return layer.Add(written, layer.Multiply(x, mixing));
  }

  Dim hidden;
  int64_t count;
  int64_t rounds;
  Norm norm;
};

// One head of keys, which are the values too: those of a window, and those that
// each stand for a run of earlier tokens.
class CompressedAttention {
 public:
  CompressedAttention(ConfigReader& config, const Decoder& decoder,
                      const Norm& norm, int64_t type)
      : config_(config),
        norm_(norm),
        type_(type),
        queries_(DimName::kHeads, config.Size("num_attention_heads", 64),
                 config.Size("head_dim", 512)),
        rotary_(ReadPositions(decoder)) {}

  Value operator()(BlockBuilder layer, Value x) const {
    BlockBuilder b = layer.In("self_attn", Role::kMixer);
    const Dim key(DimName::kLatent, 1, queries_.unit());
    const Value latent = b.Normalize(
        "q_a_norm",
        b.Project("q_a_proj", x,
                  {DimName::kLatent, config_.Size("q_lora_rank", 1024)}),
        norm_);
    Value q =
        b.Normalize("", b.Project("q_b_proj", latent, queries_),
                    WithoutWeight(norm_), Dim(DimName::kHeadDim, key.unit()));
    q = b.Append(rotary_, {q}, queries_);
    Value kv = b.Append(
        rotary_, {b.Normalize("kv_norm", b.Project("kv_proj", x, key), norm_)},
        key);
    Attention attention = {.window = ReadWindow(config_, 128),
                           .dropout = config_.Number("attention_dropout", 0),
                           .sinks = true,
                           .unfused = true,
                           .float32_softmax = false};
    if (type_ != kSliding) {
      attention.compression = Rate();
      kv = b.Copy({kv, Compress(b.In("compressor"), x, key.size())}, key);
    }
    if (type_ == kSparse) {
      const Dim heads(DimName::kLatent, config_.Size("index_n_heads", 64),
                      config_.Size("index_head_dim", 128));
      BlockBuilder indexer = b.In("compressor.indexer").Detached();
      Compress(indexer, x, heads.unit());
      indexer.Project("q_b_proj", latent, heads);
      indexer.Project("scorer.weights_proj", x,
                      {DimName::kLatent, heads.count()});
      attention.index_width = heads.size();
      attention.compressed_limit = config_.Integer("index_topk", 512, {});
    }
    Value y = b.Append(attention, {q, kv, kv}, queries_);
    b.Own("sinks", {{DimName::kHeads, queries_.count()}});

    const int64_t groups = config_.Size("o_groups", 8);
    const Dim ranks(DimName::kHeads, groups, config_.Size("o_lora_rank", 1024));
    y = b.Append(Linear{.groups = groups}, {b.Append(rotary_, {y}, queries_)},
                 ranks);
    b.In("o_a_proj")
        .Own("weight", {ranks, {DimName::kOther, queries_.size() / groups}});
    y = b.Project("o_b_proj", y, b.FeaturesOf(x));
    b.Order({"sinks"});
    b.PutLast("compressor");
    return y;
  }

 private:
  Rotary ReadPositions(const Decoder& decoder) const {
    const bool compresses = type_ != kSliding;
    ConfigReader all = RopeParameters(config_);
    const bool by_type = all.Has("main") && all.Has("compress");
    const double theta = compresses
                             ? config_.Number("compress_rope_theta", 160000)
                             : config_.Number("rope_theta", 1e4);
    Rotary rotary = {.theta = theta, .interleaved = true};
    const int64_t turning =
        config_.Integer("qk_rope_head_dim", 0, {.if_null = 0});
    rotary.fraction = ReadFraction(
        config_,
        turning > 0 ? std::min(1.0, 1.0 * turning / queries_.unit()) : 0.125);
    if (by_type) {
      ConfigReader own = all.Nested(compresses ? "compress" : "main");
      rotary.fraction = ReadFraction(own, rotary.fraction);
      return ReadRope(config_, own, decoder, rotary);
    }
    if (!compresses) return rotary;
    rotary = ReadRope(config_, all, decoder, rotary);
    rotary.theta = theta;
    if (rotary.type == "yarn" && !rotary.attention_factor) {
      rotary.attention_factor = 1;
    }
    return rotary;
  }

  // Tokens for each compressed key.
  int64_t Rate() const {
    const bool sparse = type_ == kSparse;
    const int64_t rate = config_.Nested("compress_rates")
                             .Integer(sparse ? "compressed_sparse_attention"
                                             : "heavily_compressed_attention",
                                      sparse ? 4 : 128, {});
    return config_.Integer(sparse ? "compress_rate_csa" : "compress_rate_hca",
                           rate, {.if_null = rate});
  }

  // The result is one token's share of a compressed key of `size` features.
  Value Compress(BlockBuilder b, Value x, int64_t size) const {
    // The sparse layers' runs overlap, so a token counts in two keys.
    const Dim wide(DimName::kLatent, type_ == kSparse ? 2 : 1, size);
    const Dim share(DimName::kLatent, CeilDiv(size, Rate()));
    const Value kv = b.Project("kv_proj", x, wide);
    Value gate = b.Apply(Function::kShift, b.Project("gate_proj", x, wide));
    b.Own("position_bias", {{DimName::kPosition, Rate()}, wide});
    gate = b.Cast(b.Apply(Function::kSoftmax, b.Cast(gate, true)), false);
    Value y =
        b.Append(Elementwise{Function::kSum}, {b.Multiply(kv, gate)}, share);
    y = b.Normalize("kv_norm", y, norm_, Dim(DimName::kLatent, size));
    b.Order({"position_bias"});
    return b.Append(rotary_, {y}, share);
  }

  ConfigReader& config_;
  Norm norm_;
  int64_t type_;
  Dim queries_;
  Rotary rotary_;
};

PerLayer ReadLayerTypes(ConfigReader& config, const Decoder& decoder) {
  PerLayer types =
      decoder.Each([](int64_t i) { return i >= 2 && i % 2 == 1 ? 4 : 128; });
  if (!config.Has("layer_types")) {
    types = decoder.Figures(config, "compress_ratios", types);
  }
  for (int64_t& type : types) {
    if (type != 0 && type != 4 && type != 128) {
      config.Refuse("compress_ratios", type, " is not 0, 4 or 128");
    }
    type = type == 0 ? kSliding : type == 4 ? kSparse : kHeavy;
  }
  return decoder.Pattern("layer_types",
                         {"sliding_attention", "compressed_sparse_attention",
                          "heavily_compressed_attention"},
                         types, Decoder::Surplus::kDropped);
}

RoutedMlp ReadExperts(ConfigReader& config, bool hashed) {
  RoutedMlp mlp = {
      ReadBalancedDispatch(config, {"num_local_experts", "n_routed_experts"},
                           256, 6),
      config.Size({"intermediate_size", "moe_intermediate_size"}, 2048),
      {ReadActivation(config), config.Number("swiglu_limit", 10)}};
  const std::string score = config.Text("scoring_func", "sqrtsoftplus");
  mlp.dispatch.score =
      score == "sigmoid" ? Dispatch::Score::kSigmoid : Dispatch::Score::kOther;
  mlp.dispatch.scale = config.Number("routed_scaling_factor", 1.5);
  mlp.dispatch.hashed = hashed;
  mlp.dispatch.balancing_bias = !hashed;
  // transformers builds one, whatever `n_shared_experts` says.
  mlp.shared = GatedMlp{mlp.width, mlp.glu, config.Switch("mlp_bias")}.Shared();
  return mlp;
}

}  // namespace

Architecture DeepseekV4(ConfigReader& config) {
  constexpr int64_t kMaxStreams = 1024;  // Released models have 4.
  Decoder decoder(
      config,
      {.vocab = 129280, .hidden = 4096, .layers = 43, .positions = 1048576});
  const Norm norm = RmsNorm(config, 1e-6);
  const Streams streams = {
      decoder.hidden(), config.Size("hc_mult", 4, {.max = kMaxStreams}),
      config.Integer("hc_sinkhorn_iters", 20, {}), WithoutWeight(norm)};
  const PerLayer types = ReadLayerTypes(config, decoder);
  const PerLayer scored =
      decoder.Pattern("mlp_layer_types", {"hash_moe", "moe"},
                      decoder.From(config.Integer("num_hash_layers", 3,
                                                  {.min = 0, .if_null = 3})),
                      Decoder::Surplus::kDropped);
  decoder.AfterEmbedding([&](BlockBuilder block, Value x) {
    return block.Copy({x},
                      {DimName::kEmbed, streams.count * streams.hidden.size()});
  });
  decoder.Layers({types, scored}, [&](BlockBuilder layer, Value x, int64_t i) {
    x = streams.Around(layer, "attn_hc", x, [&](BlockBuilder b, Value y) {
      return CompressedAttention(config, decoder, norm, types[i])(
          b, b.Normalize("input_layernorm", y, norm));
    });
    x = streams.Around(layer, "ffn_hc", x, [&](BlockBuilder b, Value y) {
      return ReadExperts(config, !scored[i])(
          b, b.Normalize("post_attention_layernorm", y, norm));
    });
    layer.Order(
        {"self_attn", "mlp", "input_layernorm", "post_attention_layernorm"});
    return x;
  });
  return std::move(decoder).FinishWith(
      [&](BlockBuilder last, Value x) {
        const Value weights =
            streams.Weights(last.In("hc_head"), x, "hc_", streams.count, 1);
        x = last.Normalize("norm", streams.Read(last, x, weights), norm);
        last.Order({"norm"});
        return x;
      },
      {});
}

}  // namespace meshplan::model
