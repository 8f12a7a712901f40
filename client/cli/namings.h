#ifndef MESHPLAN_CLIENT_CLI_NAMINGS_H_
#define MESHPLAN_CLIENT_CLI_NAMINGS_H_

#include "absl/status/status.h"
#include "client/cli/command.h"
#include "client/client.h"
#include "google/protobuf/repeated_ptr_field.h"
#include "meshplan/v1/algebra.pb.h"
#include "meshplan/v1/types.pb.h"

namespace meshplan::cli {

using Namings = google::protobuf::RepeatedPtrField<v1::Naming>;
using Tensors = google::protobuf::RepeatedPtrField<v1::NamedTensor>;

// --name PATTERN=NAMES, for files that name no dims.
void AddNamingFlag(Command& command, Namings& namings);

// Without any names, rules would silently split nothing.
absl::Status CheckNamed(const Namings& namings, const Tensors& tensors);

// Gives each tensor the dim names that ValidateModel does.
absl::Status NameDims(const Namings& namings, Client& client, Tensors& tensors);

}  // namespace meshplan::cli

#endif  // MESHPLAN_CLIENT_CLI_NAMINGS_H_
