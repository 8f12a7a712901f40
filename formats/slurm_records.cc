#include "formats/slurm_records.h"

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <iterator>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "core/base/limits.h"
#include "core/base/status_macros.h"
#include "core/base/text.h"
#include "formats/hostlist.h"
#include "meshplan/v1/placement.pb.h"

namespace meshplan {
namespace {

constexpr int kMaxLevels = 16;
constexpr Limit kLinks = {"fixed", int64_t{1} << 28, ""};

using Domain = SlurmRecords::Domain;

// Slurm lets a switch lie under several others, and a node under several
// leaves. This gives each one parent, which can only make a path seem longer
// than it is: the lowest parent, below the top switch that reaches most nodes.
class Forest {
 public:
  Forest(const std::vector<Domain>& domains,
         const absl::flat_hash_map<std::string, int>& by_name)
      : domains_(domains), by_name_(by_name), switches_(domains.size()) {}

  absl::StatusOr<v1::Topology> Build() && {
    for (int index = 0; index < std::ssize(domains_); ++index) {
      MP_RETURN_IF_ERROR(Link(index));
    }
    MP_ASSIGN_OR_RETURN(const std::vector<int> roots, RootsByReach());
    for (const int root : roots) Adopt(root);
    return Paths();
  }

 private:
  struct Switch {
    std::vector<int> children;
    std::vector<int> nodes;
    int height = -1;  // Of a leaf 0, once it is known.
    bool is_root = true;
    int seen_from = -1;
    int root = -1;
    int parent = -1;
  };
  struct Node {
    int seen_from = -1;
    int leaf = -1;
  };

  absl::Status Link(int index) {
    const Domain& domain = domains_[index];
    Switch& self = switches_[index];
    if (self.height >= 0) return absl::OkStatus();
    if (std::ranges::count(path_, index) > 0) {
      return InvalidArgument(domains_[path_.back()].where,
                             ": makes a cycle: ", Quote(domain.name),
                             " lies below itself");
    }
    if (path_.size() == kMaxLevels) {
      return InvalidArgument(domain.where, ": is in a cycle, or over ",
                             kMaxLevels, " levels deep");
    }
    path_.push_back(index);
    int height = 0;
    for (const std::string& name : domain.switches) {
      const auto child = by_name_.find(name);
      if (child == by_name_.end()) {
        return InvalidArgument(domain.where, ": the switch ", Quote(name),
                               " is not defined");
      }
      MP_RETURN_IF_ERROR(Link(child->second));
      self.children.push_back(child->second);
      switches_[child->second].is_root = false;
      height = std::max(height, switches_[child->second].height + 1);
    }
    path_.pop_back();
    if (height == kMaxLevels) {
      return InvalidArgument(domain.where, ": is over ", kMaxLevels,
                             " levels deep");
    }
    self.height = height;
    for (const std::string& name : domain.nodes) {
      self.nodes.push_back(
          node_ids_.try_emplace(name, node_ids_.size()).first->second);
    }
    nodes_.resize(node_ids_.size());
    return absl::OkStatus();
  }

  // The nodes below a switch that were not yet seen from `root`.
  int64_t CountNew(int index, int root) {
    Switch& self = switches_[index];
    if (std::exchange(self.seen_from, root) == root) return 0;
    links_ += self.children.size() + self.nodes.size();
    int64_t count = 0;
    for (const int child : self.children) count += CountNew(child, root);
    for (const int node : self.nodes) {
      count += std::exchange(nodes_[node].seen_from, root) != root;
    }
    return count;
  }

  absl::StatusOr<std::vector<int>> RootsByReach() {
    std::vector<int> roots;
    std::vector<int64_t> reach(switches_.size());
    for (int index = 0; index < std::ssize(switches_); ++index) {
      if (!switches_[index].is_root) continue;
      roots.push_back(index);
      reach[index] = CountNew(index, index);
      MP_RETURN_IF_ERROR(kLinks.Check("links below the top switches", links_));
    }
    std::ranges::stable_sort(roots, std::greater(), [&](int root) {
      return std::pair(reach[root], switches_[root].height);
    });
    return roots;
  }

  void Adopt(int root) {
    std::vector<int> tree = {root};
    switches_[root].root = root;
    for (size_t i = 0; i < tree.size(); ++i) {
      for (const int child : switches_[tree[i]].children) {
        if (switches_[child].root >= 0) continue;
        switches_[child].root = root;
        tree.push_back(child);
      }
    }
    std::ranges::sort(tree, {}, [&](int index) {
      return std::pair(switches_[index].height, index);
    });
    for (const int index : tree) {
      for (const int child : switches_[index].children) {
        if (switches_[child].parent < 0) switches_[child].parent = index;
      }
      for (const int node : switches_[index].nodes) {
        if (nodes_[node].leaf < 0) nodes_[node].leaf = index;
      }
    }
  }

