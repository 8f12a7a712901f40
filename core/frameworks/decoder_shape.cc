#include "core/frameworks/decoder_shape.h"

#include <cstdint>

#include "core/model/block.h"
#include "core/model/dim.h"
#include "core/model/model.h"
#include "core/model/op.h"

namespace meshplan::frameworks {

DecoderShape::DecoderShape(const model::Model& model)
    : hidden(model.architecture().hidden.size()) {
  for (const model::Block& block : model.layers().kinds) {
    for (const model::Op& op : block.ops) {
      const model::Dim& out = block.FeaturesOf(op.output);
      if (rotary == nullptr) rotary = op.As<model::Rotary>();
      recurrent |= op.As<model::Scan>() != nullptr;
      if (const auto* attention = op.As<model::Attention>()) {
        if (window == 0) window = attention->window;
        sinks |= attention->sinks;
        if (heads > 0) continue;
        heads = out.count();
        value_dim = out.unit();
        head_dim = block.FeaturesOf(op.inputs[0]).unit();
        kv_heads = block.FeaturesOf(op.inputs[1]).count();
      }
      if (op.As<model::Linear>() == nullptr) continue;
      latent_attention |= op.role == model::Role::kMixer &&
                          out.name() == model::DimName::kLatent;
      const model::Dim& in = block.FeaturesOf(op.inputs[0]);
      int64_t& width = op.role == model::Role::kExperts         ? expert_width
                       : op.role == model::Role::kSharedExperts ? shared_width
                                                                : mlp_width;
      if (in.name() == model::DimName::kMlp && width == 0) width = in.size();
    }
  }
}

}  // namespace meshplan::frameworks
