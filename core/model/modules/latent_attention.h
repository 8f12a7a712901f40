#ifndef MESHPLAN_CORE_MODEL_MODULES_LATENT_ATTENTION_H_
#define MESHPLAN_CORE_MODEL_MODULES_LATENT_ATTENTION_H_

#include <cstdint>
#include <optional>

#include "core/model/block.h"
#include "core/model/block_builder.h"
#include "core/model/config_reader.h"
#include "core/model/modules/decoder.h"
#include "core/model/op.h"

namespace meshplan::model {

// DeepSeek's attention, whose keys and values pass through a narrow latent.
struct LatentAttention {
  struct Defaults {
    int64_t heads;
    int64_t query_rank;  // 0: null.
    int64_t kv_rank = 512;
    int64_t plain_dim = 128;
    int64_t rotary_dim = 64;
    int64_t value_dim = 128;
  };
  // Scores the earlier keys, so that attention reads only the best.
  struct Indexer {
    int64_t heads;
    int64_t head_dim;
    bool interleaved;
  };

  static LatentAttention Read(
      ConfigReader& config, const Defaults& defaults,
      const ConfigReader::Key& rotary_key = "qk_rope_head_dim");

  // Reads the rotary embedding, whose YaRN also changes the scores' scale.
  void ReadPositions(ConfigReader& config, const Decoder& decoder,
                     bool interleaved);
  // Reads the indexer, and how many keys it picks.
  void ReadIndexer(ConfigReader& config, int64_t heads_if_absent,
                   bool interleaved);

  // As the module `self_attn`.
  Value operator()(BlockBuilder layer, Value x) const;

  int64_t heads;
  int64_t query_rank;  // 0: queries are projected directly.
  int64_t kv_rank;
  int64_t plain_dim;   // The part of a query's head without a position,
  int64_t rotary_dim;  // and the part with one.
  int64_t value_dim;
  bool bias;
  std::optional<Rotary> rotary = {};
  std::optional<Indexer> indexer = {};
  Attention attention = {};
};

}  // namespace meshplan::model

#endif  // MESHPLAN_CORE_MODEL_MODULES_LATENT_ATTENTION_H_
