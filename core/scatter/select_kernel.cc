#include "core/scatter/select_kernel.h"

#include <algorithm>
#include <cstdint>
#include <limits>

#include "core/base/arithmetic.h"
#include "core/scatter/element.h"
#include "core/scatter/problem.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/scatter/select_kernel.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace meshplan::scatter::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// Independent scans in flight, to hide the latency of compare and blend.
constexpr int kWays = 4;

// Packed windows scan their padding too, so they must not be much wider than a
// line. This keeps their offsets far inside 32 bits.
constexpr int64_t kMaxPackedWindow = 4096;

// What a scan by rows may hold on the stack.
constexpr int64_t kMaxRowChoices = 4096;

// What a vector's lanes are.
enum class Form {
  kChannels,  // Of one window.
  kDense,     // The channels of several windows of stride 1, as they lie.
  kStrided,   // The same for other strides, picked from two loads.
};

// The quick scan is most of the code. It serves the selects that keep the first
// maximum or minimum, and not the baseline, which no server runs.
constexpr bool kHasQuickScan = HWY_TARGET != HWY_SSE2;

bool KeepsLast(Select select) {
  return select == Select::kGt || select == Select::kLt;
}

template <typename T, bool kLeastWins>
class Scan {
 public:
  static void Bind(Selector& selector) {
    const WindowDim& inner = selector.inner;
    const int64_t channels = selector.channels;
    selector.kernel = Choose<Form::kChannels>;
    if (2 * channels > kLanes || inner.stride >= 2 * kLanes ||
        inner.window > std::min(kMaxPackedWindow, 2 * inner.size)) {
      return;
    }
    // One tap of all the windows must lie within two loads.
    const int64_t step = inner.stride * channels;
    const int64_t windows =
        std::min(kLanes / channels, (2 * kLanes - channels) / step + 1);
    if (windows < 2) return;
    selector.kernel =
        inner.stride == 1 ? Choose<Form::kDense> : Choose<Form::kStrided>;
    selector.windows_per_vector = windows;
    for (int lane = 0; lane < windows * channels; ++lane) {
      selector.lane_starts[lane] = lane / channels * step;
      selector.lane_offsets[lane] =
          selector.lane_starts[lane] + lane % channels;
    }
  }

 private:
  using W = Wide<T>;
  using D = hn::CappedTag<W, kMaxLanes>;
  using DI = hn::RebindToSigned<D>;
  using DU = hn::RebindToUnsigned<D>;
  using D32 = hn::Rebind<int32_t, D>;
  using V = hn::Vec<D>;
  using VI = hn::Vec<DI>;
  static constexpr int64_t kLanes = hn::MaxLanes(D());

  static HWY_INLINE V Load(const T* from) {
    if constexpr (std::is_same_v<T, hwy::float16_t> && HWY_TARGET == HWY_SSE2) {
      // Highway's stand-in for the missing instruction loses infinities and
      // NaN.
      W lanes[kLanes];
      for (int lane = 0; lane < kLanes; ++lane) lanes[lane] = Widen(from[lane]);
      return hn::LoadU(D(), lanes);
    } else if constexpr (sizeof(T) == 2) {
      return hn::PromoteTo(D(), hn::LoadU(hn::Rebind<T, D>(), from));
    } else {
      return hn::LoadU(D(), from);
    }
  }

  static HWY_INLINE VI LoadOffsets(const int32_t* from) {
    if constexpr (sizeof(W) == 8) {
      return hn::PromoteTo(DI(), hn::LoadU(D32(), from));
    } else {
      return hn::LoadU(DI(), from);
    }
  }

  static HWY_INLINE void StoreOffsets(VI offsets, int32_t lanes, int32_t* to) {
    hn::Vec<D32> narrow;
    if constexpr (sizeof(W) == 8) {
      narrow = hn::DemoteTo(D32(), offsets);
    } else {
      narrow = offsets;
    }
    if (lanes == kLanes) return hn::StoreU(narrow, D32(), to);
    hn::StoreN(narrow, D32(), to, lanes);
  }

  // For values that are not NaN.
  static HWY_INLINE V Better(V a, V b) {
    return kLeastWins ? hn::Min(a, b) : hn::Max(a, b);
  }
  static HWY_INLINE hn::Mask<D> Beats(V a, V b) {
    return kLeastWins ? hn::Lt(a, b) : hn::Gt(a, b);
  }

  static HWY_INLINE V Extreme(bool greatest) {
    using Limits = std::numeric_limits<W>;
    if constexpr (Limits::has_infinity) {
      return hn::Set(D(), greatest ? Limits::infinity() : -Limits::infinity());
    } else {
      return hn::Set(D(), greatest ? Limits::max() : Limits::min());
    }
  }

