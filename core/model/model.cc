#include "core/model/model.h"

#include <algorithm>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "core/base/arithmetic.h"
#include "core/base/budget.h"
#include "core/base/limits.h"
#include "core/base/status_macros.h"
#include "core/base/text.h"
#include "core/base/violations.h"
#include "core/model/architecture.h"
#include "core/model/block.h"
#include "core/model/config_reader.h"
#include "core/model/families/family.h"
#include "core/model/model_class.h"
#include "core/model/op.h"

namespace meshplan::model {
namespace {

// Leaves room for 128 bytes a parameter.
constexpr int64_t kMaxParameters = int64_t{1} << 56;
constexpr Limit kConfigBytes = {"fixed: a plan keeps its config on one page",
                                int64_t{1} << 20, ""};

absl::StatusOr<const Family*> ReadFamily(ConfigReader& config) {
  const std::string type = config.Text("model_type");
  if (type.empty()) {
    return InvalidArgument(
        "model_type: is missing or not text; is this a Hugging Face "
        "config.json?");
  }
  if (const Family* family = FindFamily(type)) return family;
  return InvalidArgument(
      "model_type: ", Quote(type), " is not one of the known architectures: ",
      absl::StrJoin(Families(), ", ",
                    [](std::string* out, const Family& known) {
                      out->append(known.model_type);
                    }));
}

// Visits each block, with the module that holds it and the layer that it is.
using BlockVisitor = absl::FunctionRef<void(
    const Block& block, std::string_view module, std::string_view stack,
    int64_t index, int64_t layer)>;

void ForEachBlock(const Architecture& model, BlockVisitor visit) {
  constexpr int64_t kBefore = ModelTensor::kBeforeLayers;
  for (const Tower& tower : model.towers) {
    visit(tower.before, "", "", 0, kBefore);
    for (int64_t i = 0; i < tower.layers.size(); ++i) {
      visit(tower.layers[i], "", tower.layers.name, i, kBefore);
    }
    visit(tower.after, "", "", 0, kBefore);
  }
  visit(model.embedding, model.base, "", 0, kBefore);
  for (int64_t i = 0; i < model.layers.size(); ++i) {
    visit(model.layers[i], model.base, model.layers.name, i, i);
  }
  visit(model.final_norm, model.base, "", 0, ModelTensor::kAfterLayers);
  visit(model.head, "", "", 0, ModelTensor::kAfterLayers);
}

// What a config says beyond the tensors that transformers builds.
void ReadExtras(ConfigReader& config, Architecture& model,
                Violations& caveats) {
  ConfigReader text =
      config.Has("text_config") ? config.Nested("text_config") : config;
  for (ConfigReader* part : {&config, &text}) {
    const int64_t layers = part->Integer(
        {"num_nextn_predict_layers", "num_mtp_layers", "mtp_num_hidden_layers",
         "num_mtp_modules", "mtp_num_layers"},
        0, {.min = 0, .max = kMaxLayers, .if_null = 0});
    if (layers > 0 && part->Switch("use_mtp", true)) {
      model.prediction_layers = layers;
    }
  }
  if (model.prediction_layers > 0) {
    caveats.Add(
        "PREDICTION_LAYERS", "model", "the config has ",
        model.prediction_layers,
        " multi-token prediction layer(s), which transformers does not "
        "build and which are not counted unless training.mtp_layers says so");
  }
  for (ConfigReader* part : {&config, &text}) {
    if (!part->Has("quantization_config")) continue;
    const std::string method =
        part->Nested("quantization_config").Text("quant_method", "unnamed");
    caveats.Add("NOT_COUNTED", "model", "the checkpoint is quantized (",
                Quote(method),
                "); tensors and estimates are those of the model after it is "
                "dequantized");
    break;
  }
}

}  // namespace

absl::StatusOr<Model> Model::FromConfig(std::string_view json, Budget& budget) {
  MP_RETURN_IF_ERROR(kConfigBytes.Check("bytes of a config", json.size()));
  MP_RETURN_IF_ERROR(budget.Reserve(json.size() + 4096, 64));
  MP_RETURN_IF_ERROR(budget.Spend(20'000 + 60 * json.size()));
  MP_ASSIGN_OR_RETURN(ConfigReader config, ConfigReader::Parse(json));
  MP_ASSIGN_OR_RETURN(const Family* family, ReadFamily(config));
  auto data = std::make_shared<Data>(Data{std::string(json), family->model_type,
                                          ReadTask(config, *family),
                                          family->read(config)});
  Architecture& model = data->architecture;
  ReplaceHead(config, data->task, model);
  // Before anything else reads an object that may hide a size.
  MP_RETURN_IF_ERROR(config.Finish());
  ReadExtras(config, model, data->caveats);
  MP_RETURN_IF_ERROR(config.Finish());
  MP_RETURN_IF_ERROR(budget.Spend(100 * model.layers.size()));
  if (const std::vector<std::string> defaults = config.Defaults();
      !defaults.empty()) {
    data->caveats.Add("DEFAULT_SIZE", "model",
                      "the config leaves out sizes, so transformers' defaults "
                      "stand: ",
                      absl::StrJoin(defaults, ", "));
  }

  ForEachBlock(model, [&](const Block& block, auto...) {
    data->parameter_count =
        SaturatingAdd(data->parameter_count, block.parameter_count());
  });
  if (data->parameter_count > kMaxParameters) {
    return InvalidArgument(
        "the model has over ", kMaxParameters,
        " parameters, so the size of its state overflows 64 bits");
  }
  for (const Block& block : model.layers.kinds) {
    const Op* op = block.Find<Dispatch>();
    if (op && !data->dispatch) data->dispatch = op->As<Dispatch>();
    data->has_plain_mixers &=
        std::ranges::none_of(block.ops, [](const Op& any) {
          const auto* attention = any.As<Attention>();
          return any.As<Scan>() || (attention && (attention->indexed ||
                                                  attention->compression > 0));
        });
  }
  return Model(std::move(data));
}

absl::StatusOr<std::vector<ModelTensor>> Model::ListTensors(
    Budget& budget) const {
  int64_t count = 0;
  ForEachBlock(architecture(), [&](const Block& block, auto...) {
    count += block.parameters.size();
  });
  MP_RETURN_IF_ERROR(budget.Reserve(count, 512));
  MP_RETURN_IF_ERROR(budget.Spend(300 * count));
  std::vector<ModelTensor> tensors;
  tensors.reserve(count);
  ForEachBlock(architecture(), [&](const Block& block, std::string_view module,
                                   std::string_view stack, int64_t index,
                                   int64_t layer) {
    std::string prefix = module.empty() ? "" : absl::StrCat(module, ".");
    if (!stack.empty()) absl::StrAppend(&prefix, stack, ".", index, ".");
    for (const Parameter& parameter : block.parameters) {
      tensors.push_back({prefix + parameter.name, &parameter, layer});
    }
  });
  if (const std::vector<std::string>& order = architecture().order;
      !order.empty()) {
    std::ranges::stable_sort(tensors, {}, [&](const ModelTensor& tensor) {
      return FindModule(order, tensor.name);
    });
  }
  // A bare model is what its other classes hold as their first module.
  if (task() == Task::kBare) {
    for (ModelTensor& tensor : tensors) {
      tensor.name.erase(0, tensor.name.find('.') + 1);
    }
  }
  return tensors;
}

}  // namespace meshplan::model
