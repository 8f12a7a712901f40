#include "core/hardware/calibration.h"

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/base/no_destructor.h"
#include "absl/crc/crc32c.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "core/base/json.h"
#include "core/base/status_macros.h"
#include "core/base/text.h"
#include "core/hardware/accelerator.h"
#include "data/calibration.h"
#include "nlohmann/json.hpp"

namespace meshplan::hardware {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(MeasuredRuns::Interval, min, max)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(MeasuredRuns, kind, count, ratio,
                                   accelerators, precisions, hidden_size,
                                   sequence_length, device_count)

namespace {

// With it no time or size overflows.
constexpr double kMinConstant = 1e-9;

bool IsValid(const MeasuredRuns& runs) {
  const auto is_ordered = [](MeasuredRuns::Interval interval) {
    return 0 < interval.min && interval.min <= interval.max;
  };
  return is_ordered(runs.hidden_size) && is_ordered(runs.sequence_length) &&
         is_ordered(runs.device_count) && 1e-3 <= runs.ratio.min &&
         runs.ratio.min <= 1 && 1 <= runs.ratio.max && runs.ratio.max <= 1e3;
}

}  // namespace

std::vector<Calibration::Constant> Calibration::Constants() {
  constexpr double kTimed = 0.1;
  constexpr double kReasoned = 0.28;
  constexpr double kGuessed = 0.56;
  std::vector<Constant> all = {
      {"slowdown", &slowdown, 100, kTimed},
      {"idle_outputs", &idle_outputs, 1e8, kGuessed},
      {"idle_gradient_outputs", &idle_gradient_outputs, 1e8, kGuessed},
      {"activation_exposure", &activation_exposure, 1, kReasoned},
      {"weight_exposure", &weight_exposure, 2, kReasoned},
      {"cast_bytes", &cast_bytes, 100, kGuessed},
      {"grouped_efficiency", &grouped_efficiency, 1, kReasoned},
      {"idle_queries", &idle_queries, 1e7, kGuessed},
      {"softmax_width", &softmax_width, 1e4, kGuessed},
      {"score_passes", &score_passes, 100, kReasoned},
      {"kernel_seconds", &kernel_seconds, 1e-3, kReasoned},
      {"graph_share", &graph_share, 1, kGuessed},
      {"dispatch_seconds", &dispatch_seconds, 1, kGuessed},
      {"dispatch_wait_seconds", &dispatch_wait_seconds, 1, kGuessed},
      {"micro_batch_launches", &micro_batch_launches, 1e4, kGuessed},
      {"host_jitter", &host_jitter, 1, kGuessed},
      {"stall_seconds", &stall_seconds, 1, kGuessed},
      {"network_efficiency", &network_efficiency, 1, kTimed},
      {"exchange_efficiency", &exchange_efficiency, 1, kReasoned},
      {"fused_exchange_efficiency", &fused_exchange_efficiency, 2, kReasoned},
      {"backward_tp_exposure", &backward_tp_exposure, 1, kReasoned},
      {"tp_exposure", &tp_exposure, 1, kReasoned},
      {"cp_exposure", &cp_exposure, 1, kGuessed},
      {"ep_exposure", &ep_exposure, 1, kGuessed},
      {"send_exposure", &send_exposure, 4, kGuessed},
      {"reduce_overlap", &reduce_overlap, 1, kGuessed},
      {"scatter_overlap", &scatter_overlap, 1, kGuessed},
      {"straggling", &straggling, 1, kGuessed},
      {"full_memory_slowdown", &full_memory_slowdown, 10, kGuessed},
      {"cached_logits", &cached_logits, 10, kGuessed},
      {"cached_inputs", &cached_inputs, 1e4, kGuessed},
      {"cached_bytes", &cached_bytes, 1e11, kGuessed}};
  for (size_t i = 0; i < chips.size(); ++i) {
    const auto add = [&](const char* name, double& value) {
      all.push_back(
          {absl::StrCat(kChipNames[i], ".", name), &value, 1, kTimed});
    };
    add("bf16_products", chips[i].bf16_products);
    add("fp8_products", chips[i].fp8_products);
    add("fp4_products", chips[i].fp4_products);
    add("attention", chips[i].attention);
    add("pytorch_attention", chips[i].pytorch_attention);
    add("nvlink", chips[i].nvlink);
  }
  for (size_t i = 0; i < libraries.size(); ++i) {
    const auto add = [&](const char* name, double& value, double max,
                         double doubt) {
      all.push_back({absl::StrCat(kKernelLibraryNames[i], ".", name), &value,
                     max, doubt});
    };
    LibraryCosts& costs = libraries[i];
    // Without these bounds, a fit to runs with one micro-batch passes off other
    // costs of a step as launches, and charges them to every micro-batch.
    add("launch_seconds", costs.launch_seconds, 6e-5, kGuessed);
    add("launch_exposure", costs.launch_exposure, 0.25, kGuessed);
    add("layer_seconds", costs.layer_seconds, 1, kGuessed);
    add("collective_seconds", costs.collective_seconds, 1, kGuessed);
    add("hop_seconds", costs.hop_seconds, 1, kGuessed);
    add("elementwise_passes", costs.elementwise_passes, 100, kReasoned);
    add("optimizer_traffic_bytes", costs.optimizer_traffic_bytes, 1e4,
        kReasoned);
    add("shard_exposure", costs.shard_exposure, 1, kGuessed);
    add("cached_share", costs.cached_share, 10, kGuessed);
  }
  return all;
}

const Calibration& Calibration::BuiltIn() {
  static const absl::NoDestructor<Calibration> built_in(
      Parse(data::kCalibrationFiles[0]).value());
  return *built_in;
}

absl::StatusOr<Calibration> Calibration::Parse(std::string_view json) {
  MP_ASSIGN_OR_RETURN(const nlohmann::json file, ParseJson(json));
  if (!file.contains("format_version") ||
      file["format_version"] != kFormatVersion) {
    return InvalidArgument("is no calibration of format_version ",
                           kFormatVersion, ", which this release reads");
  }
  Calibration calibration;
  try {
    const nlohmann::json& values = file.at("constants");
    const std::vector<Constant> constants = calibration.Constants();
    for (const Constant& constant : constants) {
      *constant.value = values.at(constant.name);
      if (!(*constant.value >= kMinConstant &&
            *constant.value <= constant.max)) {
        return InvalidArgument("constants.", constant.name, ": ",
                               *constant.value, " is not from ", kMinConstant,
                               " to ", constant.max);
      }
    }
    if (values.size() != constants.size()) {
      return InvalidArgument(
          "constants: has a name that this release does not know");
    }
    file.at("measured").get_to(calibration.measured);
  } catch (const nlohmann::json::exception& error) {
    return InvalidArgument("is no whole calibration: ", error.what());
  }
  for (const MeasuredRuns& runs : calibration.measured) {
    if (!IsValid(runs)) {
      return InvalidArgument("measured: an interval of ", Quote(runs.kind),
                             " is out of order");
    }
  }
  calibration.identity = absl::StrFormat(
      "%08x", static_cast<uint32_t>(absl::ComputeCrc32c(calibration.ToJson())));
  return calibration;
}

std::string Calibration::ToJson() const {
  Calibration copy = *this;
  nlohmann::json file = {{"format_version", kFormatVersion},
                         {"measured", measured}};
  for (const Constant& constant : copy.Constants()) {
    file["constants"][constant.name] = *constant.value;
  }
  return file.dump(2) + "\n";
}

}  // namespace meshplan::hardware
