#ifndef MESHPLAN_SERVER_ADMISSION_WORK_QUEUE_H_
#define MESHPLAN_SERVER_ADMISSION_WORK_QUEUE_H_

#include <condition_variable>
#include <deque>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

namespace meshplan {

// Runs tasks in lanes, numbered from the lightest. A lane has a fixed number of
// places, each with a thread, and a bounded line before them. A task may take a
// free place of a heavier lane, but never one of a lighter lane.
class WorkQueue {
 public:
  class Task {
   public:
    virtual void Run() = 0;
    // Follows Run, once the task no longer counts against the queue. So whoever
    // is told here that it has ended finds its place free.
    virtual void Complete() = 0;

   protected:
    ~Task() = default;

   private:
    friend WorkQueue;
    int place_ = 0;  // The lane whose place it has, while it has one.
  };

  struct Occupancy {
    int running = 0;
    int waiting = 0;
  };

  // `places` has a number for each lane, and `max_waiting` holds for each.
  WorkQueue(const std::vector<int>& places, int max_waiting);
  // Runs what still waits.
  ~WorkQueue();

  // False if the line is full. The task must live until it is complete.
  bool TrySubmit(Task* task, int lane);
  // Moves a running task to `lane` or beyond. False if no place is free there.
  bool TryAdvance(Task* task, int lane);
  // True if the task was still waiting; it then never runs.
  bool Withdraw(Task* task);

  Occupancy occupancy(int lane) const;

 private:
  struct Line {
    int places = 0;
    int running = 0;
    std::deque<Task*> waiting = {};
    bool newest_is_next = false;
  };

  void Serve();
  // These need the mutex.
  std::optional<int> FreePlaceFrom(int lane) const;
  void Start(Task* task, int place);
  void Vacate(int place);

  const int max_waiting_;
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<Line> lanes_;
  std::deque<Task*> placed_;  // Those that no thread has picked up yet.
  bool closing_ = false;
  std::vector<std::jthread> threads_;
};

}  // namespace meshplan

#endif  // MESHPLAN_SERVER_ADMISSION_WORK_QUEUE_H_
