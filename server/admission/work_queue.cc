#include "server/admission/work_queue.h"

#include <algorithm>
#include <iterator>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

namespace meshplan {

WorkQueue::WorkQueue(const std::vector<int>& places, int max_waiting)
    : max_waiting_(max_waiting) {
  for (const int count : places) lanes_.push_back({.places = count});
  for (const int count : places) {
    for (int i = 0; i < count; ++i) threads_.emplace_back([this] { Serve(); });
  }
}

WorkQueue::~WorkQueue() {
  {
    const std::lock_guard lock(mutex_);
    closing_ = true;
  }
  changed_.notify_all();
}

bool WorkQueue::TrySubmit(Task* task, int lane) {
  {
    const std::lock_guard lock(mutex_);
    const std::optional<int> place = FreePlaceFrom(lane);
    if (!place) {
      if (std::ssize(lanes_[lane].waiting) >= max_waiting_) return false;
      lanes_[lane].waiting.push_back(task);
      return true;
    }
    Start(task, *place);
  }
  changed_.notify_one();
  return true;
}

bool WorkQueue::TryAdvance(Task* task, int lane) {
  const std::lock_guard lock(mutex_);
  if (task->place_ >= lane) return true;
  const std::optional<int> place = FreePlaceFrom(lane);
  if (!place) return false;
  // No task waits for the old place: it would have taken the new one.
  --lanes_[std::exchange(task->place_, *place)].running;
  ++lanes_[*place].running;
  return true;
}

bool WorkQueue::Withdraw(Task* task) {
  const std::lock_guard lock(mutex_);
  return std::ranges::any_of(
      lanes_, [&](Line& line) { return std::erase(line.waiting, task) > 0; });
}

WorkQueue::Occupancy WorkQueue::occupancy(int lane) const {
  const std::lock_guard lock(mutex_);
  return {lanes_[lane].running, static_cast<int>(lanes_[lane].waiting.size())};
}

std::optional<int> WorkQueue::FreePlaceFrom(int lane) const {
  for (; lane < std::ssize(lanes_); ++lane) {
    if (lanes_[lane].running < lanes_[lane].places) return lane;
  }
  return std::nullopt;
}

void WorkQueue::Start(Task* task, int place) {
  ++lanes_[place].running;
  task->place_ = place;
  placed_.push_back(task);
}

void WorkQueue::Vacate(int place) {
  --lanes_[place].running;
  for (int lane = place; lane >= 0; --lane) {
    Line& line = lanes_[lane];
    if (line.waiting.empty()) continue;
    // A lighter lane's line may be full of tasks that will outgrow it. Served
    // from both ends in turn, a newcomer passes them, and they still move.
    const auto next = line.newest_is_next ? std::prev(line.waiting.end())
                                          : line.waiting.begin();
    line.newest_is_next = !line.newest_is_next && &line != &lanes_.back();
    Start(*next, place);
    line.waiting.erase(next);
    return;
  }
}

void WorkQueue::Serve() {
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [this] { return closing_ || !placed_.empty(); });
    if (placed_.empty()) return;
    Task* task = placed_.front();
    placed_.pop_front();
    lock.unlock();
    task->Run();
    lock.lock();
    // This thread comes back for whichever task gets the place.
    Vacate(task->place_);
    lock.unlock();
    task->Complete();
    lock.lock();
  }
}

}  // namespace meshplan
