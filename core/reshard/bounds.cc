#include "core/reshard/bounds.h"

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <span>

#include "core/hardware/collective.h"
#include "core/mesh/mesh.h"
#include "core/reshard/route.h"
#include "core/reshard/trail.h"

namespace meshplan::reshard {

Bounds::Bounds(const ReshardTask& task, Alphabet alphabet,
               const AxisClasses& classes)
    : task_(task),
      classes_(classes),
      guided_(task.even || alphabet != Alphabet::kByAxis),
      must_permute_(
          alphabet == Alphabet::kBySize || task.reorders ||
          (alphabet == Alphabet::kByAxis && task.even && task.links.empty())),
      target_(TokenState::Of(task.target, classes)),
      target_bytes_(LocalBytes(task, task.target)) {
  for (const AxisList& members : classes.members) {
    devices_ *= task.mesh.SizeOf(members);
  }
  for (const AxisList& axes : task.target.split) {
    target_pieces_.push_back(task.mesh.SizeOf(axes));
  }
  least_bytes_ =
      1.0 * task.tensor.bytes() /
      (task.even ? std::gcd(devices_, task.tensor.element_count()) : devices_);
  if (!task.links.empty()) {
    cost_per_byte_ =
        1 / std::ranges::max(task.links, {}, &Link::bytes_per_second)
                .bytes_per_second;
  }
}

bool Bounds::Conflicts(const TokenState& state, int dim) const {
  const auto [have, want] =
      std::ranges::mismatch(state.dims[dim], target_.dims[dim]);
  return have != state.dims[dim].end() && want != target_.dims[dim].end();
}

// The least that adding up can cost: on the smallest shard that it can meet.
double Bounds::ReductionBytes(const TokenState& state) const {
  const double pending = state.PendingSize(classes_);
  return std::max(least_bytes_, task_.tensor.bytes() * pending / devices_) *
         (pending - 1) / pending;
}

Price Bounds::Rest(const TokenState& state, std::span<const int64_t> pieces,
                   double bytes) const {
  if (!guided_) return {};
  const int64_t pending = state.PendingSize(classes_);
  Price rest = {pending > 1 ? ReductionBytes(state) : 0,
                (pending > 1) + (bytes < target_bytes_)};
  if (must_permute_ && !state.permuted) {
    // A permute and the gathers after it bring one whole target shard. Pieces
    // that a dim lacks and no spare axis can give must come by all-to-all.
    int64_t lacking = 1;
    int64_t spare = devices_;
    for (int dim = 0; dim < task_.tensor.rank(); ++dim) {
      lacking *=
          target_pieces_[dim] / std::gcd(target_pieces_[dim], pieces[dim]);
      spare /= pieces[dim];
    }
    const double exchanged = 1.0 * lacking / std::gcd(lacking, spare);
    rest = {rest.cost + target_bytes_ + least_bytes_ * (1 - 1 / exchanged),
            rest.steps + 1 + (exchanged > 1)};
  } else {
    // Some device must receive what it lacks: everything, if a dim's axes
    // conflict.
    double held = target_bytes_;
    bool grows = false;
    for (int dim = 0; dim < task_.tensor.rank(); ++dim) {
      if (Conflicts(state, dim)) held = 0;
      if (pieces[dim] > target_pieces_[dim]) {
        held = held * target_pieces_[dim] / pieces[dim];
      }
      grows |= pieces[dim] < target_pieces_[dim];
    }
    rest = {rest.cost + target_bytes_ - held,
            rest.steps + (pending == 1 && (grows || held == 0))};
  }
  return {rest.cost * cost_per_byte_, rest.steps};
}

double Bounds::Through(StepKind kind, const TokenState& state,
                       double bytes) const {
  if (!guided_ || kind == StepKind::kSlice) return 0;
  const bool reduces =
      kind == StepKind::kReduceScatter || kind == StepKind::kAllReduce;
  double rest =
      kind == StepKind::kAllGather ? 0 : std::max(target_bytes_ - bytes, 0.0);
  if (must_permute_ && !state.permuted && kind != StepKind::kPermute) {
    rest = target_bytes_;
  }
  const double own =
      ReceivedShare(kind, kind == StepKind::kAllReduce && task_.links.empty()
                              ? state.PendingSize(classes_)
                              : 2);
  return (bytes * own + rest + (reduces ? 0 : ReductionBytes(state))) *
         cost_per_byte_;
}

}  // namespace meshplan::reshard
