#ifndef MESHPLAN_CORE_TRAINING_PARALLELISM_H_
#define MESHPLAN_CORE_TRAINING_PARALLELISM_H_

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "core/base/enum_set.h"

namespace meshplan::training {

enum class Recompute { kNone, kSelective, kFull };

// The parts of a layer that selective recomputation can drop.
enum class Module {
  kCoreAttention,
  kMlaUpProjection,
  kLayernorm,
  kMoeActivation,
  kMlp,
  kMoe
};
// As Megatron-LM names them.
inline constexpr std::string_view kModuleNames[] = {
    "core_attn", "mla_up_proj", "layernorm", "moe_act", "mlp", "moe"};
absl::StatusOr<EnumSet<Module>> ParseModules(
    std::span<const std::string> names);
std::vector<std::string_view> NamesOf(EnumSet<Module> modules);

enum class Degree { kPp, kDp, kCp, kTp };
std::string_view NameOf(Degree degree);

// Major to minor.
using AxisOrder = std::array<Degree, 4>;
inline constexpr AxisOrder kUsualOrder = {Degree::kPp, Degree::kDp, Degree::kCp,
                                          Degree::kTp};
inline constexpr AxisOrder kDpFirstOrder = {Degree::kDp, Degree::kPp,
                                            Degree::kCp, Degree::kTp};

// No names mean the usual order.
absl::StatusOr<AxisOrder> ParseAxisOrder(std::span<const std::string> names);

// How a job is spread over its devices. It changes the job's speed and memory,
// and never what is trained.
struct Parallelism {
  int64_t dp = 1;
  int64_t tp = 1;
  int64_t pp = 1;
  int64_t cp = 1;
  int64_t ep = 1;
  int64_t etp = 1;
  int64_t dp_replicate = 1;  // The factor of dp over which no state is sharded.
  int64_t zero_stage = 0;
  int64_t micro_batch_size = 1;
  int64_t virtual_stages = 1;
  bool sequence_parallel = false;
  Recompute recompute = Recompute::kNone;
  int64_t recompute_layers = 0;  // Of a stage, under kFull. 0: all.
  EnumSet<Module> recompute_modules =
      {};  // Under kSelective. None: the default.
  AxisOrder order = kUsualOrder;

  bool operator==(const Parallelism&) const = default;
};

// The choices of a Parallelism that a caller has made. The others are open.
struct Pins {
  std::optional<int64_t> dp = {};
  std::optional<int64_t> tp = {};
  std::optional<int64_t> pp = {};
  std::optional<int64_t> cp = {};
  std::optional<int64_t> ep = {};
  std::optional<int64_t> etp = {};
  std::optional<int64_t> dp_replicate = {};
  std::optional<int64_t> zero_stage = {};
  std::optional<int64_t> micro_batch_size = {};
  std::optional<int64_t> virtual_stages = {};
  std::optional<bool> sequence_parallel = {};
  std::optional<Recompute> recompute = {};
  // They go with `recompute`, and are pinned with it.
  int64_t recompute_layers = 0;
  EnumSet<Module> recompute_modules = {};

  // `p`, with the pinned choices in place of its own.
  Parallelism Over(const Parallelism& p) const;

  bool operator==(const Pins&) const = default;
};

}  // namespace meshplan::training

#endif  // MESHPLAN_CORE_TRAINING_PARALLELISM_H_
