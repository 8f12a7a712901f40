#include <fstream>
#include <string>
#include <utility>

#include "absl/base/log_severity.h"
#include "absl/log/globals.h"
#include "absl/strings/escaping.h"
#include "gtest/gtest.h"
#include "tests/fuzz/targets.h"

namespace meshplan {
namespace {

class Corpus : public ::testing::TestWithParam<
                   std::pair<const std::string, FuzzTarget>> {};

TEST_P(Corpus, KeepsTheContract) {
  absl::SetMinLogLevel(absl::LogSeverityAtLeast::kFatal);
  std::ifstream corpus("tests/fuzz/corpus/" + GetParam().first + ".txt");
  int count = 0;
  for (std::string line, input; std::getline(corpus, line); ++count) {
    ASSERT_TRUE(absl::Base64Unescape(line, &input));
    GetParam().second.run(input);
  }
  EXPECT_GT(count, 0) << "run ./dev fuzz 60 " << GetParam().first;
}

INSTANTIATE_TEST_SUITE_P(Fuzz, Corpus, ::testing::ValuesIn(FuzzTargets()),
                         [](const auto& test) { return test.param.first; });

}  // namespace
}  // namespace meshplan
