// The writing half of files.h.

#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <iostream>
#include <memory>
#include <optional>
#include <random>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "core/base/status_macros.h"
#include "core/base/text.h"
#include "formats/files.h"

namespace meshplan {
namespace {

namespace fs = std::filesystem;

constexpr int kEndingSignals[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM};

std::array<std::atomic<const char*>, 4> unfinished_files;

void EndOn(int signal) {
  AtomicFile::RemoveUnfinished();
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

absl::Status BadPath(const std::string& path, std::string_view cause) {
  return InvalidArgument(Quote(path), ": ", cause);
}

// A full or failing disk is no fault of the request.
absl::Status WriteError(const std::string& path) {
  const char* const cause = std::strerror(errno);
  return absl::DataLossError(absl::StrCat(Quote(path), ": ", cause));
}

// What a name leads to.
struct Target {
  fs::path path;                       // Without symbolic links.
  std::optional<int> descriptor = {};  // If this process has it open already.
  std::optional<struct stat> status = {};  // If it exists.

  bool replaceable() const {
    return !descriptor && (!status || S_ISREG(status->st_mode));
  }
};

// Links are followed one by one, because the last step of /dev/stdout leads
// from a descriptor to a file, such as the job's log, that is not ours to
// replace.
absl::StatusOr<Target> FindTarget(const std::string& name) {
  if (name == "-") return Target{name, STDOUT_FILENO};
  std::error_code error;
  const fs::path descriptors = fs::canonical("/dev/fd", error);
  Target target = {fs::absolute(name, error)};
  for (int links = 0; links < 40; ++links) {
    const fs::path folder = fs::canonical(target.path.parent_path(), error);
    if (error) return BadPath(name, error.message());
    target.path = folder / target.path.filename();
    if (int descriptor;
        folder == descriptors &&
        absl::SimpleAtoi(target.path.filename().string(), &descriptor)) {
      target.descriptor = descriptor;
      return target;
    }
    const fs::path link = fs::read_symlink(target.path, error);
    if (error) break;
    target.path = folder / link;
  }
  struct stat status;
  if (stat(target.path.c_str(), &status) != 0) {
    if (errno != ENOENT) return BadPath(name, std::strerror(errno));
    return target;
  }
  if (S_ISDIR(status.st_mode)) return BadPath(name, "is a folder");
  target.status = status;
  for (const int descriptor : {STDERR_FILENO, STDOUT_FILENO}) {
    if (struct stat stream; fstat(descriptor, &stream) == 0 &&
                            stream.st_dev == status.st_dev &&
                            stream.st_ino == status.st_ino) {
      target.descriptor = descriptor;
    }
  }
  return target;
}

absl::Status WriteThrough(const Target& target, const TextFile& file) {
  std::cout.flush();
  const int descriptor = target.descriptor
                             ? dup(*target.descriptor)
                             : open(target.path.c_str(), O_WRONLY);
  if (descriptor < 0) return BadPath(file.path, std::strerror(errno));
  const absl::Cleanup closer = [descriptor] { close(descriptor); };
  for (std::string_view rest = file.text; !rest.empty();) {
    const ssize_t count = write(descriptor, rest.data(), rest.size());
    // Whoever reads standard output may stop when it has seen enough.
    if (count < 0 && errno == EPIPE && target.descriptor == STDOUT_FILENO)
      break;
    if (count < 0) return WriteError(file.path);
    rest.remove_prefix(count);
  }
  return absl::OkStatus();
}

// A name beside `path` that no other run has, nor one that was killed. A
// process id would not do: in a container it is the same each time.
std::string ScratchName(const fs::path& path) {
  std::random_device random;
  return path.parent_path() /
         absl::StrCat(path.filename().string().substr(0, 200), ".partial-",
                      absl::Hex(random()), absl::Hex(random()));
}

}  // namespace

absl::StatusOr<std::unique_ptr<AtomicFile>> AtomicFile::Create(
    const std::string& path) {
  MP_ASSIGN_OR_RETURN(const Target target, FindTarget(path));
  if (!target.replaceable()) {
    return BadPath(path, "is a stream or a device, not a regular file");
  }
  if (WasRead(target.path)) {
    return BadPath(path, "is an input of this command; write to another file");
  }
  if (target.status && access(target.path.c_str(), W_OK) != 0) {
    return BadPath(path, std::strerror(errno));
  }
  const auto slot = std::ranges::find_if(
      unfinished_files, [](const char* name) { return name == nullptr; });
  if (slot == unfinished_files.end()) {
    return absl::InternalError("too many files are written at once");
  }
  for (const int signal : kEndingSignals) {
    // Under nohup, it stays ignored.
    if (std::signal(signal, EndOn) == SIG_IGN) std::signal(signal, SIG_IGN);
  }
  // Past `ulimit -f`, a write then fails instead of ending the program.
  std::signal(SIGXFSZ, SIG_IGN);
  std::string temporary = ScratchName(target.path);
  const int descriptor = open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL,
                              target.status ? 0600 : 0666);
  if (descriptor < 0) return BadPath(path, std::strerror(errno));
  std::unique_ptr<AtomicFile> file(
      new AtomicFile(target.path, std::move(temporary), descriptor));
  *slot = file->temporary_.c_str();
  if (target.status) {
    // Only root can give a file away. A group that cannot be kept must not pass
    // its rights on to ours.
    const bool same_group =
        fchown(descriptor, target.status->st_uid, target.status->st_gid) == 0 ||
        fchown(descriptor, -1, target.status->st_gid) == 0;
    const mode_t mode = target.status->st_mode;
    // File systems without modes refuse this.
    fchmod(descriptor,
           same_group ? mode & 0777 : (mode & 0707) | (mode & 07) << 3);
  }
  return file;
}

AtomicFile::~AtomicFile() {
  close(descriptor_);
  unlink(temporary_.c_str());
  for (std::atomic<const char*>& name : unfinished_files) {
    if (name == temporary_.c_str()) name = nullptr;
  }
}

void AtomicFile::RemoveUnfinished() {
  for (const char* name : unfinished_files) {
    if (name != nullptr) unlink(name);
  }
}

absl::Status AtomicFile::Write(int64_t offset, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count =
        pwrite(descriptor_, bytes.data(), bytes.size(), offset);
    if (count < 0) return WriteError(path_);
    bytes.remove_prefix(count);
    offset += count;
  }
  return absl::OkStatus();
}

