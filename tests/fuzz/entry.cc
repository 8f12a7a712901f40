// libFuzzer's entry points. MESHPLAN_FUZZ_TARGET names the target.

#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <iterator>
#include <memory>
#include <random>
#include <string>

#include "absl/base/log_severity.h"
#include "absl/log/globals.h"
#include "core/base/arithmetic.h"
#include "google/protobuf/descriptor.h"
#include "google/protobuf/message.h"
#include "tests/fuzz/targets.h"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

namespace meshplan {
namespace {

using ::google::protobuf::FieldDescriptor;
using ::google::protobuf::Message;

const FuzzTarget& Target() {
  static const FuzzTarget& target =
      FuzzTargets().at(std::getenv("MESHPLAN_FUZZ_TARGET"));
  return target;
}

int64_t AwkwardNumber(std::mt19937& random) {
  constexpr int64_t kAwkward[] = {-1,
                                  kMaxInt64,
                                  -kMaxInt64 - 1,
                                  int64_t{1} << 31,
                                  int64_t{1} << 32,
                                  int64_t{1} << 62,
                                  720720,
                                  1 << 20};
  return random() % 4 == 0 ? kAwkward[random() % std::size(kAwkward)]
                           : random() % (random() % 2 == 0 ? 5 : 33);
}

// Changes one field, somewhere. Changing bytes would mostly break the framing.
void MutateField(Message& message, std::mt19937& random) {
  const FieldDescriptor* field = message.GetDescriptor()->field(
      random() % message.GetDescriptor()->field_count());
  const google::protobuf::Reflection& fields = *message.GetReflection();
  const bool repeated = field->is_repeated();
  const int size = repeated ? fields.FieldSize(message, field) : 0;
  if (random() % 8 == 0) {
    return size > 0 ? fields.RemoveLast(&message, field)
                    : fields.ClearField(&message, field);
  }
  const int index =
      size > 0 && random() % 3 != 0 ? static_cast<int>(random() % size) : -1;
  const auto store = [&](auto set, auto set_at, auto add, auto value) {
    if (!repeated) return (fields.*set)(&message, field, value);
    return index < 0 ? (fields.*add)(&message, field, value)
                     : (fields.*set_at)(&message, field, index, value);
  };
  using google::protobuf::Reflection;
  switch (field->cpp_type()) {
    case FieldDescriptor::CPPTYPE_MESSAGE: {
      Message* inner =
          !repeated   ? fields.MutableMessage(&message, field)
          : index < 0 ? fields.AddMessage(&message, field)
                      : fields.MutableRepeatedMessage(&message, field, index);
      if (repeated && index < 0 && size > 0) {
        inner->CopyFrom(fields.GetRepeatedMessage(message, field, 0));
      }
      return MutateField(*inner, random);
    }
    case FieldDescriptor::CPPTYPE_STRING: {
      std::string text =
          !repeated  ? fields.GetString(message, field)
          : size > 0 ? fields.GetRepeatedString(message, field, random() % size)
                     : "dp";
      const size_t length = text.size();
      text.resize(length + 16);
      text.resize(LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(text.data()),
                                   length, text.size()));
      if (!repeated) return fields.SetString(&message, field, text);
      return index < 0 ? fields.AddString(&message, field, text)
                       : fields.SetRepeatedString(&message, field, index, text);
    }
    case FieldDescriptor::CPPTYPE_INT64:
      return store(&Reflection::SetInt64, &Reflection::SetRepeatedInt64,
                   &Reflection::AddInt64, AwkwardNumber(random));
    case FieldDescriptor::CPPTYPE_INT32:
      return store(&Reflection::SetInt32, &Reflection::SetRepeatedInt32,
                   &Reflection::AddInt32, AwkwardNumber(random));
    case FieldDescriptor::CPPTYPE_ENUM:
      return store(&Reflection::SetEnumValue, &Reflection::SetRepeatedEnumValue,
                   &Reflection::AddEnumValue, random() % 7);
    case FieldDescriptor::CPPTYPE_DOUBLE: {
      constexpr double kScales[] = {1, 1, 0.01, 1e300, 1e-310, NAN};
      return store(
          &Reflection::SetDouble, &Reflection::SetRepeatedDouble,
          &Reflection::AddDouble,
          AwkwardNumber(random) * kScales[random() % std::size(kScales)]);
    }
    default:
      return store(&Reflection::SetBool, &Reflection::SetRepeatedBool,
                   &Reflection::AddBool, random() % 2 == 0);
  }
}

size_t Mutate(uint8_t* data, size_t size, size_t max_size, unsigned seed) {
  std::mt19937 random(seed);
  const std::unique_ptr<Message> message(Target().input ? Target().input->New()
                                                        : nullptr);
  if (message == nullptr || random() % 10 == 0 ||
      !message->ParseFromArray(data, size)) {
    return LLVMFuzzerMutate(data, size, max_size);
  }
  MutateField(*message, random);
  return message->SerializeToArray(data, max_size) ? message->ByteSizeLong()
                                                   : size;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  absl::SetMinLogLevel(absl::LogSeverityAtLeast::kFatal);
  Target().run({reinterpret_cast<const char*>(data), size});
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size,
                                          size_t max_size, unsigned seed) {
  return Mutate(data, size, max_size, seed);
}

}  // namespace meshplan