  static HWY_INLINE hn::Mask<D> Keeps(Select select, V current, V candidate) {
    if (KeepsLast(select)) return Beats(current, candidate);
    if constexpr (std::is_floating_point_v<W>) {
      if (select == Select::kMaxOrNan) {
        return hn::Not(hn::Or(Beats(candidate, current), hn::IsNaN(candidate)));
      }
    }
    return kLeastWins ? hn::Le(current, candidate) : hn::Ge(current, candidate);
  }

  static bool Keeps(Select select, W current, W candidate) {
    if (select == Select::kMaxOrNan) {
      return !(candidate > current || std::isnan(candidate));
    }
    return (kLeastWins ? current < candidate : current > candidate) ||
           (current == candidate && !KeepsLast(select));
  }

  // For windows so near an end of the operand that a vector would read past it.
  static HWY_NOINLINE void OneByOne(const Selector& selector,
                                    const Lines& lines, int count,
                                    Range windows, int32_t* chosen) {
    const T* operand = static_cast<const T*>(lines.operand);
    const int64_t channels = selector.channels;
    for (int64_t line = 0; line < count; ++line) {
      int32_t* next = chosen + line * lines.windows.size() * channels;
      for (int64_t w = windows.begin; w < windows.end; ++w) {
        const Range taps = selector.inner.Taps(w);
        for (int64_t channel = 0; channel < channels; ++channel) {
          const int64_t first = lines.origin + line * lines.step + channel;
          int64_t best = first + taps.begin * channels;
          for (int32_t row : lines.rows) {
            for (int64_t tap = taps.begin; tap < taps.end; ++tap) {
              const int64_t candidate = first + row + tap * channels;
              if (!Keeps(selector.select, Widen(operand[best]),
                         Widen(operand[candidate]))) {
                best = candidate;
              }
            }
          }
          *next++ = best - lines.origin + lines.position;
        }
      }
    }
  }

  // The choices in single rows, with their values.
  struct RowBests {
    int32_t chosen[kMaxRowChoices + kLanes];
    W values[kMaxRowChoices + kLanes];
    bool complete = true;  // Only the quick scan gives values.
  };

  // kCount vectors of windows whose taps have the same offsets.
  struct Group {
    int64_t first;  // The first vector's first tap, from the origin.
    int64_t step;   // To the next vector, in the operand and in the output.
    int32_t* chosen;
    int64_t chosen_step;
    int32_t width;    // From the first tap of a row to past its last.
    int32_t lanes;    // That are stored.
    RowBests* bests;  // If `chosen` points into them.
  };

  // Without NaN the best value is a plain maximum, which no comparison has to
  // wait for. So a quick scan only watches for NaN, and gives false if it may
  // have seen one; an exact scan follows.
  template <Form kForm, int kCount, bool kExact>
  static HWY_INLINE bool ScanTaps(const Selector& selector, const Lines& lines,
                                  const Group& group) {
    constexpr bool kPacked = kForm != Form::kChannels;
    const int32_t channels = selector.channels;
    const T* operand =
        static_cast<const T*>(lines.operand) + (lines.origin + group.first);
    const int64_t step = group.step;
    const VI lane_offsets = kForm == Form::kStrided
                                ? LoadOffsets(selector.lane_offsets.data())
                                : hn::Iota(DI(), 0);
    const auto lookup = hn::IndicesFromVec(D(), lane_offsets);
    // Packed windows read padding like any neighbour, and mask it out. A long
    // line is counted from `first`, so that indices fit in a lane.
    const int64_t skipped = std::max<int64_t>(group.first, 0);
    const VI start = hn::Add(LoadOffsets(selector.lane_starts.data()),
                             hn::Set(DI(), group.first - skipped));
    const auto length = hn::Set(
        DU(),
        std::min<int64_t>(selector.inner.size * channels - skipped, 1 << 30));
    V best[kCount];
    VI best_tap[kCount];
    V sum = hn::Zero(D());
    HWY_UNROLL(4)
    for (int i = 0; i < kCount; ++i) {
      // This either loses to the first real tap's value, or equals it.
      best[i] = Extreme(kLeastWins);
      best_tap[i] =
          kPacked ? hn::ZeroIfNegative(hn::Neg(start)) : hn::Zero(DI());
    }
    for (int32_t row : lines.rows) {
      const T* from = operand + row;
      for (int32_t tap = 0; tap < group.width;
           tap += channels, from += channels) {
        const VI here = hn::Set(DI(), row + tap);
        const auto real = hn::RebindMask(
            D(), hn::Lt(hn::BitCast(DU(), hn::Add(start, hn::Set(DI(), tap))),
                        length));
        const V cap =
            hn::IfThenElse(real, Extreme(!kLeastWins), Extreme(kLeastWins));
        V seen = hn::Zero(D());
        HWY_UNROLL(4)
        for (int i = 0; i < kCount; ++i) {
          V candidate = Load(from + i * step);
          if constexpr (kForm == Form::kStrided) {
            candidate = hn::TwoTablesLookupLanes(
                D(), candidate, Load(from + i * step + kLanes), lookup);
          }
          if constexpr (!kExact) {
            seen = i == 0 ? candidate : hn::Add(seen, candidate);
          }
          if constexpr (kPacked && !kExact) {
            candidate =
                kLeastWins ? hn::Max(candidate, cap) : hn::Min(candidate, cap);
          }
          auto wins = kExact
                          ? hn::Not(Keeps(selector.select, best[i], candidate))
                          : Beats(candidate, best[i]);
          if constexpr (kPacked && kExact) wins = hn::And(real, wins);
          best_tap[i] =
              hn::IfThenElse(hn::RebindMask(DI(), wins), here, best_tap[i]);
          best[i] = kExact ? hn::IfThenElse(wins, candidate, best[i])
                           : Better(best[i], candidate);
        }
        sum = hn::Add(sum, seen);
      }
    }
    if constexpr (std::is_floating_point_v<W>) {
      if (HWY_UNLIKELY(!hn::AllFalse(D(), hn::IsNaN(sum)))) return false;
    }
    HWY_UNROLL(4)
    for (int i = 0; i < kCount; ++i) {
      const VI position = hn::Add(
          lane_offsets, hn::Set(DI(), lines.position + group.first + i * step));
      StoreOffsets(hn::Add(best_tap[i], position), group.lanes,
                   group.chosen + i * group.chosen_step);
    }
    if (!kExact && group.bests != nullptr) {
      W* values = group.bests->values + (group.chosen - group.bests->chosen);
      HWY_UNROLL(4)
      for (int i = 0; i < kCount; ++i) {
        hn::StoreN(best[i], D(), values + i * group.chosen_step, group.lanes);
      }
    }
    return true;
  }

