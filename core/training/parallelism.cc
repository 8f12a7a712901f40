#include "core/training/parallelism.h"

#include <algorithm>
#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "core/base/enum_set.h"
#include "core/base/text.h"

namespace meshplan::training {

std::string_view NameOf(Degree degree) {
  constexpr std::string_view kNames[] = {"pp", "dp", "cp", "tp"};
  return kNames[static_cast<int>(degree)];
}

absl::StatusOr<AxisOrder> ParseAxisOrder(std::span<const std::string> names) {
  AxisOrder order = kUsualOrder;
  if (names.empty()) return order;
  for (const Degree degree : kUsualOrder) {
    const auto found = std::ranges::find(names, NameOf(degree));
    if (found == names.end() || names.size() != order.size()) {
      return InvalidArgument(
          "parallelism.axis_order: ",
          FormatNames(names.first(std::min<size_t>(names.size(), 8))),
          " must name each of pp, dp, cp and tp once");
    }
    order[found - names.begin()] = degree;
  }
  return order;
}

absl::StatusOr<EnumSet<Module>> ParseModules(
    std::span<const std::string> names) {
  EnumSet<Module> modules;
  for (const std::string& name : names) {
    const auto* known = std::ranges::find(
        kModuleNames, absl::AsciiStrToLower(absl::StripAsciiWhitespace(name)));
    if (known == std::end(kModuleNames)) {
      return InvalidArgument("parallelism.recompute_modules: ", Quote(name),
                             " is not one of ",
                             absl::StrJoin(kModuleNames, ", "));
    }
    modules.insert(static_cast<Module>(known - kModuleNames));
  }
  return modules;
}

std::vector<std::string_view> NamesOf(EnumSet<Module> modules) {
  std::vector<std::string_view> names;
  for (size_t i = 0; i < std::size(kModuleNames); ++i) {
    if (modules.contains(static_cast<Module>(i)))
      names.push_back(kModuleNames[i]);
  }
  return names;
}

Parallelism Pins::Over(const Parallelism& p) const {
  return {
      .dp = dp.value_or(p.dp),
      .tp = tp.value_or(p.tp),
      .pp = pp.value_or(p.pp),
      .cp = cp.value_or(p.cp),
      .ep = ep.value_or(p.ep),
      .etp = etp.value_or(p.etp),
      .dp_replicate = dp_replicate.value_or(p.dp_replicate),
      .zero_stage = zero_stage.value_or(p.zero_stage),
      .micro_batch_size = micro_batch_size.value_or(p.micro_batch_size),
      .virtual_stages = virtual_stages.value_or(p.virtual_stages),
      .sequence_parallel = sequence_parallel.value_or(p.sequence_parallel),
      .recompute = recompute.value_or(p.recompute),
      .recompute_layers = recompute ? recompute_layers : p.recompute_layers,
      .recompute_modules = recompute ? recompute_modules : p.recompute_modules,
      .order = p.order};
}

}  // namespace meshplan::training
