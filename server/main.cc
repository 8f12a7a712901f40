#include <malloc.h>
#include <signal.h>

#include <csignal>
#include <ctime>
#include <variant>

#include "absl/time/time.h"
#include "server/flags.h"
#include "server/log.h"
#include "server/options.h"
#include "server/server.h"

int main(int argc, char** argv) {
  const auto flags = meshplan::ParseServerFlags(argc, argv);
  if (const int* exit_code = std::get_if<int>(&flags)) return *exit_code;
  const auto& options = std::get<meshplan::ServerOptions>(flags);

  // Left alone, glibc keeps what each thread has freed, far past
  // --memory-limit.
  mallopt(M_ARENA_MAX, 2);
  mallopt(M_MMAP_THRESHOLD, 2 << 20);
  mallopt(M_TRIM_THRESHOLD, 8 << 20);

  // Blocked before any thread starts, so that only this one takes them.
  sigset_t stop_signals;
  sigemptyset(&stop_signals);
  sigaddset(&stop_signals, SIGTERM);
  sigaddset(&stop_signals, SIGINT);
  // Under nohup it is ignored, but a blocked signal would arrive all the same.
  if (struct sigaction hangup; sigaction(SIGHUP, nullptr, &hangup) == 0 &&
                               hangup.sa_handler != SIG_IGN) {
    sigaddset(&stop_signals, SIGHUP);
  }
  pthread_sigmask(SIG_BLOCK, &stop_signals, nullptr);
  std::signal(SIGPIPE, SIG_IGN);

  meshplan::CaptureLibraryLogs();
  const auto server = meshplan::Server::Start(options);
  if (!server.ok()) {
    meshplan::Log("error", "cannot_start",
                  {{"message", server.status().message()}});
    return 1;
  }
  const timespec interval =
      absl::ToTimespec(absl::Seconds(options.tls_reload_seconds));
  while (sigtimedwait(&stop_signals, nullptr, &interval) < 0) {
    (*server)->ReloadCertificates();
  }
  (*server)->Drain();
  return 0;
}
