#include "formats/slurm_yaml.h"

#include <algorithm>
#include <cstddef>
#include <initializer_list>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "core/base/status_macros.h"
#include "core/base/text.h"
#include "formats/slurm_records.h"
#include "yaml-cpp/yaml.h"

namespace meshplan {
namespace {

using Members = std::map<std::string, YAML::Node>;

std::string LineOf(const YAML::Mark& mark) {
  return absl::StrCat("line ", std::max(mark.line, 0) + 1);
}

// An absent one of `keys` is null. A misspelt key would lose nodes.
absl::StatusOr<Members> MembersOf(const YAML::Node& node,
                                  std::initializer_list<const char*> keys) {
  if (!node.IsMap()) {
    return InvalidArgument(LineOf(node.Mark()), ": needs the keys ",
                           absl::StrJoin(keys, ", "));
  }
  Members members;
  for (const auto& member : node) {
    const std::string key = absl::AsciiStrToLower(member.first.Scalar());
    if (std::ranges::count(keys, key) == 0) {
      return InvalidArgument(LineOf(member.first.Mark()), ": the key ",
                             Quote(key), " is not one of ",
                             absl::StrJoin(keys, ", "));
    }
    if (!members.emplace(key, member.second).second) {
      return InvalidArgument(LineOf(member.first.Mark()), ": ", Quote(key),
                             " is given twice");
    }
  }
  return members;
}

absl::StatusOr<std::string> TextOf(const YAML::Node& node) {
  if (node.IsNull()) return "";
  if (node.IsScalar()) return node.Scalar();
  return InvalidArgument(LineOf(node.Mark()),
                         ": needs a name or a hostlist, such as n[1-4]");
}

absl::Status CheckList(const YAML::Node& node) {
  return node.IsNull() || node.IsSequence()
             ? absl::OkStatus()
             : InvalidArgument(LineOf(node.Mark()), ": needs a list");
}

absl::Status ReadTree(const YAML::Node& node, SlurmRecords& records) {
  MP_ASSIGN_OR_RETURN(Members tree, MembersOf(node, {"switches"}));
  MP_RETURN_IF_ERROR(CheckList(tree["switches"]));
  for (const YAML::Node& item : tree["switches"]) {
    MP_ASSIGN_OR_RETURN(Members members,
                        MembersOf(item, {"switch", "children", "nodes"}));
    MP_ASSIGN_OR_RETURN(const std::string name, TextOf(members["switch"]));
    MP_ASSIGN_OR_RETURN(const std::string nodes, TextOf(members["nodes"]));
    MP_ASSIGN_OR_RETURN(const std::string children,
                        TextOf(members["children"]));
    const std::string where = LineOf(item.Mark());
    // Slurm passes over the children of a switch that has nodes.
    MP_RETURN_IF_ERROR(At(
        where,
        records.AddSwitch(where, name, nodes, nodes.empty() ? children : "")));
  }
  return absl::OkStatus();
}

absl::Status ReadBlocks(const YAML::Node& node, SlurmRecords& records) {
  MP_ASSIGN_OR_RETURN(Members blocks,
                      MembersOf(node, {"block_sizes", "blocks"}));
  MP_RETURN_IF_ERROR(CheckList(blocks["block_sizes"]));
  MP_RETURN_IF_ERROR(CheckList(blocks["blocks"]));
  for (const YAML::Node& size : blocks["block_sizes"]) {
    MP_RETURN_IF_ERROR(
        At(LineOf(size.Mark()), records.AddBlockSize(size.Scalar())));
  }
  for (const YAML::Node& item : blocks["blocks"]) {
    MP_ASSIGN_OR_RETURN(Members members, MembersOf(item, {"block", "nodes"}));
    MP_ASSIGN_OR_RETURN(const std::string name, TextOf(members["block"]));
    MP_ASSIGN_OR_RETURN(const std::string nodes, TextOf(members["nodes"]));
    const std::string where = LineOf(item.Mark());
    MP_RETURN_IF_ERROR(At(where, records.AddBlock(where, name, nodes)));
  }
  return absl::OkStatus();
}

absl::Status ReadChosen(const YAML::Node& file, std::string_view name,
                        SlurmRecords& records) {
  if (!file.IsSequence() || file.size() == 0) {
    return InvalidArgument(
        "is no list of topologies, each starting with `- topology: NAME`");
  }
  std::vector<Members> topologies;
  std::vector<std::string> names;
  std::optional<size_t> chosen;
  for (const YAML::Node& item : file) {
    MP_ASSIGN_OR_RETURN(topologies.emplace_back(),
                        MembersOf(item, {"topology", "cluster_default", "tree",
                                         "block", "flat", "ring", "torus3d"}));
    Members& members = topologies.back();
    MP_ASSIGN_OR_RETURN(names.emplace_back(), TextOf(members["topology"]));
    const YAML::Node is_default = members["cluster_default"];
    if (!chosen && (name.empty() ? !is_default.IsNull() && is_default.as<bool>()
                                 : names.back() == name)) {
      chosen = names.size() - 1;
    }
  }
  if (!chosen && !name.empty()) {
    return InvalidArgument("the topology ", Quote(name), " is not one of ",
                           FormatNames(names));
  }
  Members& members = topologies[chosen.value_or(0)];
  if (!members["tree"].IsNull()) return ReadTree(members["tree"], records);
  if (!members["block"].IsNull()) return ReadBlocks(members["block"], records);
  return InvalidArgument("the topology ", Quote(names[chosen.value_or(0)]),
                         " is neither a tree nor blocks; --slurm-topology "
                         "chooses among ",
                         FormatNames(names));
}

}  // namespace

absl::Status ReadSlurmYaml(std::string_view text, std::string_view name,
                           SlurmRecords& records) {
  try {
    return ReadChosen(YAML::Load(std::string(text)), name, records);
  } catch (const YAML::Exception& error) {
    return InvalidArgument(LineOf(error.mark),
                           ": is not valid here, as YAML: ", Quote(error.msg));
  }
}

}  // namespace meshplan
