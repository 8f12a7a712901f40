#include <span>
#include <string_view>

#include "core/training/optimizer.h"

namespace meshplan::training {
namespace {

std::span<const std::string_view> Moments(bool /*hidden*/) {
  static constexpr std::string_view kMoments[] = {"exp_avg", "exp_avg_sq"};
  return kMoments;
}

}  // namespace

const Optimizer kAdam = {"Adam", Moments};
// bitsandbytes keeps a float32 scale for each 256 elements.
const Optimizer kAdam8Bit = {"8-bit Adam", Moments, 1 + 4.0 / 256};

}  // namespace meshplan::training
