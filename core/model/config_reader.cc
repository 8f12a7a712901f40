#include "core/model/config_reader.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "core/base/json.h"
#include "core/base/status_macros.h"
#include "core/base/text.h"
#include "core/base/violations.h"
#include "core/model/key_spelling.h"
#include "nlohmann/json.hpp"

namespace meshplan::model {
namespace {

using Json = nlohmann::json;

// Python's words for numbers that JSON lacks become text, which is a fault
// only in a key that is read.
std::string QuoteNonFinite(std::string_view text) {
  std::string json;
  bool quoted = false;
  for (size_t i = 0; i < text.size(); ++i) {
    if (!quoted && (text[i] == '-' || text[i] == 'I' || text[i] == 'N')) {
      for (const std::string_view word : {"-Infinity", "Infinity", "NaN"}) {
        if (!text.substr(i).starts_with(word)) continue;
        absl::StrAppend(&json, "\"", word, "\"");
        i += word.size();
      }
      if (i == text.size()) break;
    }
    quoted ^= text[i] == '"';
    json.push_back(text[i]);
    if (text[i] == '\\' && i + 1 < text.size()) json.push_back(text[++i]);
  }
  return json;
}

bool IsWhole(const Json& value, int64_t min, int64_t max) {
  if (!value.is_number()) return false;
  const double number = value.get<double>();
  return number == std::floor(number) && min <= number && number <= max;
}

}  // namespace

struct ConfigReader::Shared {
  struct AbsentSize {
    std::string path;
    Key key;
    int64_t value;
    bool noted;
    const Json* object;
  };

  // The first key that was not read and could be meant for `size`. Objects that
  // were read have sizes of their own, so only those that were not are entered.
  std::optional<std::string> FindStray(const AbsentSize& size,
                                       const Json& object,
                                       const std::string& path) const {
    for (const auto& item : object.items()) {
      if (read.contains(&item.value())) continue;
      if (item.value().is_object()) {
        auto stray =
            FindStray(size, item.value(), absl::StrCat(path, item.key(), "."));
        if (stray) return stray;
      } else if (item.value().is_number() || item.value().is_string()) {
        for (const char* name : size.key.names()) {
          if (CouldMean(item.key(), name)) return path + item.key();
        }
      }
    }
    return std::nullopt;
  }

