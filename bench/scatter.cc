// Times the kernel beside a copy of the operand, for scatter.py.
// Arguments: FOLDER WINDOW STRIDES PADDING THREADS best|avx2

#include "core/scatter/scatter.h"

#include <cstdint>
#include <cstring>
#include <iostream>
#include <string>
#include <thread>
#include <vector>

#include "absl/log/check.h"
#include "bench/timing.h"
#include "core/base/budget.h"
#include "core/scatter/problem.h"
#include "formats/files.h"
#include "formats/lists.h"
#include "formats/npy.h"
#include "hwy/aligned_allocator.h"
#include "hwy/targets.h"

namespace meshplan {
namespace {

struct Array {
  explicit Array(const std::string& path) {
    const MappedFile file = MappedFile::Open(path).value();
    const NpyArray array = ParseNpy(file.bytes(), "bfloat16").value();
    type = {array.type.shape(), std::string(array.type.dtype().name())};
    // Aligned like the peers' tensors.
    storage = hwy::AllocateAligned<char>(array.data.size());
    bytes = {storage.get(), array.data.copy(storage.get(), array.data.size())};
  }

  TensorDescription type;
  hwy::AlignedFreeUniquePtr<char[]> storage;
  std::string_view bytes;
};

void Run(const std::vector<std::string>& arguments) {
  const Array operand(arguments[1] + "/operand.npy");
  const Array source(arguments[1] + "/source.npy");
  scatter::ScatterDescription description = {
      operand.type,
      source.type,
      ParseIntegers(arguments[2]).value(),
      ParseIntegers(arguments[3]).value(),
      {},
      scatter::Select::kMaxOrNan};
  const std::vector<int64_t> padding = ParseIntegers(arguments[4]).value();
  for (int64_t pad : padding) description.padding.push_back({pad, pad});
  const int threads = std::stoi(arguments[5]);
  if (arguments[6] == "avx2") hwy::DisableTargets(HWY_AVX3);
  const scatter::ScatterProblem problem =
      scatter::ScatterProblem::Create(description).value();
  const size_t size = operand.bytes.size();
  const auto result = hwy::AllocateAligned<char>(size);
  const auto copy = [&] {
    const auto part = [&](int i) {
      std::memcpy(&result[size * i / threads],
                  &operand.bytes[size * i / threads],
                  size * (i + 1) / threads - size * i / threads);
    };
    std::vector<std::jthread> helpers;
    for (int i = 1; i < threads; ++i) helpers.emplace_back(part, i);
    part(0);
  };
  const auto [copy_ms, kernel_ms] = Race(31, copy, [&] {
    Budget budget;
    CHECK_OK(scatter::SelectAndScatter(problem, operand.bytes, source.bytes,
                                       {result.get(), size}, threads, budget));
  });
  const auto file = AtomicFile::Create(arguments[1] + "/result.bin").value();
  CHECK_OK(file->Write(0, {result.get(), size}));
  CHECK_OK(file->Commit());
  std::cout << kernel_ms << ' ' << copy_ms << '\n';
}

}  // namespace

}  // namespace meshplan

int main(int argc, char** argv) {
  CHECK_EQ(argc, 7);
  meshplan::Run({argv, argv + argc});
}
