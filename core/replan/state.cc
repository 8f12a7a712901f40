#include "core/replan/state.h"

#include <cstddef>
#include <cstdint>
#include <iterator>
#include <span>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "core/base/budget.h"
#include "core/base/status_macros.h"
#include "core/layout/layout.h"
#include "core/layout/sharding.h"
#include "core/mesh/mesh.h"
#include "core/model/architecture.h"
#include "core/model/model.h"
#include "core/training/adapters.h"
#include "core/training/job.h"
#include "core/training/meshes.h"
#include "core/training/optimizer.h"
#include "core/training/parameter_layout.h"
#include "core/training/pipeline.h"
#include "core/training/training.h"

namespace meshplan::replan {
namespace {

using training::Job;

class StateLayouts {
 public:
  StateLayouts(const Job& job, std::span<const int64_t> nodes, StateKind kind,
               Budget& budget)
      : job_(job),
        nodes_(nodes),
        kind_(kind),
        runtime_(job.framework().RuntimeOf(job, training::Variant::kTypical)),
        budget_(budget) {}

  absl::StatusOr<std::vector<StateTensor>> Run() && {
    const model::Architecture& model = job_.model().architecture();
    const training::Pipeline pipeline(job_);
    std::vector<int64_t> stage_of_layer;
    for (size_t chunk = 0; chunk < pipeline.chunks.size(); ++chunk) {
      stage_of_layer.resize(pipeline.chunks[chunk].end,
                            chunk % pipeline.stages.size());
    }
    MP_ASSIGN_OR_RETURN(const std::vector<Mesh> dense, Stages(DenseMesh(job_)));
    MP_ASSIGN_OR_RETURN(const std::vector<Mesh> expert,
                        job_.has_experts() ? Stages(ExpertMesh(job_)) : dense);
    // A tied embedding is replicated on the head's stage.
    MP_ASSIGN_OR_RETURN(const Mesh ends, EmbeddingMesh(job_, budget_));
    MP_ASSIGN_OR_RETURN(const Mesh embedding,
                        model.tied ? OnNodes(ends) : dense[0]);
    MP_ASSIGN_OR_RETURN(std::vector<model::ModelTensor> tensors,
                        job_.model().ListTensors(budget_));
    for (model::ModelTensor& tensor : tensors) {
      const int64_t stage = tensor.layer == model::ModelTensor::kBeforeLayers
                                ? 0
                            : tensor.layer == model::ModelTensor::kAfterLayers
                                ? pipeline.head_stage
                                : stage_of_layer[tensor.layer];
      const Mesh& mesh = tensor.parameter == &model.embedding.parameters[0]
                             ? embedding
                         : tensor.parameter->of_experts() ? expert[stage]
                                                          : dense[stage];
      const model::Block* layer =
          tensor.layer < 0 ? nullptr : &model.layers[tensor.layer];
      MP_RETURN_IF_ERROR(
          AddState(tensor.name, *tensor.parameter,
                   /*trained=*/IsTrained(job_.training(), *tensor.parameter),
                   layer != nullptr &&
                       training::IsQuantizable(*layer, *tensor.parameter, true),
                   mesh));
    }
    for (int64_t layer = 0; job_.training().lora && layer < job_.layer_count();
         ++layer) {
      for (const model::Parameter& adapter :
           AdaptersOf(*job_.training().lora, model.layers[layer])) {
        MP_RETURN_IF_ERROR(AddState(
            absl::StrCat(model.base, model.base.empty() ? "" : ".",
                         model.layers.name, ".", layer, ".", adapter.name),
            adapter, /*trained=*/true, /*hidden=*/true,
            (adapter.of_experts() ? expert : dense)[stage_of_layer[layer]]));
      }
    }
    return std::move(tensors_);
  }

