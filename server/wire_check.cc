#include "server/wire_check.h"

#include <algorithm>
#include <cstdint>

#include "absl/container/inlined_vector.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "core/base/budget.h"
#include "core/base/status_macros.h"
#include "core/base/text.h"
#include "google/protobuf/descriptor.h"
#include "google/protobuf/io/coded_stream.h"
#include "google/protobuf/wire_format_lite.h"
#include "proto/api.h"

namespace meshplan {
namespace {

using ::google::protobuf::Descriptor;
using ::google::protobuf::FieldDescriptor;
using ::google::protobuf::io::CodedInputStream;

using Wire = ::google::protobuf::internal::WireFormatLite;

// Each allows for the slack of a growing list, and for the core's own copy.
constexpr int64_t kBytesPerNumber = 20;
constexpr int64_t kBytesPerString = 96;
constexpr int64_t kBytesPerField = 40;

class Walker {
 public:
  Walker(CodedInputStream& input, Budget& budget)
      : input_(input), budget_(budget) {}

  int64_t memory() const { return memory_; }

  // No request type contains itself, so the depth is bounded.
  absl::Status Walk(const Descriptor& type, int length, bool in_output) {
    const bool is_plan = type.full_name() == "meshplan.v1.Plan";
    memory_ += kBytesPerField * (type.field_count() + 1);
    absl::InlinedVector<int64_t, 16> counts(type.field_count());
    const CodedInputStream::Limit outer = input_.PushLimit(length);
    while (input_.BytesUntilLimit() > 0) {
      MP_RETURN_IF_ERROR(budget_.Spend(40));
      const uint32_t tag = input_.ReadTag();
      if (tag < 8) return Malformed(type);
      const FieldDescriptor* field = type.FindFieldByNumber(tag >> 3);
      const bool output =
          in_output ||
          (is_plan && (field == nullptr || !IsInputOfPlan(*field)));
      if (field == nullptr && output) {
        MP_RETURN_IF_ERROR(SkipUnknown(type, tag));
        continue;
      }
      if (field == nullptr) {
        return InvalidArgument("cannot parse the request: ", type.name(),
                               " has no field number ", tag >> 3,
                               "; is the client newer than the server?");
      }
      int64_t& count = counts[field->index()];
      MP_RETURN_IF_ERROR(WalkField(*field, tag & 7, output, count));
      MP_RETURN_IF_ERROR(
          budget_.limits().list_length.Check(field->name(), count));
    }
    input_.PopLimit(outer);
    return absl::OkStatus();
  }

 private:
  static absl::Status Malformed(const Descriptor& type) {
    return InvalidArgument("cannot parse the request: the bytes are not a ",
                           type.name());
  }

  // The parser will keep it, as an unknown field.
  absl::Status SkipUnknown(const Descriptor& type, uint32_t tag) {
    const int start = input_.CurrentPosition();
    if (Wire::GetTagWireType(tag) == Wire::WIRETYPE_START_GROUP ||
        !Wire::SkipField(&input_, tag)) {
      return Malformed(type);
    }
    memory_ +=
        kBytesPerString + int64_t{3} * (input_.CurrentPosition() - start);
    return absl::OkStatus();
  }

  // Adds the items that it passes to `count`.
  absl::Status WalkField(const FieldDescriptor& field, int wire_type,
                         bool output, int64_t& count) {
    const Wire::WireType scalar =
        Wire::WireTypeForFieldType(static_cast<Wire::FieldType>(field.type()));
    const bool delimited = wire_type == Wire::WIRETYPE_LENGTH_DELIMITED;
    uint64_t value = 0;
    if ((wire_type != scalar && !(delimited && field.is_packable())) ||
        !(delimited ? input_.ReadVarint64(&value)
                    : Wire::SkipField(&input_,
                                      Wire::MakeTag(field.number(), scalar)))) {
      return Malformed(*field.containing_type());
    }
    if (wire_type == scalar) ++count;
    if (!delimited) {
      memory_ += kBytesPerNumber;
      return absl::OkStatus();
    }
    if (value > static_cast<uint64_t>(input_.BytesUntilLimit())) {
      return Malformed(*field.containing_type());
    }
    const int length = value;
    if (field.message_type() != nullptr) {
      return Walk(*field.message_type(), length, output);
    }
    if (scalar == Wire::WIRETYPE_VARINT) {
      return WalkPacked(field, length, count);
    }
    if (field.is_packable()) {
      count += length / (scalar == Wire::WIRETYPE_FIXED64 ? 8 : 4);
    }
    const int copies = field.type() == FieldDescriptor::TYPE_BYTES ? 1 : 3;
    memory_ += kBytesPerString + int64_t{copies} * length;
    return input_.Skip(length) ? absl::OkStatus()
                               : Malformed(*field.containing_type());
  }

  absl::Status WalkPacked(const FieldDescriptor& field, int length,
                          int64_t& count) {
    const int64_t earlier = count;
    while (length > 0) {
      const void* data;
      int size;
      if (!input_.GetDirectBufferPointer(&data, &size)) {
        return Malformed(*field.containing_type());
      }
      size = std::min({size, length, 1 << 16});
      MP_RETURN_IF_ERROR(budget_.Spend(size));
      const auto* bytes = static_cast<const uint8_t*>(data);
      count += std::count_if(bytes, bytes + size,
                             [](uint8_t byte) { return byte < 0x80; });
      input_.Skip(size);
      length -= size;
    }
    memory_ += (count - earlier) * kBytesPerNumber;
    return absl::OkStatus();
  }

  CodedInputStream& input_;
  Budget& budget_;
  int64_t memory_ = 0;
};

}  // namespace

absl::StatusOr<int64_t> CheckWireFormat(
    const Descriptor& type, google::protobuf::io::ZeroCopyInputStream& bytes,
    int length, Budget& budget) {
  CodedInputStream input(&bytes);
  Walker walker(input, budget);
  MP_RETURN_IF_ERROR(walker.Walk(type, length, /*in_output=*/false));
  return walker.memory();
}

}  // namespace meshplan
