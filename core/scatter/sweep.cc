#include "core/scatter/sweep.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "core/base/arithmetic.h"
#include "core/base/budget.h"
#include "core/base/status_macros.h"
#include "core/scatter/accumulator.h"
#include "core/scatter/element.h"
#include "core/scatter/geometry.h"
#include "core/scatter/problem.h"
#include "core/scatter/select_kernel.h"

namespace meshplan::scatter {
namespace {

// Choices made before they are scattered, so that they stay in the L1 cache.
constexpr int64_t kBatchChoices = 512;
// The most operand elements that one batch moves on by.
constexpr int64_t kBatchElements = 2048;
constexpr int64_t kMaxLineStride = 8;
// Taps between two reports of progress.
constexpr int64_t kReportTaps = 1 << 18;

// The operand is fetched at least this far ahead, and at most that far.
constexpr int64_t kLeastAheadBytes = 8 << 10;
constexpr int64_t kMostAheadBytes = 256 << 10;

// How a sweep cuts its work.
struct Sizes {
  explicit Sizes(const Geometry& geometry) {
    const std::vector<WindowDim>& dims = geometry.dims;
    const WindowDim& inner = dims.back();
    for (size_t i = 0; i + 1 < dims.size(); ++i) {
      window_rows *= std::min(dims[i].window, dims[i].size);
    }
    const int64_t taps = window_rows * std::min(inner.window, inner.size);
    const int64_t most_choices =
        std::min(kBatchChoices, 16 * kReportTaps / taps);
    // The kernel wants four of whatever it has few of.
    const int64_t least_windows =
        geometry.channels < 64
            ? std::min<int64_t>(4, kBatchElements / inner.stride)
            : 1;
    segment_windows =
        std::max({std::min(most_choices, kBatchElements / inner.stride) /
                      geometry.channels,
                  least_windows, int64_t{1}});
    if (dims.size() > 1 && inner.count <= segment_windows &&
        dims.end()[-2].stride <= kMaxLineStride) {
      segment_lines = std::clamp<int64_t>(
          segment_windows / std::max<int64_t>(inner.count, 1) / 4 * 4,
          most_choices == kBatchChoices ? 4 : 1, 64);
    }
    const int64_t outer_windows = dims.size() == 1   ? segment_windows
                                  : dims.size() == 2 ? segment_lines
                                                     : 1;
    const auto elements = [&](int64_t rows) {
      return std::min(rows, dims[0].size) * geometry.row_size;
    };
    live_elements = elements(
        SaturatingAdd(dims[0].window, (outer_windows - 1) * dims[0].stride));
    advance_elements = elements(SaturatingMul(outer_windows, dims[0].stride));
    // Sliding copies what is live, so leave room for it to be rare.
    const int64_t room =
        std::max(live_elements,
                 std::min<int64_t>(SaturatingMul(live_elements, 4), 1 << 16)) +
        2 * kBatchElements;
    sums = std::min(SaturatingAdd(live_elements, room),
                    geometry.row_count * geometry.row_size);
    choices =
        kBatchChoices + segment_lines * segment_windows * geometry.channels;
  }

  int64_t window_rows = 1;
  // A segment is chosen at once: part of a line, or some whole lines.
  int64_t segment_windows;
  int64_t segment_lines = 1;
  int64_t live_elements;     // Unfinished at one time.
  int64_t advance_elements;  // Finished at one time.
  int64_t sums;
  int64_t choices;
};

template <typename T>
class TypedSweep final : public Sweep {
 public:
  TypedSweep(const ScatterProblem& problem, const Geometry& geometry,
             const Sizes& sizes)
      : geometry_(geometry),
        inner_(geometry.dims.back()),
        sizes_(sizes),
        selector_(problem.element_type(), problem.select(), inner_,
                  geometry.channels),
        accumulator_(problem, sizes.sums),
        choices_(sizes.choices),
        levels_(geometry.dims.size()) {
    int64_t stride = geometry.channels;
    int64_t source_stride = geometry.channels;
    for (size_t i = levels_.size(); i-- > 0;) {
      const WindowDim& dim = geometry.dims[i];
      levels_[i] = {
          .stride = stride,
          .source_stride = source_stride,
          .windows = dim.Touching({0, dim.size}),
          .whole_end = (dim.size + dim.low - dim.window) / dim.stride + 1};
      stride *= dim.size;
      source_stride *= dim.count;
    }
  }

  bool Run(View operand, View source, Range rows, void* result,
           bool bypass_cache, const Progress& progress) override {
    operand_ = operand;
    source_ = source;
    progress_ = &progress;
    operand_ahead_ = {};
    const WindowDim& outer = geometry_.dims[0];
    const int64_t row_size = geometry_.row_size;
    accumulator_.Start(geometry_.InputsOf(rows).operand.begin,
                       {rows.begin * row_size, rows.end * row_size},
                       static_cast<T*>(result), bypass_cache);
    const Range all_windows = outer.Touching({0, outer.size});
    // If all windows of one dim are padding, so are all windows, however many.
    const bool any =
        std::ranges::none_of(geometry_.dims, [](const WindowDim& dim) {
          return dim.Touching({0, dim.size}).empty();
        });
    for (int64_t item = rows.begin / outer.size;
         any && item * outer.size < rows.end; ++item) {
      const Range indices = geometry_.RowsIn(item, rows);
      levels_[0].windows =
          indices.size() == outer.size ? all_windows : outer.Touching(indices);
      if (!Descend(0, item * outer.size * row_size,
                   item * outer.count * geometry_.source_row_size)) {
        return false;
      }
    }
    ScatterChoices();
    accumulator_.Finish();
    return true;
  }