  template <Form kForm>
  static HWY_NOINLINE void ScanExactly(const Selector& selector, Lines lines,
                                       Group group, int count) {
    for (int i = 0; i < count; ++i) {
      ScanTaps<kForm, 1, true>(selector, lines, group);
      lines.origin += group.step;
      lines.position += group.step;
      group.chosen += group.chosen_step;
    }
  }

  template <Form kForm, int kCount>
  static HWY_INLINE void ScanGroup(const Selector& selector, const Lines& lines,
                                   const Group& group) {
    if constexpr (kHasQuickScan) {
      if (!KeepsLast(selector.select) &&
          ScanTaps<kForm, kCount, false>(selector, lines, group)) {
        return;
      }
    }
    if (group.bests != nullptr) group.bests->complete = false;
    ScanExactly<kForm>(selector, lines, group, kCount);
  }

  // Chooses along the first line, and if `count` is kWays along the next ones
  // with it. A single line has its scans in flight along the line instead.
  template <Form kForm>
  static HWY_INLINE void ScanLines(const Selector& selector, const Lines& lines,
                                   int count, int32_t* chosen,
                                   RowBests* bests) {
    constexpr bool kPacked = kForm != Form::kChannels;
    const WindowDim inner = selector.inner;
    const int64_t channels = selector.channels;
    const int64_t packed = selector.windows_per_vector;
    const int64_t line_choices = lines.windows.size() * channels;
    const int64_t overshoot = kPacked ? 2 * kLanes - channels
                                      : std::max<int64_t>(kLanes - channels, 0);
    const int64_t readable = lines.operand_size - lines.origin -
                             lines.rows.back() - (count - 1) * lines.step -
                             overshoot;
    for (int64_t w = lines.windows.begin; w < lines.windows.end;) {
      const Range taps =
          kPacked ? Range{inner.Start(w), inner.Start(w) + inner.window}
                  : inner.Taps(w);
      int64_t done = std::min(packed, lines.windows.end - w);
      Group group = {taps.begin * channels,
                     lines.step,
                     chosen,
                     line_choices,
                     static_cast<int32_t>(taps.size() * channels),
                     static_cast<int32_t>(std::min(done * channels, kLanes)),
                     bests};
      if (HWY_UNLIKELY(lines.origin + group.first < 0 ||
                       taps.end * channels > readable)) {
        if (bests != nullptr) bests->complete = false;
        OneByOne(selector, lines, count, {w, w + done}, chosen);
        w += done;
        chosen += done * channels;
        continue;
      }
      bool together = count > 1;
      if (count == 1 && channels < kWays * kLanes &&
          w + kWays * packed <= lines.windows.end && inner.Start(w) >= 0) {
        const int64_t end = inner.Start(w + kWays * packed - 1) + inner.window;
        together = end <= inner.size && end * channels <= readable;
        if (together) {
          group.step = packed * inner.stride * channels;
          group.chosen_step = packed * channels;
          done *= kWays;
        }
      }
      for (int64_t channel = 0; channel < channels; channel += kLanes) {
        // The last vector overlaps the one before it.
        const int64_t from =
            std::max<int64_t>(std::min(channel, channels - kLanes), 0);
        group.first = taps.begin * channels + from;
        group.chosen = chosen + from;
        const bool across =
            !kPacked && !together && channel + kWays * kLanes <= channels;
        if (across) {
          group.step = group.chosen_step = kLanes;
          channel += (kWays - 1) * kLanes;
        }
        if (together || across) {
          ScanGroup<kForm, kWays>(selector, lines, group);
        } else {
          ScanGroup<kForm, 1>(selector, lines, group);
        }
      }
      w += done;
      chosen += done * channels;
    }
  }

