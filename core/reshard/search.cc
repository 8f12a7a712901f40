#include "core/reshard/search.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <numeric>
#include <optional>
#include <queue>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "core/base/arithmetic.h"
#include "core/base/budget.h"
#include "core/base/status_macros.h"
#include "core/hardware/collective.h"
#include "core/layout/sharding.h"
#include "core/reshard/bounds.h"
#include "core/reshard/cuts.h"
#include "core/reshard/route.h"
#include "core/reshard/trail.h"

namespace meshplan::reshard {
namespace {

using Visit = absl::FunctionRef<void()>;

class Search {
 public:
  Search(const ReshardTask& task, Alphabet alphabet, Price bound,
         int64_t peak_bytes, int64_t& states, Budget& budget)
      : task_(task),
        alphabet_(alphabet),
        classes_(task, alphabet),
        rank_(task.tensor.rank()),
        target_(TokenState::Of(task.target, classes_)),
        bounds_(task, alphabet, classes_),
        peak_bytes_(peak_bytes),
        bound_(bound),
        states_(states),
        budget_(budget) {}

  absl::StatusOr<SearchResult> Run() {
    Load(TokenState::Of(task_.source, classes_));
    Admit({}, -1, StepKind::kPermute);
    while (!open_.empty() && open_.top().least.BetterThan(bound_) &&
           states_ > 0) {
      const Entry entry = open_.top();
      open_.pop();
      if (nodes_[entry.node].outdated) continue;

      const size_t nodes_before = nodes_.size();
      Expand(entry);
      MP_RETURN_IF_ERROR(status_);
      MP_RETURN_IF_ERROR(budget_.Reserve(nodes_.size() - nodes_before, 400));
      // An expansion that was cut short is still to be done.
      if (states_ <= 0) open_.push(entry);
    }
    MP_RETURN_IF_ERROR(status_);
    SearchResult result = {
        .route = {},
        .proved = open_.empty() || !open_.top().least.CheaperThan(bound_)};
    if (goal_ < 0) return result;
    Trail trail;
    for (int node = goal_; nodes_[node].parent >= 0;
         node = nodes_[node].parent) {
      trail.emplace_back(nodes_[node].kind,
                         TokenState::FromKey(nodes_[node].key, rank_));
    }
    std::ranges::reverse(trail);
    result.route = RouteOf(task_, classes_, trail);
    return result;
  }

 private:
  struct Node {
    std::string key;
    Price price;
    int parent;
    StepKind kind;
    bool outdated = false;
  };

  // A node, or the steps of one kind from it. Those wait in the queue under
  // their own bound, because there can be thousands and most are never needed.
  struct Entry {
    Price least;
    int depth;
    int node;
    std::optional<StepKind> kind;

    bool operator<(const Entry& other) const {
      // Costs are rounded so that equal sums compare equal. Among ties, deepest
      // first.
      const auto key = [](const Entry& e) {
        return std::tuple(static_cast<float>(e.least.cost), e.least.steps,
                          -e.depth, -e.node, e.kind);
      };
      return key(*this) > key(other);
    }
  };

  // Counts states. False when the search has to end.
  bool Look(int count) {
    if (status_.ok()) status_ = budget_.Spend(int64_t{100} * count);
    states_ = status_.ok() ? states_ - count : 0;
    return states_ > 0;
  }

  void Load(TokenState state) {
    now_ = std::move(state);
    pieces_.assign(rank_, 1);
    for (int dim = 0; dim < rank_; ++dim) {
      for (int token : now_.dims[dim]) pieces_[dim] *= classes_.sizes[token];
    }
  }

  double Bytes() const {
    double bytes = task_.tensor.dtype().bytes();
    for (int dim = 0; dim < rank_; ++dim) {
      bytes *= CeilDiv(task_.tensor.shape()[dim], pieces_[dim]);
    }
    return bytes;
  }

  bool IsGoal() const {
    return now_.dims == target_.dims && now_.pending == target_.pending &&
           (now_.permuted || !bounds_.must_permute()) &&
           (task_.even ||
            CutsFit(task_, classes_, target_, now_, StepKind::kPermute));
  }

  // Records `now_` as reached at `price`, unless that can lead to nothing
  // better.
  void Admit(Price price, int parent, StepKind kind) {
    const double bytes = Bytes();
    if (bytes > peak_bytes_) return;
    const Price rest = bounds_.Rest(now_, pieces_, bytes);
    const Price least = {price.cost + rest.cost, price.steps + rest.steps};
    if (!least.BetterThan(bound_)) return;
    std::string key = now_.Key();
    const auto [known, is_new] = known_.try_emplace(key, nodes_.size());
    if (!is_new) {
      if (!price.BetterThan(nodes_[known->second].price)) return;
      nodes_[std::exchange(known->second, nodes_.size())].outdated = true;
    }
    nodes_.push_back({std::move(key), price, parent, kind});
    Look(2);
    if (IsGoal()) {
      bound_ = price;
      goal_ = known->second;
    } else {
      open_.push({least, price.steps, known->second, std::nullopt});
    }
  }

