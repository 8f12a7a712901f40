#ifndef MESHPLAN_CORE_SCATTER_ACCUMULATOR_H_
#define MESHPLAN_CORE_SCATTER_ACCUMULATOR_H_

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <type_traits>

#include "core/base/arithmetic.h"
#include "core/scatter/convert_kernel.h"
#include "core/scatter/element.h"
#include "core/scatter/prefetcher.h"
#include "core/scatter/problem.h"
#include "hwy/aligned_allocator.h"
#include "hwy/cache_control.h"

namespace meshplan::scatter {

// Integers wrap. Max and min are IEEE 754's maximum and minimum: NaN spreads,
// and +0 is above -0.
template <Scatter kScatter, typename W>
W Combine(W sum, W value) {
  if constexpr (kScatter == Scatter::kMax || kScatter == Scatter::kMin) {
    constexpr bool kMax = kScatter == Scatter::kMax;
    if constexpr (std::is_floating_point_v<W>) {
      if (std::isnan(value)) return value;
      if (sum == value) return std::signbit(sum) == kMax ? value : sum;
    }
    return (kMax ? value > sum : value < sum) ? value : sum;
  } else if constexpr (std::is_integral_v<W>) {
    using U = std::make_unsigned_t<W>;
    return kScatter == Scatter::kAdd
               ? static_cast<U>(sum) + static_cast<U>(value)
               : static_cast<U>(sum) * static_cast<U>(value);
  } else {
    return kScatter == Scatter::kAdd ? sum + value : sum * value;
  }
}

// The part of the result that windows still combine into. It slides along the
// result and stays in cache, so memory sees each element once, finished.
template <typename T>
class Accumulator {
 public:
  Accumulator(const ScatterProblem& problem, int64_t capacity)
      : scatter_(problem.scatter()),
        init_(static_cast<Wide<T>>(problem.init_value())),
        drain_(DrainKernelFor(problem.element_type())),
        widen_(sizeof(T) == 2 ? WidenKernelFor(problem.element_type())
                              : nullptr),
        capacity_(capacity),
        sums_(hwy::AllocateAligned<Wide<T>>(capacity)) {
    std::fill_n(sums_.get(), capacity, init_);
  }

  // Begins at flat element `first`. Only `wanted` go to `result`, where the
  // first of them has index 0.
  void Start(int64_t first, Range wanted, T* result, bool bypass_cache) {
    base_ = finished_ = reach_ = first;
    wanted_ = wanted;
    result_ = result;
    bypass_cache_ = bypass_cache;
  }

  // The flat element that has position 0.
  int64_t base() const { return base_; }
  bool Holds(int64_t end) const { return end - base_ <= capacity_; }
  // Elements before `end`, which must be held, may be combined into.
  void Reach(int64_t end) { reach_ = std::max(reach_, end); }

  void Add(const int32_t* positions, const T* values, int64_t count,
           Prefetcher& ahead) {
    if constexpr (sizeof(T) == 2) {
      constexpr int64_t kChunk = 256;
      float wide[kChunk];
      for (int64_t done = 0; done < count; done += kChunk) {
        widen_(values + done, std::min(kChunk, count - done), wide);
        AddWide(positions + done, wide, std::min(kChunk, count - done), ahead);
      }
    } else {
      AddWide(positions, values, count, ahead);
    }
  }

  // Elements before `floor` are final, and those before `end` must be held
  // next.
  void Advance(int64_t floor, int64_t end, Prefetcher& ahead) {
    // Stopping at a cache line of the result leaves none written in two halves.
    const uintptr_t address = reinterpret_cast<uintptr_t>(result_) +
                              (floor - wanted_.begin) * sizeof(T);
    WriteOut(floor - static_cast<int64_t>(address % 64 / sizeof(T)), ahead);
    if (!Holds(end) || 8 * (reach_ - finished_) <= finished_ - base_) Slide();
  }

  void Finish() {
    Prefetcher nothing;
    WriteOut(std::max(reach_, wanted_.end), nothing);
    hwy::FlushStream();
  }

 private:
  void AddWide(const int32_t* positions, const Wide<T>* values, int64_t count,
               Prefetcher& ahead) {
    switch (scatter_) {
      case Scatter::kAdd:
        return CombineAll<Scatter::kAdd>(positions, values, count, ahead);
      case Scatter::kMax:
        return CombineAll<Scatter::kMax>(positions, values, count, ahead);
      case Scatter::kMin:
        return CombineAll<Scatter::kMin>(positions, values, count, ahead);
      case Scatter::kMul:
        return CombineAll<Scatter::kMul>(positions, values, count, ahead);
    }
  }

  template <Scatter kScatter>
  void CombineAll(const int32_t* HWY_RESTRICT positions,
                  const Wide<T>* HWY_RESTRICT values, int64_t count,
                  Prefetcher& ahead) {
    constexpr int kUnroll = 8;
    Wide<T>* HWY_RESTRICT sums = sums_.get();
    const auto combine = [&](int64_t i) {
      sums[positions[i]] = Combine<kScatter>(sums[positions[i]], values[i]);
    };
    Prefetcher operand = ahead;
    int64_t i = 0;
    for (; i + kUnroll <= count; i += kUnroll) {
      operand.Step();
      Prefetcher::Fetch(reinterpret_cast<uintptr_t>(values + i) + 4096);
      HWY_UNROLL(8)
      for (int j = 0; j < kUnroll; ++j) combine(i + j);
    }
    for (; i < count; ++i) combine(i);
    ahead = operand;
  }

  void WriteOut(int64_t end, Prefetcher& ahead) {
    while (finished_ < end) {
      if (finished_ == base_ + capacity_) Slide();
      int64_t stop = std::min(end, base_ + capacity_);
      Wide<T>* sums = sums_.get() + (finished_ - base_);
      if (wanted_.Contains(finished_)) {
        stop = std::min(stop, wanted_.end);
        drain_(sums, stop - finished_, &init_,
               result_ + (finished_ - wanted_.begin), bypass_cache_, ahead);
      } else {
        if (finished_ < wanted_.begin) stop = std::min(stop, wanted_.begin);
        std::fill_n(sums, stop - finished_, init_);
      }
      finished_ = stop;
    }
  }

  // Moves the unfinished sums to the front. All others are `init_`.
  void Slide() {
    const int64_t from = finished_ - base_;
    const int64_t live = reach_ - finished_;
    if (live > 0 && from > 0) {
      std::copy_n(sums_.get() + from, live, sums_.get());
      std::fill(sums_.get() + std::max(from, live), sums_.get() + from + live,
                init_);
    }
    base_ = finished_;
  }

  Scatter scatter_;
  Wide<T> init_;
  DrainKernel drain_;
  WidenKernel widen_;
  int64_t capacity_;
  hwy::AlignedFreeUniquePtr<Wide<T>[]> sums_;
  // Flat elements.
  int64_t base_ = 0;
  int64_t finished_ = 0;
  int64_t reach_ = 0;
  Range wanted_;
  T* result_ = nullptr;
  bool bypass_cache_ = false;
};

}  // namespace meshplan::scatter

#endif  // MESHPLAN_CORE_SCATTER_ACCUMULATOR_H_
