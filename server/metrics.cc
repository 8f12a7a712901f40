#include "server/metrics.h"

#include <unistd.h>

#include <array>
#include <chrono>
#include <cstdint>
#include <ctime>
#include <exception>
#include <fstream>
#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "core/base/text.h"
#include "google/protobuf/descriptor.h"
#include "prometheus/client_metric.h"
#include "prometheus/collectable.h"
#include "prometheus/counter.h"
#include "prometheus/exposer.h"
#include "prometheus/gauge.h"
#include "prometheus/histogram.h"
#include "prometheus/labels.h"
#include "prometheus/metric_family.h"
#include "prometheus/metric_type.h"
#include "prometheus/registry.h"
#include "proto/version.h"

namespace meshplan {
namespace {

// In Go's spelling, which dashboards for gRPC expect.
constexpr std::array kCodeNames = {"OK",
                                   "Canceled",
                                   "Unknown",
                                   "InvalidArgument",
                                   "DeadlineExceeded",
                                   "NotFound",
                                   "AlreadyExists",
                                   "PermissionDenied",
                                   "ResourceExhausted",
                                   "FailedPrecondition",
                                   "Aborted",
                                   "OutOfRange",
                                   "Unimplemented",
                                   "Internal",
                                   "Unavailable",
                                   "DataLoss",
                                   "Unauthenticated"};
constexpr std::array kRefusalNames = {"queue_full", "memory_full", "draining",
                                      "limit", "unparseable"};

double ResidentBytes() {
  int64_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return 1.0 * pages * sysconf(_SC_PAGESIZE);
}

}  // namespace

MethodMetrics::MethodMetrics(prometheus::Registry& registry,
                             const google::protobuf::MethodDescriptor& method) {
  prometheus::Labels labels = {
      {"grpc_type", method.client_streaming() ? "bidi_stream" : "unary"},
      {"grpc_service", std::string(method.service()->full_name())},
      {"grpc_method", std::string(method.name())}};
  started_ = &prometheus::BuildCounter()
                  .Name("grpc_server_started_total")
                  .Help("Calls started.")
                  .Register(registry)
                  .Add(labels);
  const prometheus::Histogram::BucketBoundaries buckets = {
      0.0001, 0.00025, 0.001, 0.0025, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10, 60};
  seconds_ = &prometheus::BuildHistogram()
                  .Name("grpc_server_handling_seconds")
                  .Help("Time from a call's start to its status.")
                  .Register(registry)
                  .Add(labels, buckets);
  auto& handled = prometheus::BuildCounter()
                      .Name("grpc_server_handled_total")
                      .Help("Calls ended, by status.")
                      .Register(registry);
  for (const char* code : kCodeNames) {
    labels["grpc_code"] = code;
    handled_.push_back(&handled.Add(labels));
  }
}

void MethodMetrics::Finish(Clock::time_point start,
                           absl::StatusCode code) const {
  handled_[static_cast<int>(code)]->Increment();
  seconds_->Observe(
      std::chrono::duration<double>(Clock::now() - start).count());
}

// Brings the watched gauges up to date, and then collects the registry.
class Metrics::Watched : public prometheus::Collectable {
 public:
  explicit Watched(std::shared_ptr<prometheus::Registry> registry)
      : registry_(std::move(registry)) {}

  void Add(prometheus::Gauge& gauge, std::function<double()> read) {
    gauges_.emplace_back(&gauge, std::move(read));
  }

  std::vector<prometheus::MetricFamily> Collect() const override {
    for (const auto& [gauge, read] : gauges_) gauge->Set(read());
    std::vector<prometheus::MetricFamily> families = registry_->Collect();
    prometheus::ClientMetric cpu;
    cpu.counter.value = 1.0 * std::clock() / CLOCKS_PER_SEC;
    families.push_back({"process_cpu_seconds_total",
                        "User and system CPU time.",
                        prometheus::MetricType::Counter,
                        {cpu}});
    return families;
  }

 private:
  std::shared_ptr<prometheus::Registry> registry_;
  std::vector<std::pair<prometheus::Gauge*, std::function<double()>>> gauges_;
};

Metrics::Metrics()
    : registry_(std::make_shared<prometheus::Registry>()),
      watched_(std::make_shared<Watched>(registry_)) {
  auto& refusals = prometheus::BuildCounter()
                       .Name("meshplan_refusals_total")
                       .Help("Calls refused, by reason.")
                       .Register(*registry_);
  for (const char* reason : kRefusalNames) {
    refusals_.push_back(&refusals.Add({{"reason", reason}}));
  }
  Watch("meshplan_build_info", "The release, in a label.",
        {{"version", MESHPLAN_VERSION}}, [] { return 1; });
  Watch("process_resident_memory_bytes", "Resident memory.", {}, ResidentBytes);
  Watch("process_start_time_seconds", "Start of the process, in Unix time.", {},
        [start = std::time(nullptr)] { return start; });
}

void Metrics::Watch(const std::string& name, const std::string& help,
                    const prometheus::Labels& labels,
                    std::function<double()> read) {
  watched_->Add(prometheus::BuildGauge()
                    .Name(name)
                    .Help(help)
                    .Register(*registry_)
                    .Add(labels),
                std::move(read));
}

absl::StatusOr<int> Metrics::Serve(const std::string& address) {
  try {
    // A scraper that stalls must not hold a thread for long.
    exposer_ = std::make_unique<prometheus::Exposer>(
        std::vector<std::string>{"listening_ports", address, "num_threads", "4",
                                 "request_timeout_ms", "5000"});
  } catch (const std::exception&) {
    return absl::UnavailableError(
        absl::StrCat("--metrics-listen: cannot listen on ", Quote(address),
                     "; is the port taken?"));
  }
  exposer_->RegisterCollectable(watched_);
  return exposer_->GetListeningPorts().front();
}

}  // namespace meshplan
