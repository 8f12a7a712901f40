#include "core/search/leaderboard.h"

#include <algorithm>
#include <functional>
#include <iterator>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "absl/strings/str_format.h"
#include "core/cost/memory.h"
#include "core/training/job.h"

namespace meshplan::search {

std::optional<Candidate> Leaderboard::TakeBest() {
  if (best_.empty()) return std::nullopt;
  return std::exchange(best_, {}).front();
}

void Leaderboard::Enter(const Candidate& candidate) {
  if (only_safe_) {
    if (candidate.fit != cost::Fit::kYes ||
        candidate.seconds_per_sequence >= bar_)
      return;
    bar_ = candidate.seconds_per_sequence;
  }
  best_.insert(std::upper_bound(best_.begin(), best_.end(), candidate),
               candidate);
  if (std::ssize(best_) > size_ + 1) {
    best_.pop_back();
    ++outranked_;
  }
}

void Leaderboard::Reject(const std::string& code, const training::Job& job,
                         std::string_view message) {
  auto found = rejections_.find(code);
  if (found == rejections_.end()) {
    found =
        rejections_.insert({code, {code, 0, job, std::string(message)}}).first;
  }
  ++found->second.count;
}

void Leaderboard::RejectTooLarge(const training::Job& job,
                                 const cost::MemoryVerdict& memory) {
  static const std::string kCode = "OUT_OF_MEMORY";
  const double needed_bytes = memory.allocated;
  Reject(kCode, job, "");
  Rejection& rejection = rejections_.at(kCode);
  if (rejection.count > 1 && needed_bytes >= min_needed_bytes_) return;
  min_needed_bytes_ = needed_bytes;
  rejection.example = job;
  rejection.message =
      "the nearest miss needs at least " + DescribeShortfall(job, memory);
}

Ranking Leaderboard::Finish() && {
  if (std::ssize(best_) > size_) {
    const Candidate& next = best_.back();
    Reject(
        "OUTRANKED", next.job,
        absl::StrFormat(
            "the next best takes %.3g s a step%s",
            next.seconds_per_sequence * next.job.training().global_batch_size,
            next.fit == cost::Fit::kYes ? "" : " and may not fit"));
    rejections_.at("OUTRANKED").count += outranked_;
    best_.pop_back();
  }
  Ranking ranking;
  for (const Candidate& candidate : best_)
    ranking.jobs.push_back(candidate.job);
  for (auto& [code, rejection] : rejections_) {
    ranking.rejections.push_back(std::move(rejection));
  }
  std::ranges::stable_sort(ranking.rejections, std::greater(),
                           &Rejection::count);
  return ranking;
}

}  // namespace meshplan::search
