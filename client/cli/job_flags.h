#ifndef MESHPLAN_CLIENT_CLI_JOB_FLAGS_H_
#define MESHPLAN_CLIENT_CLI_JOB_FLAGS_H_

#include <string>

#include "absl/status/status.h"
#include "client/cli/command.h"
#include "meshplan/v1/jobs.pb.h"

namespace meshplan::cli {

// Reads a config.json, or the one in a folder.
Command::Reader ConfigReader(v1::Model& model);

// CONFIG, and all of the cluster and the training but --nodes.
void AddTrainingFlags(Command& command, v1::Model& model,
                      v1::Training& training);
void AddOverrideFlags(Command& command, v1::Cluster& cluster);
// Both, and the accelerator.
void AddJobFlags(Command& command, v1::Model& model, v1::Cluster& cluster,
                 v1::Training& training);

// --dp, --tp and the like. `unset` says what leaving one out means.
void AddParallelismFlags(Command& command, v1::Parallelism& parallelism,
                         const std::string& unset);

// As JSON; nothing if `path` is empty.
absl::Status SavePlan(const v1::Plan& plan, const std::string& path);
absl::Status LoadPlan(const std::string& path, v1::Plan& plan);

}  // namespace meshplan::cli

#endif  // MESHPLAN_CLIENT_CLI_JOB_FLAGS_H_
