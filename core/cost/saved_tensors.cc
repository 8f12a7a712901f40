#include "core/cost/saved_tensors.h"

#include <algorithm>
#include <cstdint>
#include <set>
#include <utility>
#include <variant>

#include "core/cost/block_sizes.h"
#include "core/model/block.h"
#include "core/model/dim.h"
#include "core/model/op.h"
#include "core/training/adapters.h"
#include "core/training/execution.h"
#include "core/training/job.h"
#include "core/training/precision.h"
#include "core/training/training.h"

namespace meshplan::cost {
namespace {

using model::Block;
using model::DimName;
using model::Op;
using model::Role;
using model::Value;
using Function = model::Elementwise::Function;

// FlashAttention takes no larger heads.
constexpr int64_t kMaxFlashHeadDim = 256;

class Saver {
 public:
  Saver(const training::Job& job, const training::Kernels& kernels,
        const Block& block, bool is_layer)
      : job_(job),
        kernels_(kernels),
        block_(block),
        sizes_(job, block),
        lora_(job.training().lora.get()),
        is_layer_(is_layer) {}

  SavedTensors Run() && {
    for (Value value = 0; value < std::ssize(block_.activations); ++value) {
      out_.value_bytes.push_back(Elements(value) * (IsFloat32(value) ? 4 : 2));
    }
    out_.ops.resize(block_.ops.size());
    for (index_ = 0; index_ < std::ssize(block_.ops); ++index_) {
      const Op& op = block_.ops[index_];
      if (!op.differentiated) continue;
      std::visit([&](const auto& kind) { Visit(kind, op); }, op.kind);
    }
    return std::move(out_);
  }

 private:
  // The forms in which several ops may save one activation.
  enum Form { kAsItIs, kGathered, kQuantized };

  bool IsLogits(Value value) const {
    return block_.FeaturesOf(value).name() == DimName::kVocab;
  }

  double Elements(Value value) const {
    const double elements = sizes_.Elements(value);
    return kernels_.chunks_logits && IsLogits(value)
               ? std::min(elements, sizes_.Features(0))
               : elements;
  }

  const Op* ProducerOf(Value value) const {
    const int producer = block_.activations[value].producer;
    return producer < 0 ? nullptr : &block_.ops[producer];
  }

  bool IsFloat32(Value value) const {
    const Op* producer = ProducerOf(value);
    if (kernels_.autocast &&
        (producer == nullptr || producer->role == Role::kResidual)) {
      return true;
    }
    // Fused kernels keep the model's own type.
    return block_.activations[value].float32 && !kernels_.fuses_gate;
  }

  void Save(Value value, Form form, double bytes) {
    if (saved_.insert({value, form}).second) {
      out_.tensors.push_back({bytes, index_, value, false, IsLogits(value)});
    }
  }
  // A view keeps all that it is a view of.
  void Save(Value value) {
    // Only FlashAttention's output has its queries' order, which the next
    // product may need a copy of.
    if (const Op* copy = ProducerOf(value);
        !copies_output_ && copy != nullptr && copy->Computes(Function::kCopy) &&
        ProducerOf(copy->inputs[0]) != nullptr &&
        ProducerOf(copy->inputs[0])->As<model::Attention>()) {
      value = copy->inputs[0];
    }
    if (!kernels_.copies_views) value = block_.activations[value].storage;
    Save(value, kAsItIs, out_.value_bytes[value]);
  }
  void SaveOwn(double bytes) { out_.tensors.push_back({bytes, index_}); }
  void SaveScores(double bytes) {
    out_.tensors.push_back(
        {.bytes = bytes, .first_op = index_, .of_scores = true});
  }
  double& workspace() { return out_.ops[index_].workspace_bytes; }

  ForwardPoint SavedSoFar() const {
    ForwardPoint point = {0, 0, out_.fixed_bytes};
    for (const SavedTensor& tensor : out_.tensors) {
      (tensor.of_logits ? point.logit_bytes : point.bytes) += tensor.bytes;
    }
    return point;
  }