  template <Form kForm>
  static HWY_NOINLINE void ScanAll(const Selector& selector, const Lines& given,
                                   int32_t* chosen, RowBests* bests) {
    Lines lines = given;
    const int64_t line_choices = lines.windows.size() * selector.channels;
    for (int64_t line = 0; line < given.count;) {
      // Three lines left are cheaper as four that overlap the ones before.
      const bool several = given.count >= kWays && line + 1 < given.count;
      if (several) line = std::min(line, given.count - kWays);
      lines.origin = given.origin + line * given.step;
      lines.position = given.position + line * given.step;
      ScanLines<kForm>(selector, lines, several ? kWays : 1,
                       chosen + line * line_choices, bests);
      line += several ? kWays : 1;
    }
  }

  // Where lines share most of their rows, each row is scanned once, and a
  // window takes the first best of its rows. False if that does not apply.
  template <Form kForm>
  static HWY_NOINLINE bool ScanByRows(const Selector& selector,
                                      const Lines& lines, int32_t* chosen) {
    const int64_t height = lines.rows.size();
    const int64_t pitch = lines.rows[1];
    const int64_t stride = lines.step / pitch;
    const int64_t row_count = (lines.count - 1) * stride + height;
    const int64_t line_choices = lines.windows.size() * selector.channels;
    if (lines.rows.back() != (height - 1) * pitch || lines.step % pitch != 0 ||
        height <= 2 * stride || row_count * line_choices > kMaxRowChoices) {
      return false;
    }
    Lines rows = lines;
    rows.count = row_count;
    rows.step = pitch;
    rows.rows = lines.rows.first(1);
    RowBests bests;
    ScanAll<kForm>(selector, rows, bests.chosen, &bests);
    if (!bests.complete) return false;
    // With stride 1 the lines lie as their rows do, so vectors run on from one
    // to the next.
    const int64_t run = stride == 1 ? lines.count * line_choices : line_choices;
    std::fill_n(bests.values + row_count * line_choices, kLanes, W());
    std::fill_n(bests.chosen + row_count * line_choices, kLanes, 0);
    for (int64_t first = 0; first < lines.count * line_choices; first += run) {
      for (int64_t i = 0; i < run; i += kLanes) {
        int64_t at = first * stride + i;
        V best = hn::LoadU(D(), bests.values + at);
        VI position = LoadOffsets(bests.chosen + at);
        for (int64_t row = 1; row < height; ++row) {
          at += line_choices;
          const V candidate = hn::LoadU(D(), bests.values + at);
          position =
              hn::IfThenElse(hn::RebindMask(DI(), Beats(candidate, best)),
                             LoadOffsets(bests.chosen + at), position);
          best = Better(best, candidate);
        }
        StoreOffsets(position, std::min(kLanes, run - i), chosen + first + i);
      }
    }
    return true;
  }

  template <Form kForm>
  static void Choose(const Selector& selector, const Lines& lines,
                     int32_t* chosen) {
    if (kHasQuickScan && !KeepsLast(selector.select) && lines.count >= kWays &&
        lines.rows.size() >= 3 && selector.inner.window >= 3 &&
        ScanByRows<kForm>(selector, lines, chosen)) {
      return;
    }
    ScanAll<kForm>(selector, lines, chosen, nullptr);
  }
};

}  // namespace

void BindKernel(ElementType type, Selector& selector) {
  const bool least_wins =
      selector.select == Select::kLe || selector.select == Select::kLt;
  VisitElementType(type, [&]<typename T>(T) {
    least_wins ? Scan<T, true>::Bind(selector) : Scan<T, false>::Bind(selector);
  });
}

}  // namespace meshplan::scatter::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace meshplan::scatter {

HWY_EXPORT(BindKernel);

Selector::Selector(ElementType type, Select select, const WindowDim& inner,
                   int64_t channels)
    : select(select), inner(inner), channels(channels) {
  HWY_DYNAMIC_DISPATCH(BindKernel)(type, *this);
}

}  // namespace meshplan::scatter
#endif
