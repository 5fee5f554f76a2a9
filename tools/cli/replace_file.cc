#include "tools/cli/replace_file.h"

#include <array>
#include <climits>
#include <csignal>
#include <cstdio>
#include <random>
#include <tuple>

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tools/cli/system_call.h"

namespace tideline::cli {
namespace {

/// A new file that is removed unless it was renamed: by the destructor, or before a signal ends the
/// process. At most one exists at a time.
class TemporaryFile {
 public:
  explicit TemporaryFile(const std::filesystem::path& directory) {
    std::random_device random;
    std::snprintf(name.data(), name.size(), "%s/.tideline-%08x%08x", directory.c_str(), random(),
                  random());
    descriptor_ = check_call(open(name.data(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
    for (std::size_t i = 0; i < kSignals.size(); ++i) {
      sigaction(kSignals[i], nullptr, &old_actions_[i]);
      if (old_actions_[i].sa_handler == SIG_DFL) std::signal(kSignals[i], remove_and_end);
    }
  }

  ~TemporaryFile() {
    close(descriptor_);
    unlink(name.data());
    for (std::size_t i = 0; i < kSignals.size(); ++i)
      sigaction(kSignals[i], &old_actions_[i], nullptr);
  }

  TemporaryFile(const TemporaryFile&) = delete;
  TemporaryFile& operator=(const TemporaryFile&) = delete;

  int descriptor() const { return descriptor_; }

  void rename_to(const std::filesystem::path& path) const {
    check_call(std::rename(name.data(), path.c_str()));
  }

 private:
  static constexpr std::array kSignals = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGXCPU, SIGXFSZ};

  static void remove_and_end(int signal) {
    unlink(name.data());
    std::signal(signal, SIG_DFL);
    std::raise(signal);
  }

  /// Static, because a signal handler may read it on any thread. A path that does not fit is cut to
  /// one byte more than `open` takes, so `open` fails.
  static inline std::array<char, PATH_MAX + 1> name = {};

  int descriptor_ = -1;
  std::array<struct sigaction, kSignals.size()> old_actions_ = {};
};

}  // namespace

void replace_file(const std::filesystem::path& path, std::string_view content) {
  const TemporaryFile file(path.parent_path());
  if (struct stat old = {}; stat(path.c_str(), &old) == 0) {
    // Failures are ignored: only root may change an owner, and some file systems have neither
    // owners nor permissions.
    std::ignore = fchown(file.descriptor(), old.st_uid, old.st_gid);
    std::ignore = fchmod(file.descriptor(), old.st_mode & ACCESSPERMS);
  }
  while (!content.empty())
    content.remove_prefix(check_call(::write(file.descriptor(), content.data(), content.size())));
  check_call(fsync(file.descriptor()));
  file.rename_to(path);
}

}  // namespace tideline::cli
