#include "formats/kubernetes_nodes.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "core/base/json.h"
#include "core/base/status_macros.h"
#include "core/base/text.h"
#include "core/base/violations.h"
#include "formats/node_labels.h"
#include "meshplan/v1/placement.pb.h"

namespace meshplan {
namespace {

constexpr std::pair<std::string_view, std::string_view> kGpuResources[] = {
    {"nvidia.com/gpu", "nvidia"}, {"amd.com/gpu", "amd"}};

using Json = nlohmann::json;

// Null if there is no such member.
const Json& At(const Json& value,
               std::initializer_list<std::string_view> keys) {
  static const Json* const none = new Json();
  const Json* found = &value;
  for (const std::string_view key : keys) {
    found = found->contains(key) ? &found->at(key) : none;
  }
  return *found;
}

// The API writes labels and quantities as strings; people also write numbers.
std::string TextOf(const Json& value) {
  if (value.is_string()) return value.get<std::string>();
  return value.is_number() ? value.dump() : "";
}

// What is no whole number counts as 0.
int64_t CountOf(const Json& quantity) {
  uint32_t count;
  return absl::SimpleAtoi(TextOf(quantity), &count) ? count : 0;
}

int64_t GpusOfContainer(const Json& container) {
  int64_t count = 0;
  for (const auto& [resource, vendor] : kGpuResources) {
    count +=
        std::max(CountOf(At(container, {"resources", "limits", resource})),
                 CountOf(At(container, {"resources", "requests", resource})));
  }
  return count;
}

int64_t GpusOfPod(const Json& pod) {
  const Json& phase = At(pod, {"status", "phase"});
  if (phase == "Succeeded" || phase == "Failed") return 0;
  int64_t count = 0;
  for (const Json& container : At(pod, {"spec", "containers"})) {
    count += GpusOfContainer(container);
  }
  for (const Json& container : At(pod, {"spec", "initContainers"})) {
    count = std::max(count, GpusOfContainer(container));
  }
  return count;
}

// Those with which autoscalers, clouds and Kubernetes mark a node that is going
// or is unwell.
bool MeansTrouble(std::string_view key) {
  return key == "ToBeDeletedByClusterAutoscaler" ||
         key == "DeletionCandidateOfClusterAutoscaler" ||
         key == "cloud.google.com/impending-node-termination" ||
         key.starts_with("karpenter.sh/disrupt") ||
         key.starts_with("aws-node-termination-handler/") ||
         key.starts_with("node.kubernetes.io/") ||
         key.starts_with("node.cloudprovider.kubernetes.io/");
}

// Those that clouds put on every node of a GPU pool.
bool MarksGpuNodes(const Json& taint, std::string_view key) {
  return key == "nvidia.com/gpu" || key == "amd.com/gpu" ||
         key == "kubernetes.io/arch" ||
         (key == "sku" && At(taint, {"value"}) == "gpu");
}

// Why no job may start on the node, if there is a reason.
std::string ObstacleOf(const Json& item, bool own,
                       const std::vector<std::string>& tolerated) {
  const Json& conditions = At(item, {"status", "conditions"});
  const auto says_ready = [](const Json& condition) {
    return At(condition, {"type"}) == "Ready" &&
           At(condition, {"status"}) == "True";
  };
  if (!std::any_of(conditions.begin(), conditions.end(), says_ready)) {
    return "not ready";
  }
  if (const Json& cordon = At(item, {"spec", "unschedulable"});
      !cordon.is_null() && cordon != false) {
    return "cordoned";
  }
  if (!At(item, {"metadata", "deletionTimestamp"}).is_null()) {
    return "being deleted";
  }
  for (const Json& taint : At(item, {"spec", "taints"})) {
    const std::string key = TextOf(At(taint, {"key"}));
    const Json& effect = At(taint, {"effect"});
    if (std::ranges::count(tolerated, key) > 0) continue;
    if (MeansTrouble(key) || effect == "NoExecute") {
      return absl::StrCat("going or unwell, by the taint ", Quote(key));
    }
    if (effect == "NoSchedule" && !own && !MarksGpuNodes(taint, key)) {
      return absl::StrCat("has the taint ", Quote(key),
                          ", which --tolerate accepts");
    }
  }
  return "";
}

// A node as it is listed.
struct Listed {
  Listed(const Json& item, std::string name)
      : item(item), name(std::move(name)) {
    for (const auto& label : At(item, {"metadata", "labels"}).items()) {
      if (std::string value = TextOf(label.value()); !value.empty()) {
        labels.emplace(label.key(), std::move(value));
      }
    }
    devices = DevicesOf(labels);
    int64_t count = 0;
    for (const auto& [resource, vendor] : kGpuResources) {
      const Json& quantity = At(item, {"status", "allocatable", resource});
      has_resource |= !quantity.is_null();
      if (CountOf(quantity) <= count) continue;
      count = CountOf(quantity);
      if (devices.product().empty()) devices.set_product(vendor);
    }
    if (!has_resource) return;
    // More than are built in can only be slices of them.
    if (devices.has_count() && count > devices.count())
      devices.set_shared(true);
    devices.set_count(count);
  }

