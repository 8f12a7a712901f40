#include "core/model/model_class.h"

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "core/base/text.h"
#include "core/model/architecture.h"
#include "core/model/block.h"
#include "core/model/block_builder.h"
#include "core/model/config_reader.h"
#include "core/model/dim.h"
#include "core/model/families/family.h"
#include "core/model/op.h"

namespace meshplan::model {
namespace {

// Checkpoints say LLaMAForCausalLM, and KimiK25 for transformers' Kimi_K25.
std::string Fold(std::string_view name) {
  std::string folded = absl::AsciiStrToLower(name);
  std::erase(folded, '_');
  return folded;
}

Task TaskOfClass(ConfigReader& config, std::string_view key,
                 const Family& family, std::string_view name) {
  std::vector<std::string> known;
  for (const std::string_view ending : absl::StrSplit(family.classes, ' ')) {
    known.push_back(absl::StrCat(family.class_prefix, ending));
    if (Fold(name) != Fold(known.back())) continue;
    if (known.size() == 1) return Task::kGeneration;
    if (ending.ends_with("Model")) return Task::kBare;
    return ending.ends_with("ForTokenClassification") ? Task::kTokenClass
                                                      : Task::kSequenceClass;
  }
  config.Refuse(key, Quote(name), " is not a class whose tensors are known; ",
                family.model_type, " has ", absl::StrJoin(known, ", "));
  return Task::kGeneration;
}

}  // namespace

Task ReadTask(ConfigReader& config, const Family& family) {
  // Remote code under a known class's name is that class from before
  // transformers had it.
  ConfigReader remote = config.Nested("auto_map");
  for (const char* key :
       {"AutoModel", "AutoModelForCausalLM", "AutoModelForImageTextToText"}) {
    const std::string path = remote.Text(key);
    if (path.empty()) continue;
    TaskOfClass(remote, key, family, path.substr(path.rfind('.') + 1));
  }
  const std::optional<std::vector<std::string>> names =
      config.Texts("architectures");
  return names && !names->empty()
             ? TaskOfClass(config, "architectures", family, names->front())
             : Task::kGeneration;
}

void ReplaceHead(ConfigReader& config, Task task, Architecture& model) {
  if (task == Task::kGeneration) {
    if (model.tied) model.head.parameters.erase(model.head.parameters.begin());
    return;
  }
  const Dim features = model.head.FeaturesOf(0);
  model.head = {};
  model.tied = false;
  if (task == Task::kBare) return;
  const int64_t listed = config.Nested("id2label").key_count();
  const Dim labels(DimName::kLabel,
                   listed > 0 ? listed : config.Size("num_labels", 2));
  const bool bias = task == Task::kTokenClass &&
                    config.Switch("token_classification_bias", true);
  BlockBuilder head = BlockBuilder(model.head).In("", Role::kHead);
  const Value scores =
      head.Project("score", head.Input(features), labels, {.bias = bias});
  head.Append(Loss{}, {scores}, Dim());
}

}  // namespace meshplan::model