absl::Status AtomicFile::CommitAll(const std::vector<AtomicFile*>& files) {
  for (const AtomicFile* file : files) {
    if (fsync(file->descriptor_) != 0) return WriteError(file->path_);
  }
  sigset_t ending;
  sigset_t before;
  sigemptyset(&ending);
  for (const int signal : kEndingSignals) sigaddset(&ending, signal);
  pthread_sigmask(SIG_BLOCK, &ending, &before);
  const absl::Cleanup unblock = [&] {
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
  };
  // A rename can still fail, as onto a mounted file. Until the last is done, a
  // second link keeps what each one replaced.
  struct Undo {
    std::string path;
    std::string link;
    bool was_absent;
  };
  std::vector<Undo> done;
  absl::Status status;
  for (const AtomicFile* file : files) {
    Undo undo = {file->path_, ScratchName(file->path_), false};
    undo.was_absent = file != files.back() &&
                      link(undo.path.c_str(), undo.link.c_str()) != 0 &&
                      errno == ENOENT;
    if (rename(file->temporary_.c_str(), undo.path.c_str()) != 0) {
      status = WriteError(undo.path);
      unlink(undo.link.c_str());
      break;
    }
    done.push_back(std::move(undo));
  }
  for (const Undo& undo : done) {
    if (status.ok()) {
      unlink(undo.link.c_str());
    } else if (undo.was_absent) {
      unlink(undo.path.c_str());
    } else {
      rename(undo.link.c_str(), undo.path.c_str());
    }
  }
  return status;
}

absl::Status WriteTexts(const std::vector<TextFile>& files) {
  std::vector<std::unique_ptr<AtomicFile>> staged;
  std::vector<AtomicFile*> to_commit;
  std::vector<fs::path> taken;
  std::vector<std::pair<Target, const TextFile*>> streams;
  for (const TextFile& file : files) {
    MP_ASSIGN_OR_RETURN(const Target target, FindTarget(file.path));
    if (!target.replaceable()) {
      streams.emplace_back(target, &file);
      continue;
    }
    if (std::ranges::count(taken, target.path) > 0) {
      return BadPath(file.path, "is named for two outputs");
    }
    taken.push_back(target.path);
    MP_ASSIGN_OR_RETURN(staged.emplace_back(), AtomicFile::Create(file.path));
    MP_RETURN_IF_ERROR(staged.back()->Write(0, file.text));
    to_commit.push_back(staged.back().get());
  }
  for (const auto& [target, file] : streams) {
    MP_RETURN_IF_ERROR(WriteThrough(target, *file));
  }
  return AtomicFile::CommitAll(to_commit);
}

absl::Status WriteText(const std::string& path, std::string_view text) {
  return WriteTexts({{path, std::string(text)}});
}

}  // namespace meshplan