  double WeightElements(const model::Linear& linear, const Op& op) const {
    const double matrix = sizes_.Features(op.inputs[0]) *
                          sizes_.Features(op.output) / linear.groups;
    return !sizes_.IsRouted(op.output)
               ? matrix
               : matrix * job_.model().dispatch()->experts /
                     job_.parallelism().ep;
  }

  void Visit(const model::Linear& linear, const Op& op) {
    const Value x = op.inputs[0];
    const double weights = WeightElements(linear, op);
    // A product that is cut by its outputs needs all of the sequence.
    const bool gathers = job_.sequence_shards() > 1 && !sizes_.IsRouted(x) &&
                         !sizes_.IsCut(x) && sizes_.IsCut(op.output);
    const double whole = gathers ? sizes_.Features(x) : Elements(x);
    const bool upcasts = linear.float32 && kernels_.float32_router;
    if (upcasts || (kernels_.autocast && lora_ == nullptr)) {
      out_.fixed_bytes += (upcasts ? 4 : 2) * weights;
    }
    // The input's gradient is whole until its reduce-scatter.
    if (gathers) workspace() += 2 * whole;

    if (lora_ != nullptr) {
      if (is_layer_ && IsAdapted(*lora_, block_, op))
        SaveForAdapter(op, whole, weights);
      return;
    }
    out_.ops[index_].gradients = weights;
    const double quantized = FormatOf(job_.training().precision).operand_bytes;
    const Op* producer = ProducerOf(x);
    if (upcasts && !IsFloat32(x)) {
      SaveOwn(4 * whole);
    } else if (!upcasts && IsFloat32(x)) {
      SaveOwn(2 * whole);
    } else if (gathers && kernels_.keeps_gathered_inputs) {
      Save(x, kGathered, 2 * whole);
    } else if (kernels_.keeps_quantized_inputs && quantized < 2 && is_layer_ &&
               op.role != Role::kRouter &&
               !(producer != nullptr && producer->role == Role::kMixer &&
                 sizes_.IsCut(x))) {
      Save(x, kQuantized, quantized * Elements(x));
    } else {
      Save(x);
    }
    if (gathers && !kernels_.keeps_gathered_inputs) workspace() += 2 * whole;
  }

  // The frozen product saves nothing; B(A(x)) saves x and A(x).
  void SaveForAdapter(const Op& op, double whole, double weights) {
    const Value x = op.inputs[0];
    const double element = kernels_.float32_adapters ? 4 : 2;
    if (op.role == Role::kExperts && kernels_.merges_expert_adapters) {
      // peft makes each BA before any expert runs, that of the first product
      // last, and scales it into a second tensor.
      if (delta_bytes_ == 0) out_.forward.push_back(SavedSoFar());
      out_.forward.back().fixed_bytes +=
          (delta_bytes_ == 0 ? 2 * element : 2) * weights;
      delta_bytes_ += 2 * weights;
      out_.fixed_bytes += 2 * weights;
      out_.ops[index_].gradients = weights;
      return Save(x);
    }
    SaveOwn(element * lora_->rank * std::max(1.0, sizes_.Rows(x)));
    if (kernels_.float32_adapters || IsFloat32(x)) {
      SaveOwn(element * whole);
    } else if (whole > Elements(x)) {
      Save(x, kGathered, 2 * whole);
    } else {
      Save(x);
    }
    // The gradients of its own result and of its own input.
    workspace() += element * (Elements(op.output) + whole);
  }

  void Visit(const model::Norm& norm, const Op& op) {
    using NormForm = model::Norm::Form;
    const Value x = op.inputs[0];
    const double elements = Elements(x);
    const bool centers = norm.kind == model::Norm::Kind::kLayer;
    const double span = norm.span > 0 ? norm.span : sizes_.Features(x);
    if (span > 0) SaveOwn((centers ? 8 : 4) * elements / span);
    if (kernels_.fuses_norms || norm.form == NormForm::kKernel) return Save(x);
    // Its square and its product with the inverse root both read the float32
    // input, less the mean.
    if (IsFloat32(x) && !centers) {
      Save(x);
    } else {
      SaveOwn((centers ? 8 : 4) * elements);
    }
    double normalized = 0;
    if (norm.weight && lora_ == nullptr) {
      normalized =
          norm.form == NormForm::kScaleThenCast || IsFloat32(x) ? 4 : 2;
      SaveOwn(normalized * elements);
    }
    // The square's backward holds five float32 tensors. By then the normalised
    // input and the output's gradient are gone, and the input's is not yet
    // made.
    workspace() += (5 * 4 - normalized - 2 * 2) * elements;
  }

