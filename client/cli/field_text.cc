#include "client/cli/field_text.h"

#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "core/base/status_macros.h"
#include "core/base/text.h"
#include "formats/files.h"
#include "formats/lists.h"
#include "google/protobuf/descriptor.h"
#include "google/protobuf/message.h"

namespace meshplan::cli {
namespace {

using ::google::protobuf::FieldDescriptor;
using ::google::protobuf::Message;

// "nested-ceil" for UNEVEN_NESTED_CEIL, for all values but the unspecified one.
std::vector<std::string> ChoicesOf(
    const google::protobuf::EnumDescriptor& type) {
  const size_t prefix = type.value(0)->name().rfind('_') + 1;
  std::vector<std::string> choices;
  for (int i = 1; i < type.value_count(); ++i) {
    choices.push_back(absl::StrReplaceAll(
        absl::AsciiStrToLower(type.value(i)->name().substr(prefix)),
        {{"_", "-"}}));
  }
  return choices;
}

absl::Status SetEnum(Message& message, const FieldDescriptor& field,
                     const std::string& text) {
  const std::vector<std::string> choices = ChoicesOf(*field.enum_type());
  const std::string typed = absl::StrReplaceAll(
      absl::AsciiStrToLower(absl::StripAsciiWhitespace(text)), {{"_", "-"}});
  for (size_t i = 0; i < choices.size(); ++i) {
    const google::protobuf::EnumValueDescriptor* value =
        field.enum_type()->value(i + 1);
    if (typed != choices[i] && !absl::EqualsIgnoreCase(text, value->name())) {
      continue;
    }
    message.GetReflection()->SetEnum(&message, &field, value);
    return absl::OkStatus();
  }
  return InvalidArgument(Quote(text), " is not one of ",
                         absl::StrJoin(choices, ", "));
}

absl::StatusOr<double> ParseNumber(const std::string& text) {
  if (double value; absl::SimpleAtod(text, &value)) return value;
  return InvalidArgument(Quote(text), " is not a number");
}

absl::Status SetList(Message& message, const FieldDescriptor& field,
                     const std::string& argument) {
  const google::protobuf::Reflection& fields = *message.GetReflection();
  MP_ASSIGN_OR_RETURN(const std::string text, TextOrFile(argument));
  if (field.cpp_type() == FieldDescriptor::CPPTYPE_INT64) {
    MP_ASSIGN_OR_RETURN(const std::vector<int64_t> values,
                        field.name().ends_with("_ids") ? ParseIds(text)
                        : field.name().ends_with("shape")
                            ? ParseShape(text)
                            : ParseIntegers(text));
    for (int64_t value : values) fields.AddInt64(&message, &field, value);
    return absl::OkStatus();
  }
  MP_ASSIGN_OR_RETURN(const std::vector<std::string> items, ParseList(text));
  for (const std::string& item : items) {
    if (field.cpp_type() == FieldDescriptor::CPPTYPE_STRING) {
      fields.AddString(&message, &field, item);
    } else {
      MP_ASSIGN_OR_RETURN(const double value, ParseNumber(item));
      fields.AddDouble(&message, &field, value);
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status SetField(Message& message, const FieldDescriptor& field,
                      const std::string& text) {
  const google::protobuf::Reflection& fields = *message.GetReflection();
  if (field.is_repeated()) return SetList(message, field, text);
  if (field.cpp_type() == FieldDescriptor::CPPTYPE_ENUM) {
    return SetEnum(message, field, text);
  }
  if (field.cpp_type() == FieldDescriptor::CPPTYPE_STRING) {
    fields.SetString(&message, &field, text);
  } else if (bool yes = false;
             field.cpp_type() == FieldDescriptor::CPPTYPE_BOOL) {
    if (!absl::SimpleAtob(text, &yes))
      return InvalidArgument(Quote(text), " is not true or false");
    fields.SetBool(&message, &field, yes);
  } else if (field.cpp_type() == FieldDescriptor::CPPTYPE_DOUBLE) {
    MP_ASSIGN_OR_RETURN(const double value, ParseNumber(text));
    fields.SetDouble(&message, &field, value);
  } else {
    MP_ASSIGN_OR_RETURN(const int64_t value, ParseInteger(text));
    const bool wide = field.cpp_type() == FieldDescriptor::CPPTYPE_INT64;
    if (!wide && !std::in_range<int32_t>(value)) {
      return InvalidArgument(value, " does not fit in 32 bits");
    }
    if (wide) {
      fields.SetInt64(&message, &field, value);
    } else {
      fields.SetInt32(&message, &field, value);
    }
  }
  return absl::OkStatus();
}

std::string TypeNameOf(const FieldDescriptor& field) {
  if (field.is_repeated()) return "LIST";
  if (field.enum_type() != nullptr) {
    return absl::StrJoin(ChoicesOf(*field.enum_type()), "|");
  }
  return field.cpp_type() == FieldDescriptor::CPPTYPE_STRING ? "TEXT" : "N";
}

absl::StatusOr<std::string> TextOrFile(const std::string& text) {
  if (!text.starts_with('@')) return text;
  MP_ASSIGN_OR_RETURN(std::string content, ReadText(text.substr(1)));
  // A failed export must not pass for "none".
  if (absl::StripAsciiWhitespace(content).empty()) {
    return InFile(text.substr(1), InvalidArgument("is empty"));
  }
  return content;
}

}  // namespace meshplan::cli
