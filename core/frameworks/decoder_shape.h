#ifndef MESHPLAN_CORE_FRAMEWORKS_DECODER_SHAPE_H_
#define MESHPLAN_CORE_FRAMEWORKS_DECODER_SHAPE_H_

#include <cstdint>

#include "core/model/model.h"
#include "core/model/op.h"

namespace meshplan::frameworks {

// The figures by which frameworks describe a decoder, read off its ops. Each is
// that of the first layer that has it, and 0 or null if none does.
struct DecoderShape {
  explicit DecoderShape(const model::Model& model);

  int64_t hidden;
  int64_t heads = 0;
  int64_t kv_heads = 0;
  int64_t head_dim = 0;  // Of queries and keys.
  int64_t value_dim = 0;
  int64_t mlp_width = 0;
  int64_t expert_width = 0;
  int64_t shared_width = 0;
  int64_t window = 0;
  bool sinks = false;
  bool latent_attention = false;
  bool recurrent = false;  // Some layer scans.
  const model::Rotary* rotary = nullptr;
};

}  // namespace meshplan::frameworks

#endif  // MESHPLAN_CORE_FRAMEWORKS_DECODER_SHAPE_H_
