#ifndef MESHPLAN_CORE_SEARCH_CHOICES_H_
#define MESHPLAN_CORE_SEARCH_CHOICES_H_

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/status/statusor.h"
#include "core/base/budget.h"
#include "core/base/violations.h"
#include "core/training/job.h"
#include "core/training/parallelism.h"

namespace meshplan::search {

// The values that a search tries for each choice. They come from the traits
// that the rules read too. `job` has the choices that were made before.

template <typename T>
using Values = absl::InlinedVector<T, 8>;

template <typename List, typename T>
List PinnedOr(const std::optional<T>& pin, List values) {
  return pin ? List{*pin} : std::move(values);
}

// The largest of each degree that is tried without a pin.
struct MaxDegrees {
  MaxDegrees(const training::Job& job, const training::Pins& pins);

  int64_t tp;
  int64_t pp;
  int64_t cp;
  int64_t ep;  // It has to be a multiple of ep.
};

Values<bool> SequenceParallelChoices(const training::Job& job,
                                     const training::Pins& pins);
Values<int64_t> VirtualStageChoices(const training::Job& job,
                                    const training::Pins& pins);
// `resumes` may be null.
Values<int64_t> ZeroStageChoices(const training::Job& job,
                                 const training::Pins& pins,
                                 const training::Job* resumes);
// Ascending.
absl::StatusOr<std::vector<int64_t>> ReplicaChoices(const training::Job& job,
                                                    const training::Pins& pins,
                                                    Budget& budget);

// Whether each of `doubts` is about a choice that is pinned.
bool IsPinned(const Violations& doubts, const training::Pins& pins);

}  // namespace meshplan::search

#endif  // MESHPLAN_CORE_SEARCH_CHOICES_H_
