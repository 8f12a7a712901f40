// Small calls beside the same server's health check, for rpc.py. Arguments:
// ADDRESS

#include <atomic>
#include <cstdint>
#include <functional>
#include <latch>

#include "absl/log/check.h"
#include "absl/strings/str_format.h"
#include "absl/time/time.h"
#include "bench/raw_client.h"
#include "bench/timing.h"

namespace meshplan {
namespace {

constexpr int kRounds = 20'000;
constexpr int kInFlight = 64;
constexpr int kBurst = 10'000;

RawRequest Groups(int64_t dp) {
  return RawRequest::FromJson(
      "ListGroups",
      absl::StrFormat(
          R"({"mesh": {"axes": [{"name": "dp", "size": %d}, {"name": "tp", "size": 8}]}, "axes": ["tp"], "device_id": 5})",
          dp));
}

void Burst(RawClient& client, const RawRequest& request) {
  std::atomic<int> left = kBurst;
  std::latch finished(kInFlight);
  std::function<void()> next = [&] {
    if (--left < 0) return finished.count_down();
    client.Start(request, absl::InfiniteDuration(),
                 [&](const grpc::Status& status, const grpc::ByteBuffer&) {
                   CHECK(status.ok()) << status.error_message();
                   next();
                 });
  };
  for (int i = 0; i < kInFlight; ++i) next();
  finished.wait();
}

void Run(const std::string& address) {
  RawClient client(address);
  const RawRequest health =
      RawRequest::FromBytes("/grpc.health.v1.Health/Check", "");
  const RawRequest small = Groups(1);
  const RawRequest large = Groups(16384);
  const auto call = [&](const RawRequest& request) {
    return [&] {
      grpc::ByteBuffer response;
      CHECK(client.Call(request, response).ok());
    };
  };
  const auto [health_ms, small_ms] = Race(kRounds, call(health), call(small));
  absl::PrintF(
      "median latency: health %.1f us, ListGroups %.1f us, ratio %.3f\n",
      1000 * health_ms, 1000 * small_ms, small_ms / health_ms);
  const auto [health_burst, small_burst] =
      Race(15, [&] { Burst(client, health); }, [&] { Burst(client, small); });
  absl::PrintF(
      "throughput, %d in flight: health %.0f/s, ListGroups %.0f/s, ratio "
      "%.3f\n",
      kInFlight, 1e3 * kBurst / health_burst, 1e3 * kBurst / small_burst,
      health_burst / small_burst);
  const auto [few_ms, many_ms] = Race(kRounds, call(small), call(large));
  absl::PrintF(
      "one device's group: of 8 devices %.1f us, of 131072 %.1f us, ratio "
      "%.3f\n",
      1000 * few_ms, 1000 * many_ms, many_ms / few_ms);
}

}  // namespace

}  // namespace meshplan

int main(int argc, char** argv) {
  CHECK_EQ(argc, 2);
  meshplan::Run(argv[1]);
}
