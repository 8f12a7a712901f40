#ifndef MESHPLAN_SERVER_ADMISSION_MEMORY_POOL_H_
#define MESHPLAN_SERVER_ADMISSION_MEMORY_POOL_H_

#include <atomic>
#include <cstdint>

namespace meshplan {

// The bytes that all admitted calls may hold together.
class MemoryPool {
 public:
  explicit MemoryPool(int64_t capacity) : capacity_(capacity) {}

  int64_t capacity() const { return capacity_; }
  int64_t used() const { return used_.load(std::memory_order_relaxed); }

  // One call's share, given back when it is destroyed.
  class Lease {
   public:
    explicit Lease(MemoryPool& pool) : pool_(pool) {}
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;
    ~Lease() { ShrinkTo(0); }

    int64_t bytes() const { return bytes_; }

    // Fails if the pool would then hold more than `ceiling`.
    bool GrowTo(int64_t bytes, int64_t ceiling) {
      if (bytes <= bytes_) return true;
      int64_t used = pool_.used();
      do {
        if (bytes - bytes_ > ceiling - used) return false;
      } while (!pool_.used_.compare_exchange_weak(used, used + bytes - bytes_));
      bytes_ = bytes;
      return true;
    }

    void ShrinkTo(int64_t bytes) {
      if (bytes >= bytes_) return;
      pool_.used_ -= bytes_ - bytes;
      bytes_ = bytes;
    }

   private:
    MemoryPool& pool_;
    int64_t bytes_ = 0;
  };

 private:
  const int64_t capacity_;
  std::atomic<int64_t> used_ = 0;
};

}  // namespace meshplan

#endif  // MESHPLAN_SERVER_ADMISSION_MEMORY_POOL_H_