  double CostOfStep(StepKind kind, int64_t group_size) {
    if (task_.links.empty()) {
      return before_bytes_ * ReceivedShare(kind, group_size);
    }
    const auto sharding = [&](const TokenState& state) {
      Sharding concrete;
      for (const Tokens& tokens : state.dims) {
        concrete.split.push_back(classes_.AxesOf(tokens));
      }
      for (size_t token = 0; token < classes_.sizes.size(); ++token) {
        if (state.pending[token] > 0) {
          concrete.partial.push_back(classes_.members[token][0]);
        }
      }
      return concrete;
    };
    Look(4);
    const bool reorders = task_.reorders && now_.permuted && !before_.permuted;
    return StepCost(
        task_, kind,
        reorders ? AxesInUse(task_.mesh)
                 : AxesOfStep(task_.mesh, sharding(before_), sharding(now_)),
        before_bytes_);
  }

  // `now_` follows from `before_` by a step of `kind`.
  void Offer(StepKind kind, int64_t group_size) {
    Look(1);
    const Price& before = nodes_[expanding_].price;
    const Price price = {before.cost + CostOfStep(kind, group_size),
                         before.steps + 1};
    if (task_.even) return Admit(price, expanding_, kind);
    // A step may go over to the target's rule wherever both cut alike.
    for (Uneven rule : {task_.target.uneven, before_.uneven}) {
      now_.uneven = rule;
      Look(2);
      if (CutsFit(task_, classes_, before_, now_, kind)) {
        Admit(price, expanding_, kind);
      }
      if (rule == before_.uneven) break;
    }
  }

  // Takes tokens off the ends of `dim` and later dims, in every way, into
  // `hand_`.
  void Lift(int dim, Visit visit) {
    if (dim == rank_) return visit();
    const size_t length = now_.dims[dim].size();
    for (Tokens& tokens = now_.dims[dim]; Look(1);) {
      Lift(dim + 1, visit);
      if (tokens.empty()) break;
      Move(dim, tokens.back(), -1);
    }
    for (Tokens& tokens = now_.dims[dim]; tokens.size() < length;) {
      Move(dim, before_.dims[dim][tokens.size()], 1);
    }
  }

  // Puts tokens from `hand_` on the ends of `first` and later dims, in every
  // way. `unaffordable` is whether a conflict with the target is too dear.
  void Lay(int first, bool unaffordable, Visit visit) {
    for (int dim = first; dim < rank_; ++dim) {
      if (now_.dims[dim].size() < before_.dims[dim].size()) continue;
      for (size_t token = 0; token < classes_.sizes.size(); ++token) {
        if (hand_[token] == 0 || !Look(1) ||
            (task_.even &&
             task_.tensor.shape()[dim] / pieces_[dim] % classes_.sizes[token] !=
                 0)) {
          continue;
        }
        Move(dim, token, 1);
        if (!unaffordable || !bounds_.Conflicts(now_, dim)) {
          visit();
          Lay(dim, unaffordable, visit);
        }
        Move(dim, token, -1);
      }
    }
  }

  // Fills `dim` and later dims from `hand_` up to `wanted` pieces, in every
  // way.
  void Refill(int dim, const std::vector<int64_t>& wanted, Visit visit) {
    if (dim == rank_) return visit();
    if (pieces_[dim] == wanted[dim]) return Refill(dim + 1, wanted, visit);
    for (size_t token = 0; token < classes_.sizes.size(); ++token) {
      if (hand_[token] == 0 || !Look(1) ||
          wanted[dim] / pieces_[dim] % classes_.sizes[token] != 0) {
        continue;
      }
      Move(dim, token, 1);
      Refill(dim, wanted, visit);
      Move(dim, token, -1);
    }
  }

  // From the hand to the end of `dim`, or with -1 back.
  void Move(int dim, uint8_t token, int direction) {
    hand_[token] -= direction;
    if (direction > 0) {
      now_.dims[dim].push_back(token);
      pieces_[dim] *= classes_.sizes[token];
    } else {
      now_.dims[dim].pop_back();
      pieces_[dim] /= classes_.sizes[token];
    }
  }

  int64_t AllPieces() const {
    return std::accumulate(pieces_.begin(), pieces_.end(), int64_t{1},
                           std::multiplies<>());
  }

  // Whether a conflict after a step that costs at least `bytes` is past the
  // bound.
  bool ConflictIsUnaffordable(double bytes) const {
    const Price& so_far = nodes_[expanding_].price;
    return !Price{so_far.cost + bounds_.WithConflict(now_, bytes),
                  so_far.steps + 1 + (bounds_.WithConflict(now_, 0) > 0)}
                .BetterThan(bound_);
  }

