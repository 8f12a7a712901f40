#include "core/cost/lowering.h"

#include <algorithm>
#include <cstdint>
#include <set>
#include <variant>

#include "absl/status/statusor.h"
#include "core/base/status_macros.h"
#include "core/training/parameter_layout.h"

namespace meshplan::cost {
namespace {

using model::Block;
using model::Op;
using model::Value;
using training::Job;
using training::Recompute;
using Function = model::Elementwise::Function;

double ProductFlops(const Block& block, const Op& op) {
  return 2.0 * block.FeaturesOf(op.inputs[0]).size() *
         block.FeaturesOf(op.output).size() *
         std::max<int64_t>(1, block.activations[op.output].routed_rows);
}

double Keys(const Job& job, const model::Attention& attention) {
  const int64_t length = job.training().sequence_length;
  return attention.window > 0 ? std::min(attention.window, length) : length;
}

double AttentionFlops(const Job& job, const Block& block, const Op& op) {
  return 2 * Keys(job, *op.As<model::Attention>()) *
         (block.FeaturesOf(op.inputs[0]).size() +
          block.FeaturesOf(op.output).size());
}

class BlockLowering {
 public:
  BlockLowering(const Job& job, const Block& block, LoweredBlock& out)
      : job_(job),
        block_(block),
        kernels_(job.framework().KernelsOf(job)),
        tp_(job.parallelism().tp),
        out_(out) {}

  void Run() && {
    for (const Op& op : block_.ops) {
      std::visit([&](const auto& kind) { Lower(kind, op); }, op.kind);
    }
    for (const Value value : saved_) out_.saved_bytes += Bytes(value);
    const Recompute recompute = job_.parallelism().recompute;
    out_.kept_bytes =
        recompute == Recompute::kNone   ? out_.saved_bytes + out_.score_bytes
        : recompute == Recompute::kFull ? Bytes(0)
        : kernels_.selective == training::Kernels::Selective::kAttentionScores
            ? out_.saved_bytes
            : Bytes(0) + selected_bytes_;
  }

 private:
  bool IsCut(Value value) const {
    return IsTensorParallel(block_.FeaturesOf(value).name());
  }
  double WholeBytes(Value value) const {
    return 2.0 * block_.FeaturesOf(value).size() *
           std::max<int64_t>(1, block_.activations[value].routed_rows);
  }
  double Bytes(Value value) const {
    return WholeBytes(value) / (IsCut(value) ? tp_ : job_.sequence_shards());
  }
  void Communicate(Value value) {
    ++out_.tp_collectives;
    out_.tp_bytes += WholeBytes(value);
  }

  void Lower(const model::Linear&, const Op& op) {
    const Value input = op.inputs[0];
    out_.product_flops += ProductFlops(block_, op) / tp_;
    saved_.insert(input);
    if (op.role != model::Role::kRouter && ++products_ % 2 == 1) {
      selected_bytes_ += Bytes(op.output);
    }
    if (op.role == model::Role::kExperts && job_.expert_tp() == 1) return;
    // A product whose contracted dim is cut leaves a partial sum.
    if (IsCut(input)) {
      Communicate(op.output);
    } else if (IsCut(op.output) && gathered_.insert(input).second) {
      Communicate(input);
      ++out_.tp_gathers;
      out_.tp_gathered_bytes += WholeBytes(input);
    }
  }

  void Lower(const model::Norm&, const Op& op) { saved_.insert(op.inputs[0]); }

  void Lower(const model::Elementwise& step, const Op& op) {
    if (step.function == Function::kDropout) {
      out_.saved_bytes += Bytes(op.output) / 2;
    } else if (step.function == Function::kMultiply) {
      if (!kernels_.fuses_gate) saved_.insert(op.inputs[0]);
      saved_.insert(op.inputs[1]);
    } else if (step.function > Function::kDropout) {
      saved_.insert(op.inputs[0]);
    }
  }