  v1::Topology Paths() {
    v1::Topology topology;
    const int top =
        std::ranges::max_element(switches_, {}, &Switch::height)->height;
    for (int height = top; height >= 0; --height) {
      topology.add_levels()->set_name(absl::StrCat("switch", height));
    }
    for (int leaf = 0; leaf < std::ssize(switches_); ++leaf) {
      std::vector<std::string> path;
      // Where a branch skips a level, its switch stands for that level too.
      for (int height = 0, at = leaf; height <= top; ++height) {
        if (const int parent = switches_[at].parent;
            parent >= 0 && switches_[parent].height == height) {
          at = parent;
        }
        path.push_back(domains_[at].name);
      }
      for (size_t i = 0; i < switches_[leaf].nodes.size(); ++i) {
        int& owner = nodes_[switches_[leaf].nodes[i]].leaf;
        if (owner != leaf) continue;
        owner = -1;  // A leaf may list a node twice.
        v1::Node& node = *topology.add_nodes();
        node.set_name(domains_[leaf].nodes[i]);
        node.mutable_path()->Assign(path.rbegin(), path.rend());
        node.set_fabric(path.back());
      }
    }
    return topology;
  }

  const std::vector<Domain>& domains_;
  const absl::flat_hash_map<std::string, int>& by_name_;
  std::vector<Switch> switches_;
  std::vector<Node> nodes_;
  absl::flat_hash_map<std::string_view, int> node_ids_;
  std::vector<int> path_;
  int64_t links_ = 0;
};

}  // namespace

absl::Status At(std::string_view where, const absl::Status& status) {
  if (status.ok()) return status;
  return {status.code(), absl::StrCat(where, ": ", status.message())};
}

absl::Status SlurmRecords::AddSwitch(std::string where, std::string name,
                                     std::string_view nodes,
                                     std::string_view switches) {
  Domain domain = {std::move(where), std::move(name), {}, {}};
  MP_ASSIGN_OR_RETURN(domain.nodes, ExpandHostlist(nodes));
  MP_ASSIGN_OR_RETURN(domain.switches, ExpandHostlist(switches));
  if (!domain.nodes.empty() && !domain.switches.empty()) {
    return InvalidArgument("a switch has either nodes or switches below it");
  }
  return Add(std::move(domain), /*block=*/false);
}

absl::Status SlurmRecords::AddBlock(std::string where, std::string name,
                                    std::string_view nodes) {
  Domain domain = {std::move(where), std::move(name), {}, {}};
  MP_ASSIGN_OR_RETURN(domain.nodes, ExpandHostlist(nodes));
  return Add(std::move(domain), /*block=*/true);
}

absl::Status SlurmRecords::Add(Domain domain, bool block) {
  if (domain.name.empty() || domain.name.size() > 64 ||
      !std::ranges::all_of(domain.name, absl::ascii_isgraph)) {
    return InvalidArgument(
        "needs a SwitchName or a BlockName of 1 to 64 characters, without "
        "spaces, not ",
        Quote(domain.name));
  }
  if (std::exchange(blocks_, block) != block && !domains_.empty()) {
    return InvalidArgument("a file has either switches or blocks");
  }
  if (const auto [known, is_new] =
          by_name_.emplace(domain.name, domains_.size());
      !is_new) {
    return InvalidArgument(Quote(domain.name), " is already defined on ",
                           domains_[known->second].where);
  }
  name_count_ += domain.nodes.size() + domain.switches.size();
  domains_.push_back(std::move(domain));
  return kHostlistNames.Check("names in the file", name_count_);
}

absl::Status SlurmRecords::AddBlockSize(std::string_view text) {
  int32_t size = 0;
  const bool positive = absl::SimpleAtoi(text, &size) && size > 0;
  const int64_t base = block_sizes_.empty() ? size : block_sizes_[0];
  if (!positive || size % base != 0 ||
      !std::has_single_bit<uint64_t>(size / base) ||
      size / base >= 1 << kMaxLevels) {
    return InvalidArgument("BlockSizes: ", Quote(text),
                           " must be a number of nodes, and after the first "
                           "that times a power of two");
  }
  if (std::ranges::count(block_sizes_, size) == 0) {
    block_sizes_.insert(std::ranges::lower_bound(block_sizes_, size), size);
  }
  return absl::OkStatus();
}

// A larger block is an aligned run of base blocks, in the order of the file.
// Slurm plans with their sizes, however many spare nodes they have.
v1::Topology SlurmRecords::FromBlocks() const {
  v1::Topology topology;
  for (int i = std::ssize(block_sizes_) - 1; i > 0; --i) {
    v1::Level& level = *topology.add_levels();
    level.set_name(absl::StrCat("block", block_sizes_[i]));
    level.set_domain_size(block_sizes_[i]);
  }
  v1::Level& base = *topology.add_levels();
  base.set_name("block");
  if (!block_sizes_.empty()) base.set_domain_size(block_sizes_[0]);
  absl::flat_hash_set<std::string_view> seen;
  for (int index = 0; index < std::ssize(domains_); ++index) {
    const Domain& block = domains_[index];
    for (const std::string& name : block.nodes) {
      if (!seen.insert(name).second) continue;
      v1::Node& node = *topology.add_nodes();
      node.set_name(name);
      for (int i = std::ssize(block_sizes_) - 1; i > 0; --i) {
        node.add_path(
            absl::StrCat(index / (block_sizes_[i] / block_sizes_[0])));
      }
      node.add_path(block.name);
    }
    // Without sizes, the first block that has nodes gives the base.
    if (!base.has_domain_size() && !seen.empty()) {
      base.set_domain_size(seen.size());
    }
  }
  return topology;
}

absl::StatusOr<v1::Topology> SlurmRecords::ToTopology() const {
  if (name_count_ == 0) {
    return InvalidArgument("has no SwitchName or BlockName with nodes");
  }
  return blocks_ ? FromBlocks() : Forest(domains_, by_name_).Build();
}

}  // namespace meshplan
