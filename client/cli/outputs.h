#ifndef MESHPLAN_CLIENT_CLI_OUTPUTS_H_
#define MESHPLAN_CLIENT_CLI_OUTPUTS_H_

#include "absl/status/status.h"
#include "client/cli/command.h"

namespace meshplan::cli {

// Once the flags are parsed: lets an output replace the input that it is the
// next state of, and lets a command that has files to write outlive the reader
// of its standard output, as under `| head`.
void PrepareOutputs(const Command& program);

// Fails if some of it was lost, unless its reader had left.
absl::Status FlushStandardOutput();

}  // namespace meshplan::cli

#endif  // MESHPLAN_CLIENT_CLI_OUTPUTS_H_
