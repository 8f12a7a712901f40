#ifndef MESHPLAN_CORE_MODEL_CONFIG_READER_H_
#define MESHPLAN_CORE_MODEL_CONFIG_READER_H_

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "nlohmann/json_fwd.hpp"

namespace meshplan::model {

inline constexpr int64_t kMaxLayers = 4096;
// Small enough for the product of two sizes, or of two sums of sizes.
inline constexpr int64_t kMaxSize = int64_t{1} << 30;

// Reads the keys of a Hugging Face config.json, and remembers their faults.
// After a fault it gives a harmless value, so that one pass finds them all.
// Cheap to copy; copies share what they remember.
class ConfigReader {
 public:
  // Spellings of one key. The first that is present counts. The last is the
  // configuration class's own, since transformers lets an alias override it.
  class Key {
   public:
    // NOLINTNEXTLINE(google-explicit-constructor): most keys have one spelling.
    Key(const char* name) : names_{name} {}
    Key(std::initializer_list<const char*> names) : names_(names) {}
    const std::vector<const char*>& names() const { return names_; }
    const char* name() const { return names_.back(); }

   private:
    std::vector<const char*> names_;
  };

  struct Bounds {
    int64_t min = 1;
    int64_t max = kMaxSize;
    std::optional<int64_t> if_null = {};  // Without it, null is a fault.
  };

  // JSON as Python writes it, with Infinity and NaN.
  static absl::StatusOr<ConfigReader> Parse(std::string_view text);

  // A size that shapes tensors. If it is absent, the default is noted, and a
  // key that looks like it is a fault.
  int64_t Size(const Key& key, int64_t if_absent) {
    return Size(key, if_absent, {});
  }
  int64_t Size(const Key& key, int64_t if_absent, const Bounds& bounds);
  // The same for a size that follows from others when it is absent or null, as
  // most models leave it. That is not noted.
  int64_t DerivedSize(const Key& key, int64_t derived);
  // Any other whole number, such as a window or a period.
  int64_t Integer(const Key& key, int64_t if_absent, const Bounds& bounds);

  // For these, null is false, 0 or empty.
  bool Switch(const Key& key, bool if_absent = false);
  double Number(const Key& key, double if_absent);
  std::string Text(const Key& key, std::string_view if_absent = "");
  // Nothing if it is absent or null. True and false are 1 and 0.
  std::optional<std::vector<int64_t>> Integers(const Key& key);
  std::optional<std::vector<std::string>> Texts(const Key& key);

  // An object within this one; empty if it is absent or null.
  ConfigReader Nested(const Key& key);

  // Whether it is present and not null.
  bool Has(const Key& key) const;
  bool IsList(const Key& key) const;
  bool IsText(const Key& key) const;
  int64_t key_count() const;
  std::vector<std::string> Keys() const;

  template <typename... Parts>
  void Refuse(std::string_view key, const Parts&... message) {
    AddFault(key, absl::StrCat(message...));
  }
  // For a default that shapes tensors, and that is not a size.
  void NoteDefault(std::string_view key, std::string_view value);
  // Refuses `key` unless its value divides another.
  void RequireDivides(std::string_view key, int64_t divisor,
                      std::string_view other_key, int64_t value);

  // Once all is read: INVALID_ARGUMENT with every fault, misspelt and misplaced
  // sizes among them.
  absl::Status Finish();
  // "vocab_size = 32000", for each size that took its default.
  std::vector<std::string> Defaults() const;

 private:
  struct Shared;

  ConfigReader(std::shared_ptr<Shared> shared, const nlohmann::json* object,
               std::string path)
      : shared_(std::move(shared)), object_(object), path_(std::move(path)) {}

  // Marks every spelling as read. Sets `name` to the one that counts.
  const nlohmann::json* Find(const Key& key, std::string_view& name);
  int64_t ReadSize(const Key& key, int64_t if_absent, const Bounds& bounds,
                   bool noted);
  void AddFault(std::string_view key, const std::string& message);
  void RefuseType(std::string_view key, const nlohmann::json& value,
                  std::string_view wanted);

  std::shared_ptr<Shared> shared_;
  const nlohmann::json* object_;
  std::string path_;  // Empty, or such as "text_config.".
};

}  // namespace meshplan::model

#endif  // MESHPLAN_CORE_MODEL_CONFIG_READER_H_