 private:
  struct Level {
    int64_t stride = 0;
    int64_t source_stride = 0;
    Range windows;
    int64_t whole_end =
        0;             // From here on, windows reach into the high padding.
    int64_t taps = 0;  // Of the current window.
  };

  // Visits the lines below `level`, at the given flat offsets.
  bool Descend(size_t level, int64_t origin, int64_t source) {
    if (level + 1 == levels_.size()) return ChooseLines(origin, source, 1, 0);
    Level& here = levels_[level];
    const WindowDim& dim = geometry_.dims[level];
    const bool last = level + 2 == levels_.size();
    for (int64_t w = here.windows.begin, count = 1; w < here.windows.end;
         w += count) {
      const Range taps = dim.Taps(w);
      if (taps.size() != here.taps) rows_.clear();
      here.taps = taps.size();
      const int64_t below = origin + taps.begin * here.stride;
      const int64_t source_below = source + w * here.source_stride;
      if (level == 0) floor_ = below;
      count = 1;
      if (last && taps.size() == dim.window &&
          levels_.back().windows.size() == inner_.count) {
        count = std::min(
            {sizes_.segment_lines, here.windows.end - w, here.whole_end - w});
      }
      if (!(last ? ChooseLines(below, source_below, count,
                               count > 1 ? dim.stride * here.stride : 0)
                 : Descend(level + 1, below, source_below))) {
        return false;
      }
    }
    return true;
  }

  void ListRows(size_t level, int64_t offset) {
    if (level + 1 == levels_.size()) return rows_.push_back(offset);
    for (int64_t tap = 0; tap < levels_[level].taps; ++tap) {
      ListRows(level + 1, offset + tap * levels_[level].stride);
    }
  }

  bool ChooseLines(int64_t origin, int64_t source, int64_t count,
                   int64_t step) {
    if (rows_.empty()) ListRows(0, 0);
    const int64_t channels = geometry_.channels;
    const Range all = levels_.back().windows;
    for (int64_t w = all.begin; w < all.end; w += sizes_.segment_windows) {
      const Range windows = {w, std::min(w + sizes_.segment_windows, all.end)};
      if (levels_.size() == 1) {
        floor_ = origin + inner_.Taps(w).begin * channels;
      }
      const int64_t end = origin + (count - 1) * step + rows_.back() +
                          inner_.Taps(windows.end - 1).end * channels;
      const int64_t first = source + w * channels;
      if (pending_.size() >= kBatchChoices || pending_.end != first ||
          !accumulator_.Holds(end)) {
        operand_ahead_.Cover(Address(operand_, end), ahead_bytes_,
                             Address(operand_, operand_.elements.end));
        ScatterChoices();
        pending_ = {first, first};
        accumulator_.Advance(floor_, end, operand_ahead_);
      }
      accumulator_.Reach(end);
      selector_.Choose(
          {operand_.data, operand_.elements.size(),
           origin - operand_.elements.begin, origin - accumulator_.base(),
           count, step, rows_, windows},
          choices_.data() + pending_.size());
      const int64_t chosen = count * windows.size() * channels;
      pending_.end += chosen;
      unreported_ +=
          chosen * std::ssize(rows_) * std::min(inner_.window, inner_.size);
      if (unreported_ >= kReportTaps &&
          !(*progress_)(std::exchange(unreported_, 0) / kTapsPerStep)) {
        return false;
      }
    }
    return true;
  }

  static const T* Address(const View& view, int64_t element) {
    return static_cast<const T*>(view.data) + (element - view.elements.begin);
  }

  void ScatterChoices() {
    if (pending_.empty()) return;
    accumulator_.Add(choices_.data(), Address(source_, pending_.begin),
                     pending_.size(), operand_ahead_);
    pending_ = {};
  }

  const Geometry& geometry_;
  const WindowDim inner_;
  const Sizes sizes_;
  const Selector selector_;
  Accumulator<T> accumulator_;
  std::vector<int32_t> choices_;
  std::vector<Level> levels_;
  std::vector<int32_t> rows_;  // Empty when the window's extent has changed.
  Range pending_;              // The source elements of `choices_`.
  int64_t floor_ = 0;          // No later window reaches below this element.
  int64_t unreported_ = 0;
  const int64_t ahead_bytes_ = std::min<int64_t>(
      kLeastAheadBytes + sizes_.advance_elements * sizeof(T), kMostAheadBytes);
  Prefetcher operand_ahead_;
  View operand_ = {};
  View source_ = {};
  const Progress* progress_ = nullptr;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Sweep>> Sweep::Create(
    const ScatterProblem& problem, const Geometry& geometry, Budget& budget) {
  const Sizes sizes(geometry);
  // Positions are 32-bit, and one vector's lanes may lie a little past the
  // last.
  if (sizes.sums > std::numeric_limits<int32_t>::max() - (1 << 20)) {
    return absl::ResourceExhaustedError(absl::StrCat(
        "window_shape: one row of windows spans ", sizes.live_elements,
        " elements, and at most 2^30 are supported"));
  }
  return VisitElementType(
      problem.element_type(),
      [&]<typename T>(T) -> absl::StatusOr<std::unique_ptr<Sweep>> {
        MP_RETURN_IF_ERROR(budget.Reserve(sizes.sums, sizeof(Wide<T>)));
        MP_RETURN_IF_ERROR(budget.Reserve(sizes.choices + 2 * sizes.window_rows,
                                          sizeof(int32_t)));
        return std::make_unique<TypedSweep<T>>(problem, geometry, sizes);
      });
}

}  // namespace meshplan::scatter
