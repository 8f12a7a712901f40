#ifndef MESHPLAN_CORE_SEARCH_LEADERBOARD_H_
#define MESHPLAN_CORE_SEARCH_LEADERBOARD_H_

#include <cstdint>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "core/cost/memory.h"
#include "core/training/job.h"

namespace meshplan::search {

// One reason why candidates lost.
struct Rejection {
  std::string code;
  int64_t count;  // How often it ended a branch of the search.
  training::Job example;
  std::string message;  // About the example.
};

struct Ranking {
  // Safe fits before marginal ones, then by sequences a second. No two have the
  // same degrees.
  std::vector<training::Job> jobs;
  std::vector<Rejection> rejections;
};

struct Candidate {
  training::Job job;
  cost::Fit fit;
  double seconds_per_sequence;

  bool operator<(const Candidate& other) const {
    return std::tie(fit, seconds_per_sequence) <
           std::tie(other.fit, other.seconds_per_sequence);
  }
  // Nothing that takes so long can rank before this.
  bool Beats(double other_seconds_per_sequence) const {
    return fit == cost::Fit::kYes &&
           seconds_per_sequence <= other_seconds_per_sequence;
  }
};

// The best candidates so far, and why the others lost.
class Leaderboard {
 public:
  explicit Leaderboard(int64_t size) : size_(size) {}

  void Enter(const Candidate& candidate);
  // Whether nothing that takes so long can enter.
  bool IsTooSlow(double seconds_per_sequence) const {
    return seconds_per_sequence >= bar_ ||
           (std::ssize(best_) > size_ &&
            best_.back().Beats(seconds_per_sequence));
  }

  // From now on only safe fits below `bar` enter, and each lowers it.
  void SetBar(double bar) {
    bar_ = bar;
    only_safe_ = true;
  }
  bool only_safe() const { return only_safe_; }
  // Empties it.
  std::optional<Candidate> TakeBest();

  void CountOutranked() { ++outranked_; }
  // The first job of each code is its example.
  void Reject(const std::string& code, const training::Job& job,
              std::string_view message);
  // The nearest miss is the example.
  void RejectTooLarge(const training::Job& job,
                      const cost::MemoryVerdict& memory);

  Ranking Finish() &&;

 private:
  const int64_t size_;
  // With one more than was asked for, as the example of those outranked.
  std::vector<Candidate> best_;
  std::map<std::string, Rejection> rejections_;
  double bar_ = std::numeric_limits<double>::infinity();
  bool only_safe_ = false;
  int64_t outranked_ = 0;
  double min_needed_bytes_ = 0;
};

}  // namespace meshplan::search

#endif  // MESHPLAN_CORE_SEARCH_LEADERBOARD_H_
