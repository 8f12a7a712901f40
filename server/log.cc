#include "server/log.h"

#include <cstdint>
#include <cstdio>
#include <map>
#include <mutex>
#include <string>
#include <utility>

#include "absl/base/log_severity.h"
#include "absl/base/no_destructor.h"
#include "absl/log/globals.h"
#include "absl/log/initialize.h"
#include "absl/log/log_entry.h"
#include "absl/log/log_sink.h"
#include "absl/log/log_sink_registry.h"
#include "absl/strings/ascii.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "core/base/text.h"
#include "nlohmann/json.hpp"

namespace meshplan {
namespace {

constexpr int kLinesPerWindow = 10;
constexpr absl::Duration kWindow = absl::Seconds(10);

struct Allowance {
  absl::Time window_start = absl::InfinitePast();
  int written = 0;
  int64_t dropped = 0;
};

class LibrarySink : public absl::LogSink {
  void Send(const absl::LogEntry& entry) override {
    Log(absl::AsciiStrToLower(absl::LogSeverityName(entry.log_severity())),
        "library", {{"message", entry.text_message()}});
  }
};

}  // namespace

void Log(std::string_view level, std::string_view event, LogFields fields) {
  static absl::NoDestructor<std::mutex> mutex;
  static absl::NoDestructor<std::map<std::string_view, Allowance>> allowances;
  const absl::Time now = absl::Now();
  nlohmann::ordered_json line;
  {
    const std::lock_guard lock(*mutex);
    Allowance& allowance = (*allowances)[event];
    if (now - allowance.window_start >= kWindow) {
      allowance = {now, 0, allowance.dropped};
    }
    if (allowance.written == kLinesPerWindow) {
      ++allowance.dropped;
      return;
    }
    ++allowance.written;
    line = {{"time", absl::FormatTime("%Y-%m-%dT%H:%M:%E3SZ", now,
                                      absl::UTCTimeZone())},
            {"level", level},
            {"event", event}};
    if (allowance.dropped > 0) {
      line["dropped"] = std::exchange(allowance.dropped, 0);
    }
  }
  for (const auto& [key, value] : fields) line[key] = Abbreviate(value, 1024);
  const std::string text =
      line.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace) +
      "\n";
  std::fwrite(text.data(), 1, text.size(), stderr);
}

void CaptureLibraryLogs() {
  static absl::NoDestructor<LibrarySink> sink;
  absl::InitializeLog();
  absl::SetStderrThreshold(absl::LogSeverityAtLeast::kFatal);
  absl::AddLogSink(sink.get());
}

}  // namespace meshplan
