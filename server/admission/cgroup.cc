#include "server/admission/cgroup.h"

#include <cstdint>
#include <filesystem>
#include <fstream>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/str_split.h"
#include "core/base/arithmetic.h"

namespace meshplan {
namespace {

namespace fs = std::filesystem;

// v1 writes "no limit" as a number near the largest.
constexpr int64_t kUnlimited = int64_t{1} << 60;

// The numbers at the start of a file; "max" is none.
std::vector<int64_t> NumbersIn(const fs::path& file) {
  std::ifstream stream(file);
  std::vector<int64_t> numbers;
  for (int64_t number; stream >> number && number > 0 && number < kUnlimited;) {
    numbers.push_back(number);
  }
  return numbers;
}

template <typename T>
void Tighten(std::optional<T>& limit, int64_t value) {
  limit = std::min<int64_t>(limit.value_or(value), value);
}

void ReadFolder(const fs::path& folder, CgroupLimits& limits) {
  for (const char* file : {"memory.max", "memory.limit_in_bytes"}) {
    for (int64_t bytes : NumbersIn(folder / file)) {
      Tighten(limits.memory_bytes, bytes);
    }
  }
  std::vector<int64_t> quota_and_period;
  for (const char* file :
       {"cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"}) {
    for (int64_t number : NumbersIn(folder / file)) {
      quota_and_period.push_back(number);
    }
  }
  if (quota_and_period.size() == 2) {
    Tighten(limits.cpus, CeilDiv(quota_and_period[0], quota_and_period[1]));
  }
}

}  // namespace

CgroupLimits ReadCgroupLimits(const fs::path& root) {
  CgroupLimits limits;
  std::ifstream memberships(root / "proc/self/cgroup");
  for (std::string line; std::getline(memberships, line);) {
    // "4:cpu,cpuacct:/kubepods/pod1", or "0::/kubepods/pod1" in v2.
    const std::vector<std::string> parts =
        absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (parts.size() != 3) continue;
    fs::path folder = root / "sys/fs/cgroup" / parts[1];
    ReadFolder(folder, limits);
    for (const fs::path& child : fs::path(parts[2]).relative_path()) {
      ReadFolder(folder /= child, limits);
    }
  }
  return limits;
}

}  // namespace meshplan