  const Json& item;
  std::string name;
  Labels labels;
  v1::Devices devices;
  bool has_resource = false;
};

// Settles the count of the nodes that offer no GPU resource. Labels stand for
// it under dynamic resource allocation, where no node of that product offers
// one. Only a list that has been stripped of all such facts leaves it open.
void CountTheRest(std::vector<Listed>& nodes) {
  absl::flat_hash_set<std::string> offered;
  bool any_gpus = false;
  for (const Listed& node : nodes) {
    if (node.has_resource) offered.insert(node.devices.product());
    any_gpus |= node.has_resource || !node.devices.product().empty();
  }
  for (Listed& node : nodes) {
    if (node.has_resource) continue;
    const std::string& product = node.devices.product();
    const bool has_none =
        product.empty() && !node.devices.has_count()
            ? any_gpus || !At(node.item, {"status", "allocatable"}).is_null()
            : offered.contains(product);
    if (has_none) node.devices.set_count(0);
  }
}

struct Listing {
  std::vector<Listed> nodes;
  absl::flat_hash_map<std::string, int64_t> gpus_in_use;  // By node.
  absl::flat_hash_set<std::string> label_keys;
};

absl::StatusOr<Listing> ReadItems(const Json& items) {
  Listing listing;
  absl::flat_hash_map<std::string, size_t> indices;
  for (size_t index = 0; index < items.size(); ++index) {
    const Json& item = items[index];
    const Json& kind = At(item, {"kind"});
    if (kind == "Pod") {
      listing.gpus_in_use[TextOf(At(item, {"spec", "nodeName"}))] +=
          GpusOfPod(item);
    }
    if (!kind.is_null() && kind != "Node") continue;
    const std::string name = TextOf(At(item, {"metadata", "name"}));
    if (name.empty()) {
      return InvalidArgument(Indexed("items", index), ": has no metadata.name");
    }
    if (const auto [known, is_new] = indices.emplace(name, index); !is_new) {
      return InvalidArgument(Indexed("items", index), ": ", Quote(name),
                             " is already ", Indexed("items", known->second));
    }
    for (const auto& label : listing.nodes.emplace_back(item, name).labels) {
      listing.label_keys.insert(label.first);
    }
  }
  if (listing.nodes.empty()) {
    return InvalidArgument(
        "lists no nodes; give the output of `kubectl get nodes -o json`");
  }
  CountTheRest(listing.nodes);
  return listing;
}

absl::Status CheckInUse(const std::string& key, const Listing& listing) {
  return listing.label_keys.contains(key)
             ? absl::OkStatus()
             : InvalidArgument("has no usable node: none has the label ",
                               Quote(key));
}

}  // namespace

v1::Topology LevelsOfLabels(std::span<const std::string> label_keys) {
  v1::Topology topology;
  for (const std::string& key : label_keys) {
    if (key == "kubernetes.io/hostname") continue;
    v1::Level& level = *topology.add_levels();
    level.set_name(key);
    level.set_nvlink(key == kNvlinkLabel);
  }
  return topology;
}

absl::StatusOr<v1::Topology> ParseKubernetesNodes(
    std::string_view json, std::span<const std::string> label_keys,
    int64_t gpus, const KubernetesOptions& options) {
  MP_ASSIGN_OR_RETURN(Json list, ParseJson(json));
  if (At(list, {"kind"}) == "Node") {
    list = {{"items", Json::array({std::move(list)})}};
  }
  const Json& items = At(list, {"items"});
  if (!items.is_array()) {
    return InvalidArgument(
        "has no list `items`; give the output of `kubectl get nodes -o json`");
  }
  MP_ASSIGN_OR_RETURN(Listing listing, ReadItems(items));
  const std::vector<std::string> known = KnownLevels(listing.label_keys);
  if (label_keys.empty() && known.empty()) {
    return InvalidArgument(
        "has no known labels of a network; give --levels: the label keys of "
        "the "
        "levels, coarsest first");
  }
  v1::Topology topology =
      LevelsOfLabels(label_keys.empty() ? std::span(known) : label_keys);
  for (const v1::Level& level : topology.levels()) {
    MP_RETURN_IF_ERROR(CheckInUse(level.name(), listing));
  }
  if (!options.fabric_key.empty()) {
    MP_RETURN_IF_ERROR(CheckInUse(options.fabric_key, listing));
  }

  for (Listed& listed : listing.nodes) {
    v1::Node& node = *topology.add_nodes();
    node.set_name(listed.name);
    *node.mutable_devices() = listed.devices;
    node.set_fabric(options.fabric_key.empty()
                        ? FabricOf(listed.labels)
                        : listed.labels[options.fabric_key]);
    const bool own = options.own_nodes.contains(listed.name);
    std::string obstacle = ObstacleOf(listed.item, own, options.tolerated);
    if (const int64_t in_use = listing.gpus_in_use[listed.name];
        obstacle.empty() && !own && in_use > 0 &&
        listed.devices.count() - in_use < gpus) {
      obstacle = absl::StrCat("pods use ", in_use, " of its GPUs");
    }
    for (const v1::Level& level : topology.levels()) {
      const std::string& domain = listed.labels[level.name()];
      node.add_path(domain.empty() ? "unknown" : domain);
      // Kueue gives out no node that lacks a label of its topology.
      if (domain.empty() && !label_keys.empty() && obstacle.empty()) {
        obstacle = absl::StrCat("no label ", level.name());
      }
    }
    node.set_unavailable(obstacle);
  }
  return topology;
}

}  // namespace meshplan
