#ifndef MESHPLAN_CORE_MODEL_DIM_H_
#define MESHPLAN_CORE_MODEL_DIM_H_

#include <cstdint>
#include <initializer_list>
#include <string_view>

#include "absl/container/inlined_vector.h"

namespace meshplan::model {

enum class DimName {
  kVocab,
  kPosition,
  kEmbed,
  kHeads,  // Of attention, or of a recurrent mixer.
  kKvHeads,
  kHeadDim,
  kLatent,  // A narrow projection that every tp rank holds whole.
  kMlp,
  kRouter,
  kExpert,
  kLabel,
  kOther,  // Nothing cuts it, such as a convolution's taps.
};

// As `ListTensors` spells it; kOther is the wildcard.
std::string_view NameOf(DimName name);

// Whether tensor parallelism cuts a dim of this name.
bool IsTensorParallel(DimName name);

// A named dim of a parameter or an activation. It may pack several parts, as a
// fused projection packs queries, keys and values. A cut goes through each
// part, and only between its units.
//
//   Dim queries(DimName::kHeads, /*count=*/32, /*unit=*/128);
//   Dim qkv = Dim::Pack({queries, keys, values});
class Dim {
 public:
  struct Part {
    DimName name;
    int64_t count;  // Of units.
    int64_t unit;
  };
  using Parts = absl::InlinedVector<Part, 2>;

  Dim() : Dim(DimName::kOther, 1) {}
  Dim(DimName name, int64_t count, int64_t unit = 1);

  // It takes the name of the first.
  static Dim Pack(std::initializer_list<Dim> dims);

  DimName name() const { return parts_.front().name; }
  const Parts& parts() const { return parts_; }
  // Saturates.
  int64_t size() const { return size_; }
  // Of the first part: its heads, and the size of one.
  int64_t count() const { return parts_.front().count; }
  int64_t unit() const { return parts_.front().unit; }

 private:
  Parts parts_;
  int64_t size_;
};

}  // namespace meshplan::model

#endif  // MESHPLAN_CORE_MODEL_DIM_H_