  void Lower(const model::Attention& attention, const Op& op) {
    const double keys = Keys(job_, attention);
    const double flops = AttentionFlops(job_, block_, op) / tp_;
    out_.attention_flops += flops;
    // Query i sees min(i, keys) keys, whose mean is keys - keys^2 / (2 length).
    out_.visible_attention_flops +=
        flops * (1 - keys / (2.0 * job_.training().sequence_length));
    saved_.insert(op.inputs.begin(), op.inputs.end());
    saved_.insert(op.output);
    selected_bytes_ += Bytes(op.output);
    const double kv = Bytes(op.inputs[1]) + Bytes(op.inputs[2]);
    if (kernels_.copies_attention) out_.saved_bytes += kv + Bytes(op.output);
    out_.kv_bytes +=
        kv * std::max(1.0, tp_ / block_.FeaturesOf(op.inputs[1]).count());
    if (job_.training().attention == training::AttentionKernel::kFused) return;
    // Softmax's output, and with dropout its mask and result.
    out_.score_bytes += (attention.dropout > 0 ? 5.0 : 2.0) *
                        block_.FeaturesOf(op.output).count() *
                        job_.training().sequence_length / tp_;
  }

  void Lower(const model::Convolution& convolution, const Op& op) {
    out_.product_flops += convolution.taps * Bytes(op.output);
    saved_.insert(op.inputs[0]);
  }

  void Lower(const model::Scan& scan, const Op& op) {
    out_.product_flops +=
        (2.0 * scan.state_size + scan.chunk_size) * Bytes(op.output);
    saved_.insert(op.inputs.begin(), op.inputs.end());
  }

  void Lower(const model::Dispatch&, const Op& op) {
    ++out_.ep_collectives;
    out_.ep_bytes += WholeBytes(op.output) / tp_;
  }

  void Lower(const model::Combine&, const Op& op) {
    ++out_.ep_collectives;
    out_.ep_bytes += WholeBytes(op.inputs[0]) / tp_;
    saved_.insert(op.inputs[0]);
  }

  void Lower(const model::Embedding&, const Op&) {}
  void Lower(const model::Rotary&, const Op&) {}
  void Lower(const model::Loss&, const Op&) {}