  // A fused chain of elementwise ops saves only what enters it.
  void SaveInput(Value value) {
    const Op* producer = ProducerOf(block_.activations[value].storage);
    if (!kernels_.fuses_gate || producer == nullptr ||
        producer->As<model::Elementwise>() == nullptr ||
        producer->role == Role::kResidual) {
      Save(value);
    }
  }

  void Visit(const model::Elementwise& step, const Op& op) {
    const double bytes = out_.value_bytes[op.output];
    // Those that transformers writes out in several calls save results between.
    const auto save_between = [&](int count) {
      if (kernels_.fuses_gate) return;
      SaveOwn(count * bytes);
      out_.tensors.back().of_logits = IsLogits(op.output);
    };
    switch (step.function) {
      case Function::kView:
      case Function::kCopy:
      case Function::kAdd:
      case Function::kScale:
      case Function::kShift:
      case Function::kSum:
        break;
      case Function::kDropout:
        SaveOwn(Elements(op.output));
        break;
      case Function::kMultiply:
        for (const Value input : op.inputs) SaveInput(input);
        break;
      case Function::kSigmoid:
      case Function::kTanh:
      case Function::kRelu:
      case Function::kSoftmax:
        kernels_.fuses_gate ? SaveInput(op.inputs[0]) : Save(op.output);
        break;
      case Function::kSoftcap:
      case Function::kSquaredRelu:
        kernels_.fuses_gate ? SaveInput(op.inputs[0]) : save_between(1);
        break;
      case Function::kGeluTanhUnfused:
        save_between(2);
        [[fallthrough]];
      case Function::kQuickGelu:
        save_between(1);
        [[fallthrough]];
      case Function::kClamp:
      case Function::kSilu:
      case Function::kGelu:
      case Function::kGeluTanh:
      case Function::kSoftplus:
        SaveInput(op.inputs[0]);
        break;
    }
  }

  void Visit(const model::Attention& attention, const Op& op) {
    const model::Dim& queries = block_.FeaturesOf(op.inputs[0]);
    const model::Dim& keys = block_.FeaturesOf(op.inputs[1]);
    const double length = job_.training().sequence_length;
    const double heads =
        Elements(op.output) / block_.FeaturesOf(op.output).unit();
    const double q = 2 * Elements(op.inputs[0]);
    const double o = 2 * Elements(op.output);
    const bool pytorch = kernels_.pytorch_attention;
    if (job_.training().attention == training::AttentionKernel::kMaterialized ||
        (pytorch && attention.unfused)) {
      return SaveMaterialized(attention, op, heads * length);
    }

    // A mask, or heads that FlashAttention does not take, mean the
    // memory-efficient kernel, which knows no grouped heads.
    const bool masked =
        pytorch && (attention.alibi || attention.indexed ||
                    (attention.window > 0 && attention.window <= length));
    const bool flash =
        !masked &&
        !(pytorch && (queries.unit() > kMaxFlashHeadDim ||
                      queries.unit() != block_.FeaturesOf(op.output).unit()));
    if (masked) SaveOwn(2 * length);
    Save(op.inputs[0]);
    const bool grouped = keys.count() < queries.count();
    if (grouped && (!flash || kernels_.repeats_keys ||
                    (pytorch && attention.repeats_keys))) {
      SaveOwn(q + o);
    } else {
      Save(op.inputs[1]);
      Save(op.inputs[2]);
    }
    Save(op.output);
    SaveScores(4 * heads);  // The logarithm of each row's sum.
    if (kernels_.copies_attention) {
      SaveOwn(2 * (Elements(op.inputs[1]) + Elements(op.inputs[2])) + o);
    }
    if (kernels_.exchanges_heads && job_.parallelism().cp > 1) SaveOwn(o);
    copies_output_ = pytorch && flash;
    // It sums the queries' gradient in float32, and spreads the grouped ones.
    workspace() += 2 * q + (grouped ? q + o : 0);
  }

