#ifndef MESHPLAN_SERVER_METRICS_H_
#define MESHPLAN_SERVER_METRICS_H_

#include <chrono>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "google/protobuf/descriptor.h"
#include "prometheus/counter.h"
#include "prometheus/exposer.h"
#include "prometheus/gauge.h"
#include "prometheus/histogram.h"
#include "prometheus/labels.h"
#include "prometheus/registry.h"

namespace meshplan {

enum class Refusal { kQueueFull, kMemoryFull, kDraining, kLimit, kUnparseable };

// One method's series, resolved at start because resolving locks and allocates.
class MethodMetrics {
 public:
  using Clock = std::chrono::steady_clock;

  MethodMetrics(prometheus::Registry& registry,
                const google::protobuf::MethodDescriptor& method);

  Clock::time_point Start() const {
    started_->Increment();
    return Clock::now();
  }
  void Finish(Clock::time_point start, absl::StatusCode code) const;

 private:
  prometheus::Counter* started_;
  std::vector<prometheus::Counter*> handled_;  // By status code.
  prometheus::Histogram* seconds_;
};

// All of the server's series. No label holds a caller's text.
class Metrics {
 public:
  Metrics();

  prometheus::Registry& registry() { return *registry_; }
  void Count(Refusal refusal) {
    refusals_[static_cast<int>(refusal)]->Increment();
  }

  // A gauge that is read at each scrape. Call it before Serve.
  void Watch(const std::string& name, const std::string& help,
             const prometheus::Labels& labels, std::function<double()> read);

  // Serves /metrics until StopServing, and gives the port.
  absl::StatusOr<int> Serve(const std::string& address);
  void StopServing() { exposer_.reset(); }

 private:
  class Watched;

  std::shared_ptr<prometheus::Registry> registry_;
  std::shared_ptr<Watched> watched_;
  std::vector<prometheus::Counter*> refusals_;
  std::unique_ptr<prometheus::Exposer> exposer_;
};

}  // namespace meshplan

#endif  // MESHPLAN_SERVER_METRICS_H_
