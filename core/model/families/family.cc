#include "core/model/families/family.h"

#include <algorithm>
#include <span>
#include <string_view>

#include "core/model/families/deepseek.h"
#include "core/model/families/gemma.h"
#include "core/model/families/gpt2.h"
#include "core/model/families/llama.h"
#include "core/model/families/mistral.h"
#include "core/model/families/qwen.h"

namespace meshplan::model {
namespace {

constexpr Family kFamilies[] = {
    {"deepseek_v3", "DeepseekV3", DeepseekV3},
    {"gemma2", "Gemma2", Gemma2},
    {"gpt2", "GPT2", Gpt2, "LMHeadModel Model ForSequenceClassification"},
    {"kimi_k2", "DeepseekV3", DeepseekV3},
    {"llama", "Llama", Llama},
    {"mistral", "Mistral", Mistral},
    {"mixtral", "Mixtral", Mixtral},
    {"qwen2", "Qwen2", Qwen2},
    {"qwen3", "Qwen3", Qwen3},
    {"qwen3_moe", "Qwen3Moe", Qwen3Moe},
};

}  // namespace

std::span<const Family> Families() { return kFamilies; }

const Family* FindFamily(std::string_view model_type) {
  const Family* found =
      std::ranges::find(kFamilies, model_type, &Family::model_type);
  return found == std::end(kFamilies) ? nullptr : found;
}

}  // namespace meshplan::model