  Json root;
  Json empty = Json::object();
  std::set<const Json*> read;
  std::vector<AbsentSize> absent;
  std::vector<std::string> other_defaults;
  Violations faults;
};

absl::StatusOr<ConfigReader> ConfigReader::Parse(std::string_view text) {
  auto shared = std::make_shared<Shared>();
  MP_ASSIGN_OR_RETURN(shared->root, ParseJson(QuoteNonFinite(text)));
  const Json* object =
      shared->root.is_object() ? &shared->root : &shared->empty;
  return ConfigReader(std::move(shared), object, "");
}

const Json* ConfigReader::Find(const Key& key, std::string_view& name) {
  const Json* first = nullptr;
  for (const char* spelling : key.names()) {
    const auto found = object_->find(spelling);
    if (found == object_->end()) continue;
    shared_->read.insert(&*found);
    if (first != nullptr) continue;
    first = &*found;
    name = spelling;
  }
  return first;
}

void ConfigReader::AddFault(std::string_view key, const std::string& message) {
  // Each kind of layer reads its keys again.
  const std::string field = absl::StrCat(path_, key);
  if (std::ranges::count(shared_->faults.items(), field, &Violation::field) ==
      0) {
    shared_->faults.Add("BAD_VALUE", field, message);
  }
}

void ConfigReader::RefuseType(std::string_view key, const Json& value,
                              std::string_view wanted) {
  Refuse(key, Abbreviate(DumpJson(value), 40), " is not ", wanted);
}

int64_t ConfigReader::Integer(const Key& key, int64_t if_absent,
                              const Bounds& bounds) {
  std::string_view name;
  const Json* value = Find(key, name);
  if (value == nullptr) return if_absent;
  if (value->is_null() && bounds.if_null) return *bounds.if_null;
  if (IsWhole(*value, bounds.min, bounds.max)) return value->get<int64_t>();
  RefuseType(
      name, *value,
      absl::StrCat("a whole number from ", bounds.min, " to ", bounds.max));
  return std::max<int64_t>(bounds.min, 1);
}

int64_t ConfigReader::ReadSize(const Key& key, int64_t if_absent,
                               const Bounds& bounds, bool noted) {
  std::string_view name;
  const auto is_known = [&](const Shared::AbsentSize& size) {
    return size.path == path_ &&
           std::string_view(size.key.name()) == key.name();
  };
  if (Find(key, name) == nullptr &&
      std::ranges::none_of(shared_->absent, is_known)) {
    shared_->absent.push_back({path_, key, if_absent, noted, object_});
  }
  return Integer(key, if_absent, bounds);
}

int64_t ConfigReader::Size(const Key& key, int64_t if_absent,
                           const Bounds& bounds) {
  return ReadSize(key, if_absent, bounds, /*noted=*/true);
}

int64_t ConfigReader::DerivedSize(const Key& key, int64_t derived) {
  const int64_t size =
      ReadSize(key, derived, {.if_null = derived}, /*noted=*/false);
  if (size >= 1 && size <= kMaxSize) return size;
  Refuse(key.name(), "is absent, and the other sizes make it ", size);
  return 1;
}

bool ConfigReader::Switch(const Key& key, bool if_absent) {
  std::string_view name;
  const Json* value = Find(key, name);
  if (value == nullptr) return if_absent;
  if (value->is_boolean()) return value->get<bool>();
  if (!value->is_null()) RefuseType(name, *value, "true or false");
  return false;
}

double ConfigReader::Number(const Key& key, double if_absent) {
  std::string_view name;
  const Json* value = Find(key, name);
  if (value == nullptr) return if_absent;
  if (value->is_number()) return value->get<double>();
  if (!value->is_null()) RefuseType(name, *value, "a finite number");
  return 0;
}

std::string ConfigReader::Text(const Key& key, std::string_view if_absent) {
  std::string_view name;
  const Json* value = Find(key, name);
  if (value == nullptr) return std::string(if_absent);
  if (value->is_string()) return value->get<std::string>();
  if (!value->is_null()) RefuseType(name, *value, "text");
  return "";
}

std::optional<std::vector<int64_t>> ConfigReader::Integers(const Key& key) {
  std::string_view name;
  const Json* value = Find(key, name);
  if (value == nullptr || value->is_null()) return std::nullopt;
  if (!value->is_array() || !std::ranges::all_of(*value, [](const Json& item) {
        return item.is_boolean() || IsWhole(item, -kMaxSize, kMaxSize);
      })) {
    RefuseType(name, *value, "a list of whole numbers");
    return std::nullopt;
  }
  std::vector<int64_t> numbers;
  for (const Json& item : *value) {
    numbers.push_back(item.is_boolean() ? item.get<bool>()
                                        : item.get<int64_t>());
  }
  return numbers;
}

std::optional<std::vector<std::string>> ConfigReader::Texts(const Key& key) {
  std::string_view name;
  const Json* value = Find(key, name);
  if (value == nullptr || value->is_null()) return std::nullopt;
  if (!value->is_array() || !std::ranges::all_of(*value, &Json::is_string)) {
    RefuseType(name, *value, "a list of texts");
    return std::nullopt;
  }
  return value->get<std::vector<std::string>>();
}

ConfigReader ConfigReader::Nested(const Key& key) {
  std::string_view name = key.name();
  const Json* value = Find(key, name);
  if (value != nullptr && !value->is_null() && !value->is_object()) {
    RefuseType(name, *value, "an object");
  }
  return {shared_,
          value != nullptr && value->is_object() ? value : &shared_->empty,
          absl::StrCat(path_, name, ".")};
}

bool ConfigReader::Has(const Key& key) const {
  return std::ranges::any_of(key.names(), [&](const char* name) {
    return object_->contains(name) && !object_->at(name).is_null();
  });
}

bool ConfigReader::IsList(const Key& key) const {
  return std::ranges::any_of(key.names(), [&](const char* name) {
    return object_->contains(name) && object_->at(name).is_array();
  });
}

bool ConfigReader::IsText(const Key& key) const {
  return std::ranges::any_of(key.names(), [&](const char* name) {
    return object_->contains(name) && object_->at(name).is_string();
  });
}

std::vector<std::string> ConfigReader::Keys() const {
  std::vector<std::string> keys;
  for (const auto& item : object_->items()) keys.push_back(item.key());
  return keys;
}

int64_t ConfigReader::key_count() const { return object_->size(); }

void ConfigReader::NoteDefault(std::string_view key, std::string_view value) {
  shared_->other_defaults.push_back(absl::StrCat(path_, key, " = ", value));
}

void ConfigReader::RequireDivides(std::string_view key, int64_t divisor,
                                  std::string_view other_key, int64_t value) {
  if (value % divisor != 0) {
    Refuse(key, divisor, " does not divide ", other_key, " ", value);
  }
}

absl::Status ConfigReader::Finish() {
  for (const Shared::AbsentSize& size : shared_->absent) {
    // Without its own object, a size may have been left one level up.
    const std::optional<std::string> stray =
        size.object == &shared_->empty && size.path == "text_config."
            ? shared_->FindStray(size, shared_->root, "")
            : shared_->FindStray(size, *size.object, size.path);
    if (!stray) continue;
    shared_->faults.Add("MISSPELT", size.path + size.key.name(),
                        "is absent, so transformers would take ", size.value,
                        " and pass over ", Quote(*stray),
                        "; rename or move that key");
  }
  return shared_->faults.ToStatus();
}

std::vector<std::string> ConfigReader::Defaults() const {
  std::vector<std::string> defaults = shared_->other_defaults;
  for (const Shared::AbsentSize& size : shared_->absent) {
    if (!size.noted) continue;
    defaults.push_back(
        absl::StrCat(size.path, size.key.name(), " = ", size.value));
  }
  return defaults;
}

}  // namespace meshplan::model
