#ifndef MESHPLAN_CORE_MODEL_MODEL_H_
#define MESHPLAN_CORE_MODEL_MODEL_H_

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "core/base/budget.h"
#include "core/base/violations.h"
#include "core/model/architecture.h"
#include "core/model/block.h"
#include "core/model/model_class.h"
#include "core/model/op.h"

namespace meshplan::model {

// A parameter, and where it stands in the model.
struct ModelTensor {
  // Those before the layers, a tower's included, and those after them.
  static constexpr int64_t kBeforeLayers = -1;
  static constexpr int64_t kAfterLayers = -2;

  std::string name;
  const Parameter* parameter;
  int64_t layer;
};

// A valid model, whose training state fits in 64 bits. Immutable, and cheap to
// copy.
//
//   Model::FromConfig(R"({"model_type": "gpt2"})", budget)->parameter_count();
//   // 124439808
class Model {
 public:
  // Reads a Hugging Face config.json as transformers 5.17 does. An unknown
  // model type or class, and a size that is misspelt, are INVALID_ARGUMENT.
  static absl::StatusOr<Model> FromConfig(std::string_view json,
                                          Budget& budget);

  const std::string& config_json() const { return data_->config_json; }
  std::string_view model_type() const { return data_->model_type; }
  Task task() const { return data_->task; }
  const Architecture& architecture() const { return data_->architecture; }
  const Stack& layers() const { return architecture().layers; }
  int64_t parameter_count() const { return data_->parameter_count; }
  // What was assumed, and what of the config is not counted.
  const Violations& caveats() const { return data_->caveats; }

  // The routing of its first layer with experts; null if there is none.
  const Dispatch* dispatch() const { return data_->dispatch; }

  // Whether no layer has a recurrence, or attention that picks or pools its
  // keys.
  bool has_plain_mixers() const { return data_->has_plain_mixers; }

  // Every parameter, in the order of `named_parameters()`.
  absl::StatusOr<std::vector<ModelTensor>> ListTensors(Budget& budget) const;

 private:
  struct Data {
    std::string config_json;
    std::string_view model_type;
    Task task;
    Architecture architecture;
    int64_t parameter_count = 0;
    Violations caveats = {};
    const Dispatch* dispatch = nullptr;
    bool has_plain_mixers = true;
  };

  explicit Model(std::shared_ptr<const Data> data) : data_(std::move(data)) {}

  std::shared_ptr<const Data> data_;
};

}  // namespace meshplan::model

#endif  // MESHPLAN_CORE_MODEL_MODEL_H_
