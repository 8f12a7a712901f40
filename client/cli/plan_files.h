#ifndef MESHPLAN_CLIENT_CLI_PLAN_FILES_H_
#define MESHPLAN_CLIENT_CLI_PLAN_FILES_H_

#include <string>
#include <vector>

#include "client/cli/command.h"
#include "formats/files.h"
#include "meshplan/v1/jobs.pb.h"

namespace meshplan::cli {

// What `place` and `replan` share: a plan comes in, and one with nodes goes
// out.
class PlanFiles {
 public:
  void AddTo(Command& command, v1::Plan& plan, v1::Model& model);

  bool any() const { return !plan_path_.empty() || !hostfile_path_.empty(); }
  // Those that were asked for.
  std::vector<TextFile> Of(const v1::Plan& plan) const;

 private:
  std::string plan_path_;
  std::string hostfile_path_;
};

// Its launch order and its idle nodes.
void PrintNodes(const v1::Plan& plan);

}  // namespace meshplan::cli

#endif  // MESHPLAN_CLIENT_CLI_PLAN_FILES_H_