  void SaveMaterialized(const model::Attention& attention, const Op& op,
                        double scores) {
    // Softmax's output; with dropout its mask and result; a soft cap's tanh.
    const bool float32 =
        kernels_.pytorch_attention && attention.float32_softmax;
    SaveScores(scores * ((float32 ? 6 : 2) +
                         (attention.dropout > 0 ? (float32 ? 1 : 3) : 0) +
                         (attention.softcap > 0 ? 2 : 0)));
    // Softmax's backward holds its result and two gradients of its type.
    workspace() += scores * (float32 ? 6 : 4);
    if (!kernels_.pytorch_attention) {
      for (const Value input : op.inputs) Save(input);
      return;
    }
    // Each batched product copies its operands to one row for each query head.
    SaveOwn(4 * Elements(op.inputs[0]) + 2 * Elements(op.output));
  }

  void Visit(const model::Convolution&, const Op& op) { Save(op.inputs[0]); }

  // Its kernel keeps its inputs and its result, and makes the chunks' states
  // again, with their gradients, in float32.
  void Visit(const model::Scan& scan, const Op& op) {
    for (const Value input : op.inputs) Save(input);
    Save(op.output);
    workspace() += 8 * Elements(op.output) * scan.state_size /
                   std::max<int64_t>(scan.chunk_size, 1);
  }

  // The scores of all experts, and each row's weight and places in two orders.
  void Visit(const model::Dispatch& dispatch, const Op& op) {
    SaveOwn(4.0 * dispatch.experts / job_.sequence_shards() +
            36 * sizes_.Rows(op.output));
    // The product with the weights has their type. Its backward holds three
    // such tensors, of which a 16-bit one is the input's gradient.
    if (job_.traits().runs_transformers && !dispatch.weighs_inputs) {
      weighing_bytes_ = IsFloat32(op.inputs[1]) ? 3 * 4 : 2 * 2;
    }
  }

  void Visit(const model::Combine&, const Op& op) {
    SaveOwn(kernels_.combine_bytes * Elements(op.inputs[0]));
    workspace() += weighing_bytes_ * Elements(op.inputs[0]);
    if (delta_bytes_ == 0) return;
    ForwardPoint& point = out_.forward.emplace_back(SavedSoFar());
    point.bytes +=
        2 * out_.value_bytes[op.inputs[0]];  // Weighed, and put in order.
    point.fixed_bytes += delta_bytes_;
  }

  void Visit(const model::Loss&, const Op& op) {
    const double logits = Elements(op.inputs[0]);
    SaveOwn(kernels_.kept_logit_bytes * logits);
    out_.tensors.back().of_logits = true;
    workspace() +=
        (kernels_.peak_logit_bytes - kernels_.kept_logit_bytes) * logits;
    // Its forward holds 16-bit logits where its backward holds a float32
    // gradient.
    out_.forward.emplace_back(SavedSoFar()).logit_bytes +=
        std::max(workspace() - 2 * logits, 0.0);
  }

  void Visit(const model::Embedding&, const Op&) {}
  void Visit(const model::Rotary&, const Op&) {}

  const training::Job& job_;
  const training::Kernels& kernels_;
  const Block& block_;
  const BlockSizes sizes_;
  const training::Lora* lora_;
  const bool is_layer_;
  int index_ = 0;
  bool copies_output_ = false;
  double weighing_bytes_ =
      0;  // Temporaries for each element of the experts' output.
  double delta_bytes_ = 0;  // The merged adapters' products, BA.
  std::set<std::pair<Value, Form>> saved_;
  SavedTensors out_;
};

}  // namespace

SavedTensors SaveTensors(const training::Job& job,
                         const training::Kernels& kernels, const Block& block,
                         bool is_layer) {
  return Saver(job, kernels, block, is_layer).Run();
}

}  // namespace meshplan::cost
