#include "core/hardware/devices.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "core/base/text.h"

namespace meshplan::hardware {
namespace {

// Drivers and catalogues differ by a few percent on one device's memory, and
// the variants of a family by 15% or more.
constexpr double kLeastShareOfMemory = 0.95;
constexpr size_t kMaxProductBytes = 256;

enum class Form { kUnstated, kModule, kPcie, kNvl };

// What the name of a product says.
struct Product {
  std::string_view vendor;
  std::string family;  // "h100"
  std::string rest;    // The words that were not understood.
  Form form = Form::kUnstated;
  std::optional<int64_t> memory_bytes;
  bool shared = false;
};

bool IsOneOf(std::string_view word,
             std::initializer_list<std::string_view> words) {
  return std::ranges::find(words, word) != words.end();
}

// "mi300x" is "mi", "300" and "x".
struct Word {
  explicit Word(std::string_view text) {
    const auto digits = std::ranges::find_if(text, absl::ascii_isdigit);
    const auto end = std::find_if_not(digits, text.end(), absl::ascii_isdigit);
    head = {text.begin(), digits};
    number = {digits, end};
    tail = {end, text.end()};
  }

  std::string_view head;
  std::string_view number;
  std::string_view tail;
};

// Whether `text` says how the device is built or shared, or by whom.
bool ReadQualifier(std::string_view text, Product& product) {
  const Word word(text);
  if (IsOneOf(text, {"nvidia", "tesla", "geforce", "quadro"})) {
    product.vendor = "nvidia";
  } else if (IsOneOf(text, {"amd", "instinct", "radeon"})) {
    product.vendor = "amd";
  } else if (IsOneOf(text, {"pcie", "nvl"})) {
    product.form = text == "nvl" ? Form::kNvl : Form::kPcie;
  } else if (IsOneOf(word.head, {"sxm", "nvlink"}) || text == "hbm3") {
    // Of the H100s, only the module has HBM3 in its name.
    if (product.form == Form::kUnstated) product.form = Form::kModule;
  } else if (IsOneOf(text, {"shared", "mig", "grid"}) ||
             (word.head.empty() && word.number.size() == 1 &&
              word.tail == "g")) {
    // A MIG profile is written as in 3g.40gb.
    product.shared = true;
  } else if (int32_t size; word.head.empty() &&
                           IsOneOf(word.tail, {"g", "gb", "gib"}) &&
                           absl::SimpleAtoi(word.number, &size)) {
    product.memory_bytes = int64_t{size} << 30;
  } else {
    return text == "gpu";
  }
  return true;
}

// Whether `text` is a model number such as a10g or mi300x, or h100pcie.
bool ReadFamily(std::string_view text, Product& product) {
  Word word(text);
  const bool amd = word.head == "mi";
  if (word.number.empty() ||
      !(amd || IsOneOf(word.head,
                       {"a", "b", "gb", "gh", "h", "k", "l", "p", "t", "v"}))) {
    return false;
  }
  // AMD's driver calls an MI325X an MI325.
  if ((amd && word.tail == "x") || ReadQualifier(word.tail, product)) {
    word.tail = "";
  }
  product.family = absl::StrCat(word.head, word.number, word.tail);
  if (product.vendor.empty()) product.vendor = amd ? "amd" : "nvidia";
  return true;
}

Product ReadProduct(std::string_view name) {
  std::string text = absl::AsciiStrToLower(name.substr(0, kMaxProductBytes));
  std::ranges::replace_if(
      text, [](char c) { return !absl::ascii_isalnum(c); }, ' ');
  Product product;
  // GKE's name for the smaller of the two.
  if (text == "nvidia tesla a100") text += " 40gb";
  for (const std::string_view word :
       absl::StrSplit(text, ' ', absl::SkipEmpty())) {
    if (!ReadQualifier(word, product) &&
        !(product.family.empty() && ReadFamily(word, product))) {
      absl::StrAppend(&product.rest, word);
    }
  }
  // A name without a model number, such as RTX-PRO-6000, is its own family.
  if (product.family.empty()) product.family = product.rest;
  return product;
}

bool IsOtherType(const Product& has, const Product& needs) {
  if (!has.vendor.empty() && !needs.vendor.empty() &&
      has.vendor != needs.vendor) {
    return true;
  }
  if (has.family.empty() || needs.family.empty()) return false;
  // These come as modules on an NVLink board, which their plain name means in a
  // plan, and as cards, which are slower and linked in pairs or fours at best.
  const bool has_forms =
      IsOneOf(needs.family, {"v100", "a100", "a800", "h100", "h800", "h200"});
  return has.family != needs.family ||
         (has_forms && has.form != Form::kUnstated &&
          has.form !=
              (needs.form == Form::kUnstated ? Form::kModule : needs.form));
}

}  // namespace

DeviceMatch MatchDevices(const Devices& devices, const DeviceNeed& need) {
  const Product has = ReadProduct(devices.product);
  if (devices.shared || has.shared) {
    return {"its GPUs are time slices or partitions"};
  }
  if (IsOtherType(has, ReadProduct(need.product))) {
    return {absl::StrCat("its GPUs are ", Quote(devices.product), ", not ",
                         Quote(need.product))};
  }
  if (devices.count && *devices.count < need.count) {
    return {absl::StrCat("has ", *devices.count, " of the ", need.count,
                         " GPUs needed")};
  }
  if (const std::optional<int64_t> memory =
          devices.memory_bytes ? devices.memory_bytes : has.memory_bytes;
      memory && *memory < kLeastShareOfMemory * need.memory_bytes) {
    return {absl::StrCat("its GPUs have ", FormatBytes(*memory), ", not ",
                         FormatBytes(need.memory_bytes))};
  }
  return {.identified = !has.family.empty()};
}

bool NamesProduct(std::string_view name, std::string_view profile,
                  int64_t memory_bytes) {
  Product has = ReadProduct(name);
  // A name that states no form means the module, where a family has several.
  if (has.form == Form::kUnstated) has.form = Form::kModule;
  // A name may count the memory in decimal gigabytes.
  const double memory =
      1.0 * has.memory_bytes.value_or(memory_bytes) / memory_bytes;
  return !has.shared && !has.family.empty() &&
         !IsOtherType(has, ReadProduct(profile)) &&
         kLeastShareOfMemory <= memory && memory <= 1.1;
}

}  // namespace meshplan::hardware