  const Job& job_;
  const Block& block_;
  const training::Kernels kernels_;
  const double tp_;
  LoweredBlock& out_;
  std::set<Value> saved_;
  std::set<Value> gathered_;
  int products_ = 0;
  double selected_bytes_ = 0;
};

absl::StatusOr<LoweredModel> LayOutParameters(const Job& job, Budget& budget) {
  const training::Parallelism& p = job.parallelism();
  // No tensor uses both tp and ep, so one mesh can stand for the two.
  MP_ASSIGN_OR_RETURN(
      const Mesh mesh,
      Mesh::Create({{"tp", p.tp}, {"ep", p.ep}, {"etp", job.expert_tp()}}));
  const auto count = [&](std::span<const model::Parameter> parameters)
      -> absl::StatusOr<ParameterCount> {
    ParameterCount local;
    for (const model::Parameter& parameter : parameters) {
      MP_RETURN_IF_ERROR(budget.Spend(1500));
      MP_ASSIGN_OR_RETURN(const Layout layout,
                          ModelParallelLayout(job, mesh, parameter, "bfloat16",
                                              /*padded=*/true));
      (parameter.of_experts() ? local.expert : local.dense) +=
          SaturatingProduct(layout.LocalShape());
    }
    return local;
  };
  const model::Architecture& model = job.model().architecture();
  LoweredModel lowered;
  lowered.tied = model.tied;
  for (const Block& block : model.layers.kinds) {
    MP_ASSIGN_OR_RETURN(lowered.layers.emplace_back().parameters,
                        count(block.parameters));
  }
  for (const int kind : model.layers.kind_of_layer)
    ++lowered.layers[kind].copies;
  const auto add = [&](std::span<const model::Parameter> parameters,
                       double& sum) -> absl::Status {
    MP_ASSIGN_OR_RETURN(const ParameterCount local, count(parameters));
    sum += local.total();
    return absl::OkStatus();
  };
  MP_RETURN_IF_ERROR(
      add(std::span(model.embedding.parameters).first(1), lowered.embedding));
  MP_RETURN_IF_ERROR(add(model.embedding.parameters, lowered.before_layers));
  MP_RETURN_IF_ERROR(add(model.final_norm.parameters, lowered.after_layers));
  MP_RETURN_IF_ERROR(add(model.head.parameters, lowered.after_layers));
  for (const model::Tower& tower : model.towers) {
    lowered.before_layers +=
        tower.before.parameter_count() + tower.after.parameter_count();
    for (const int kind : tower.layers.kind_of_layer) {
      lowered.before_layers += tower.layers.kinds[kind].parameter_count();
    }
  }
  if (const Op* head = model.head.Find<model::Linear>()) {
    const model::Dim& out = model.head.FeaturesOf(head->output);
    lowered.logits = out.name() == model::DimName::kVocab
                         ? 1.0 * job.padded_vocabulary() / p.tp
                         : out.size();
    lowered.head_flops = 2 * lowered.logits * model.hidden.size();
  }
  return lowered;
}

}  // namespace

ParameterCount LoweredModel::ParametersOn(const training::Pipeline& pipeline,
                                          int64_t stage) const {
  ParameterCount count;
  for (size_t kind = 0; kind < layers.size(); ++kind) {
    const double copies = pipeline.stages[stage].layers_of_kind[kind];
    count.dense += copies * layers[kind].parameters.dense;
    count.expert += copies * layers[kind].parameters.expert;
  }
  if (stage == 0) count.dense += before_layers;
  // On another stage than the first, a tied head is a second copy.
  if (stage == pipeline.head_stage) {
    count.dense += after_layers + (tied && stage > 0 ? embedding : 0);
  }
  return count;
}

double LoweredModel::LargestLayer() const {
  double largest = 0;
  for (const LoweredBlock& layer : layers) {
    largest = std::max(largest, layer.parameters.total());
  }
  return largest;
}

absl::StatusOr<const LoweredModel*> Lowerer::Lower(const Job& job,
                                                   Budget& budget) {
  const training::Parallelism& p = job.parallelism();
  const std::tuple key = {p.tp, p.ep, p.sequence_parallel, p.recompute};
  if (const auto known = models_.find(key); known != models_.end()) {
    return &known->second;
  }
  const std::vector<Block>& kinds = job.model().layers().kinds;
  MP_RETURN_IF_ERROR(
      budget.Reserve(2 * (kinds.size() + 2), sizeof(LoweredBlock)));
  MP_RETURN_IF_ERROR(budget.Spend(3000 * kinds.size()));
  if (!parameters_.contains({p.tp, p.ep})) {
    MP_ASSIGN_OR_RETURN(LoweredModel counted, LayOutParameters(job, budget));
    parameters_[{p.tp, p.ep}] = std::move(counted);
  }
  LoweredModel& model = models_[key] = parameters_[{p.tp, p.ep}];
  for (size_t kind = 0; kind < kinds.size(); ++kind) {
    BlockLowering(job, kinds[kind], model.layers[kind]).Run();
  }
  return &model;
}

double ModelFlopsPerToken(const Job& job) {
  const auto forward = [&](const Block& block) {
    double flops = 0;
    for (const Op& op : block.ops) {
      if (op.As<model::Linear>()) flops += ProductFlops(block, op);
      if (op.As<model::Attention>()) flops += AttentionFlops(job, block, op);
    }
    return flops;
  };
  const model::Stack& layers = job.model().layers();
  double flops = forward(job.model().architecture().head);
  for (size_t kind = 0; kind < layers.kinds.size(); ++kind) {
    flops += forward(layers.kinds[kind]) *
             std::ranges::count(layers.kind_of_layer, static_cast<int>(kind));
  }
  return 3 * flops;
}

}  // namespace meshplan::cost
