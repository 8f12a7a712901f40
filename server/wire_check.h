#ifndef MESHPLAN_SERVER_WIRE_CHECK_H_
#define MESHPLAN_SERVER_WIRE_CHECK_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "core/base/budget.h"
#include "google/protobuf/descriptor.h"
#include "google/protobuf/io/zero_copy_stream.h"

namespace meshplan {

// Walks a request's `length` bytes without building anything, and gives a bound
// on the memory that parsing and converting it will take, which can be a
// hundred times its length. Malformed bytes are INVALID_ARGUMENT. So is a field
// that this release does not know: to ignore it would answer another question.
// Only the outputs of a Plan may have such fields, since a newer replica may
// have written it.
absl::StatusOr<int64_t> CheckWireFormat(
    const google::protobuf::Descriptor& type,
    google::protobuf::io::ZeroCopyInputStream& bytes, int length,
    Budget& budget);

}  // namespace meshplan

#endif  // MESHPLAN_SERVER_WIRE_CHECK_H_