  void TakeSpareAxes() {
    for (size_t token = 0; token < classes_.sizes.size(); ++token) {
      hand_[token] = classes_.members[token].size() - now_.pending[token];
    }
    for (const Tokens& tokens : now_.dims) {
      for (int token : tokens) --hand_[token];
    }
  }

  void Expand(const Entry& entry) {
    expanding_ = entry.node;
    before_ = TokenState::FromKey(nodes_[entry.node].key, rank_);
    Load(before_);
    before_bytes_ = Bytes();
    hand_.assign(classes_.sizes.size(), 0);
    Look(3);
    if (entry.kind) return ExpandBy(*entry.kind);
    const bool pending = now_.PendingSize(classes_) > 1;
    for (StepKind kind :
         {StepKind::kSlice, StepKind::kAllGather, StepKind::kAllToAll,
          StepKind::kPermute, StepKind::kReduceScatter, StepKind::kAllReduce}) {
      if ((kind == StepKind::kReduceScatter || kind == StepKind::kAllReduce) &&
          !pending) {
        continue;
      }
      if (kind == StepKind::kPermute &&
          (alphabet_ == Alphabet::kByRole ||
           (alphabet_ == Alphabet::kBySize && pending))) {
        continue;
      }
      // Two of these in a row are one, at no more bytes.
      if (kind == nodes_[entry.node].kind && kind != StepKind::kAllToAll &&
          kind != StepKind::kPermute && task_.even && task_.links.empty()) {
        continue;
      }
      const Price least = {
          std::max(entry.least.cost,
                   nodes_[entry.node].price.cost +
                       bounds_.Through(kind, now_, before_bytes_)),
          entry.least.steps};
      if (least.BetterThan(bound_)) {
        open_.push({least, entry.depth, entry.node, kind});
      }
    }
  }

  void ExpandBy(StepKind kind) {
    const int64_t pieces = AllPieces();
    switch (kind) {
      case StepKind::kSlice:
        TakeSpareAxes();
        return Lay(0, ConflictIsUnaffordable(0), [&] { Offer(kind, 1); });
      case StepKind::kAllGather:
        return Lift(0, [&] {
          if (AllPieces() < pieces) Offer(kind, pieces / AllPieces());
        });
      case StepKind::kAllToAll:
        return Lift(0, [&] {
          const int64_t group_size = pieces / AllPieces();
          Lay(0,
              ConflictIsUnaffordable(before_bytes_ *
                                     ReceivedShare(kind, group_size)),
              [&] {
                if (AllPieces() == pieces) Offer(kind, group_size);
              });
        });
      case StepKind::kPermute: {
        const std::vector<int64_t> wanted = pieces_;
        now_.dims.assign(rank_, {});
        now_.permuted = bounds_.must_permute();
        pieces_.assign(rank_, 1);
        TakeSpareAxes();
        return Refill(0, wanted, [&] { Offer(kind, 1); });
      }
      case StepKind::kReduceScatter:
        hand_ = now_.pending;
        return Lay(0, ConflictIsUnaffordable(before_bytes_ / 2), [&] {
          now_.pending = hand_;
          Offer(kind, AllPieces() / pieces);
        });
      case StepKind::kAllReduce:
        return AddUp(0, 1);
    }
  }

  // Leaving some axes for later never saves bytes, but it can save time.
  void AddUp(size_t token, int64_t group_size) {
    if (token == classes_.sizes.size()) {
      if (group_size > 1) Offer(StepKind::kAllReduce, group_size);
      return;
    }
    if (now_.pending[token] > 0 && !task_.links.empty() && states_ > 0) {
      AddUp(token + 1, group_size);
    }
    for (; now_.pending[token] > 0; --now_.pending[token]) {
      group_size *= classes_.sizes[token];
    }
    AddUp(token + 1, group_size);
    now_.pending[token] = before_.pending[token];
  }

  const ReshardTask& task_;
  const Alphabet alphabet_;
  const AxisClasses classes_;
  const int rank_;
  const TokenState target_;
  const Bounds bounds_;
  const double peak_bytes_;

  Price bound_;
  int goal_ = -1;
  int64_t& states_;
  Budget& budget_;
  absl::Status status_;
  std::vector<Node> nodes_;
  absl::flat_hash_map<std::string, int> known_;
  std::priority_queue<Entry> open_;

  // The expansion under way.
  int expanding_ = 0;
  TokenState before_;
  double before_bytes_ = 0;
  TokenState now_;
  std::vector<int64_t> pieces_;  // Of `now_`, by dim.
  Tokens hand_;                  // How many of each class.
};

}  // namespace

absl::StatusOr<SearchResult> SearchRoute(const ReshardTask& task,
                                         Alphabet alphabet, Price bound,
                                         int64_t peak_bytes, int64_t& states,
                                         Budget& budget) {
  MP_RETURN_IF_ERROR(budget.Spend(5000));
  states -= 50;
  return Search(task, alphabet, bound, peak_bytes, states, budget).Run();
}

}  // namespace meshplan::reshard