 private:
  absl::StatusOr<Mesh> OnNodes(const Mesh& of_ranks) {
    const int64_t per_node = job_.cluster().devices_per_node;
    MP_RETURN_IF_ERROR(budget_.limits().group_size.Check(
        "devices of a job", of_ranks.device_count()));
    MP_RETURN_IF_ERROR(budget_.Reserve(of_ranks.device_count(), 64));
    MP_RETURN_IF_ERROR(budget_.Spend(30 * of_ranks.device_count()));
    std::vector<int64_t> ids(of_ranks.device_count());
    for (int64_t i = 0; i < std::ssize(ids); ++i) {
      ids[i] = nodes_[of_ranks.DeviceAt(i) / per_node] * per_node +
               of_ranks.DeviceAt(i) % per_node;
    }
    return Mesh::Create(of_ranks.axes(), ids);
  }

  absl::StatusOr<std::vector<Mesh>> Stages(const Mesh& of_ranks) {
    MP_ASSIGN_OR_RETURN(const Mesh whole, OnNodes(of_ranks));
    std::vector<Mesh> stages;
    for (int64_t stage = 0; stage < job_.parallelism().pp; ++stage) {
      MP_ASSIGN_OR_RETURN(Mesh mesh,
                          training::StageMesh(whole, stage, budget_));
      stages.push_back(std::move(mesh));
    }
    return stages;
  }

  static const char* TypeOf(double bytes) {
    return bytes < 2 ? "uint8" : bytes == 2 ? "bfloat16" : "float32";
  }

  absl::Status AddState(const std::string& name,
                        const model::Parameter& parameter, bool trained,
                        bool hidden, const Mesh& mesh) {
    if (kind_ == StateKind::kWeights) {
      return Add({name}, parameter,
                 TypeOf(trained ? runtime_.weights.bytes : 2),
                 runtime_.weights.sharded, mesh);
    }
    if (!trained) return absl::OkStatus();
    const training::Optimizer& optimizer =
        OptimizerOf(job_.training().optimizer);
    const double bytes = optimizer.moment_bytes > 0 ? optimizer.moment_bytes
                                                    : runtime_.moments.bytes;
    const double master = runtime_.master_weights.bytes;
    std::vector<std::string> names;
    for (const std::string_view moment : optimizer.moments(hidden)) {
      names.push_back(absl::StrCat(name, ".", moment));
    }
    if (master == bytes) names.push_back(name + ".master");
    MP_RETURN_IF_ERROR(Add(std::move(names), parameter, TypeOf(bytes),
                           runtime_.moments.sharded, mesh));
    return master == 0 || master == bytes
               ? absl::OkStatus()
               : Add({name + ".master"}, parameter, TypeOf(master),
                     runtime_.moments.sharded, mesh);
  }

  absl::Status Add(std::vector<std::string> names,
                   const model::Parameter& parameter, const char* dtype,
                   bool sharded, const Mesh& mesh) {
    MP_RETURN_IF_ERROR(budget_.Reserve(1, 1024));
    MP_RETURN_IF_ERROR(budget_.Spend(2000));
    MP_ASSIGN_OR_RETURN(
        const Layout split,
        ModelParallelLayout(job_, mesh, parameter, dtype, /*padded=*/false));
    Sharding sharding = split.sharding();
    for (int axis = 0; sharded && split.rank() > 0 && axis < mesh.rank();
         ++axis) {
      const std::string& axis_name = mesh.name(axis);
      if (axis_name == "dp" || axis_name == "dp_shard" || axis_name == "cp" ||
          axis_name == "edp") {
        // ZeRO cuts a device's rows, whatever they mean. A device may have just
        // one expert, so it cuts the dim after theirs.
        sharding.split[parameter.of_experts() && split.rank() > 1].push_back(
            axis);
        sharding.cuts[axis] = Cut();
      }
    }
    MP_ASSIGN_OR_RETURN(Layout layout, Layout::Create(mesh, split.tensor(),
                                                      std::move(sharding)));
    tensors_.push_back({std::move(names), std::move(layout)});
    return absl::OkStatus();
  }

  const Job& job_;
  const std::span<const int64_t> nodes_;
  const StateKind kind_;
  const training::Runtime runtime_;
  Budget& budget_;
  std::vector<StateTensor> tensors_;
};

}  // namespace

absl::StatusOr<std::vector<StateTensor>> LayOutState(
    const Job& job, std::span<const int64_t> nodes, StateKind kind,
    Budget& budget) {
  return StateLayouts(job, nodes, kind, budget).Run();
}

}  // namespace meshplan::replan
