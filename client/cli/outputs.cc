#include "client/cli/outputs.h"

#include <signal.h>

#include <csignal>
#include <iostream>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "absl/strings/strip.h"
#include "client/cli/command.h"
#include "formats/files.h"

namespace meshplan::cli {
namespace {

struct OutputFlag {
  const char* name;
  const char* updates = nullptr;  // The flag that reads such a file.
};

constexpr OutputFlag kOutputFlags[] = {{"--save", "PLAN"},
                                       {"--hostfile", "--nodes"},
                                       {"--save-ranks", "--previous"},
                                       {"--save-transfer"},
                                       {"--out"}};

volatile std::sig_atomic_t reader_left = 0;

}  // namespace

void PrepareOutputs(const Command& program) {
  for (const OutputFlag& flag : kOutputFlags) {
    const std::optional<std::string> output = program.Given(flag.name);
    if (!output) continue;
    std::signal(SIGPIPE, [](int) { reader_left = 1; });
    if (flag.updates == nullptr) continue;
    if (const std::optional<std::string> input = program.Given(flag.updates)) {
      AllowUpdate(*input == "-" ? "/dev/stdin"
                                : std::string(absl::StripPrefix(*input, "@")),
                  *output);
    }
  }
}

absl::Status FlushStandardOutput() {
  return std::cout.flush() || reader_left != 0
             ? absl::OkStatus()
             : absl::DataLossError("cannot write to standard output");
}

}  // namespace meshplan::cli
