// Times a handler in process. Arguments: METHOD ROUNDS, and a JSON request on
// each line of standard input. Prints a JSON line with the median time and the
// response.

#include <algorithm>
#include <fstream>
#include <iostream>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/log/check.h"
#include "bench/timing.h"
#include "client/in_process.h"
#include "formats/json.h"
#include "google/protobuf/descriptor.h"
#include "google/protobuf/message.h"
#include "proto/api.h"

int main(int argc, char** argv) {
  CHECK_EQ(argc, 3);
  const auto* method =
      *std::ranges::find(meshplan::ApiMethods(), std::string_view(argv[1]),
                         &google::protobuf::MethodDescriptor::name);
  google::protobuf::MessageFactory& factory =
      *google::protobuf::MessageFactory::generated_factory();
  const auto client = meshplan::InProcessClient();
  for (std::string line; std::getline(std::cin, line);) {
    const std::unique_ptr<google::protobuf::Message> request(
        factory.GetPrototype(method->input_type())->New());
    const std::unique_ptr<google::protobuf::Message> response(
        factory.GetPrototype(method->output_type())->New());
    CHECK_OK(meshplan::FromJson(line, *request));
    std::vector<double> times(std::stoi(argv[2]));
    for (double& time : times) {
      time = meshplan::Milliseconds(
          [&] { CHECK_OK(client->CallOnce(*request, *response)); });
    }
    // Not getrusage, whose peak includes the parent's from before exec.
    std::ifstream status("/proc/self/status");
    std::string peak;
    while (status >> peak && peak != "VmHWM:") {
    }
    status >> peak;
    std::cout << R"({"ms":)" << meshplan::Quantile(times, 0.5)
              << R"(,"peak_kib":)" << peak << R"(,"response":)"
              << meshplan::ToJson(*response, false) << "}\n";
  }
}
