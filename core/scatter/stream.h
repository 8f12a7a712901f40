#ifndef MESHPLAN_CORE_SCATTER_STREAM_H_
#define MESHPLAN_CORE_SCATTER_STREAM_H_

#include <algorithm>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "core/base/arithmetic.h"
#include "core/base/budget.h"
#include "core/scatter/geometry.h"
#include "core/scatter/problem.h"

namespace meshplan::scatter {

class Sweep;

// Select-and-scatter on tensors that arrive in pieces, cut anywhere. It holds
// only the rows that unfinished windows still need, as long as operand and
// source arrive at about the same pace.
//
//   stream->AddOperand(piece); stream->AddSource(piece);
//   while (int64_t bytes = stream->ReadyBytes()) stream->Produce(buffer of
//   bytes); stream->CheckComplete();
class ScatterStream {
 public:
  // The result comes in slabs of whole rows, of about `slab_bytes`. `budget`
  // must outlive the stream.
  static absl::StatusOr<std::unique_ptr<ScatterStream>> Create(
      const ScatterProblem& problem, int64_t slab_bytes, Budget& budget);
  ~ScatterStream();

  // `offset` counts bytes, and must be where the last piece ended.
  absl::Status AddOperand(int64_t offset, std::string_view piece) {
    return operand_.Add(offset, piece, budget_);
  }
  absl::Status AddSource(int64_t offset, std::string_view piece) {
    return source_.Add(offset, piece, budget_);
  }

  // The size of the next slab, or 0 if its inputs have not all arrived.
  int64_t ReadyBytes() const;
  int64_t max_slab_bytes() const {
    return slab_rows_ * geometry_.row_size * element_bytes_;
  }

  // `slab` has ReadyBytes() bytes, and is aligned to its elements.
  absl::Status Produce(std::span<char> slab);

  // INVALID_ARGUMENT if an input is short.
  absl::Status CheckComplete() const;

 private:
  // The bytes of one tensor that have arrived and are still needed.
  class Input {
   public:
    Input(const char* name, int64_t total) : name_(name), total_(total) {}

    absl::Status Add(int64_t offset, std::string_view piece, Budget& budget);
    void DropBefore(int64_t offset) { needed_ = offset; }
    absl::Status CheckComplete() const;

    const char* data() const { return buffer_.get(); }
    Range held() const { return held_; }

   private:
    const char* name_;
    int64_t total_;
    int64_t needed_ = 0;
    Range held_;
    int64_t capacity_ = 0;
    std::unique_ptr<char[]> buffer_;
  };

  ScatterStream(const ScatterProblem& problem, int64_t slab_bytes,
                Budget& budget);

  Range NextRows() const {
    return {next_row_, std::min(next_row_ + slab_rows_, geometry_.row_count)};
  }
  void DropUsedInputs();

  const Geometry geometry_;
  const int64_t element_bytes_;
  Budget& budget_;
  Input operand_;
  Input source_;
  int64_t slab_rows_ = 0;
  int64_t next_row_ = 0;
  std::unique_ptr<Sweep> sweep_;
};

}  // namespace meshplan::scatter

#endif  // MESHPLAN_CORE_SCATTER_STREAM_H_
