// The product's own memory and time model with other constants, for
// calibrate.py.
//
// The file named first holds one EstimateJobRequest a line, as JSON. Each line
// of standard input is a calibration, as JSON. For each, it writes three
// doubles a request: step seconds, peak bytes, and 1 if the job is refused.

#include <fstream>
#include <iostream>
#include <string>
#include <vector>

#include "absl/log/check.h"
#include "client/formats/json.h"
#include "core/base/budget.h"
#include "core/base/violations.h"
#include "core/cost/calibration.h"
#include "core/cost/lowering.h"
#include "core/cost/memory.h"
#include "core/cost/network.h"
#include "core/cost/step_time.h"
#include "core/training/job.h"
#include "core/training/pipeline.h"
#include "core/training/rules.h"
#include "meshplan/v1/jobs.pb.h"
#include "server/handlers/job_reading.h"

namespace meshplan {
namespace {

struct Run {
  training::Job job;
  cost::LoweredModel lowered;
  training::Pipeline pipeline;
  cost::Groups groups;
  bool invalid;
};

Run ReadRun(const std::string& line) {
  v1::EstimateJobRequest request;
  CHECK_OK(FromJson(line, request));
  Budget budget;
  const training::Job job =
      ReadJob(request.model(), request.cluster(), request.training(),
              request.parallelism(), budget)
          .value();
  Violations violations;
  CheckRules(job, violations);
  return {job, *cost::Lowerer().Lower(job, budget).value(),
          training::Pipeline(job), cost::Groups(job), !violations.empty()};
}

void Serve(const char* path) {
  std::ifstream requests(path);
  std::vector<Run> runs;
  for (std::string line; std::getline(requests, line);) {
    runs.push_back(ReadRun(line));
  }
  for (std::string line; std::getline(std::cin, line);) {
    const auto calibration = cost::Calibration::Parse(line).value();
    for (const auto& [job, lowered, pipeline, groups, invalid] : runs) {
      const cost::MemoryModel::Worst memory =
          cost::MemoryModel(job, lowered, pipeline, calibration).OnWorstStage();
      const cost::Seconds step =
          cost::TimeModel(job, lowered, groups, groups.flat_slowdowns,
                          calibration)
              .Step(pipeline, memory.pressure);
      const double row[] = {
          step.total(), memory.peak,
          invalid || memory.fit == cost::Fit::kNo ? 1.0 : 0.0};
      std::cout.write(reinterpret_cast<const char*>(row), sizeof(row));
    }
    std::cout.flush();
  }
}

}  // namespace
}  // namespace meshplan

int main(int argc, char** argv) {
  QCHECK_EQ(argc, 2) << "usage: predict REQUESTS";
  meshplan::Serve(argv[1]);
}
