#include "devices/compiler/external_compiler.h"

#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <optional>
#include <sstream>
#include <system_error>
#include <utility>

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/errors.h"
#include "base/logging.h"
#include "devices/compiler/cache.h"
#include "devices/compiler/files.h"

namespace tideline::compiler {
namespace {

bool is_program(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::is_regular_file(path, ignored) && access(path.c_str(), X_OK) == 0;
}

/// Empty if there is none.
std::string find_program(const std::string& name) {
  if (name.find('/') != std::string::npos) return is_program(name) ? name : "";
  std::istringstream directories(environment("PATH"));
  for (std::string directory; std::getline(directories, directory, ':');) {
    std::string path = str_format("{}/{}", directory, name);
    if (!directory.empty() && is_program(path)) return path;
  }
  return "";
}

class TemporaryDirectory {
 public:
  TemporaryDirectory() {
    std::string parent = environment("TMPDIR");
    if (parent.empty()) parent = "/tmp";
    path_ = parent + "/tideline-XXXXXX";
    if (mkdtemp(path_.data()) == nullptr) {
      raise(ErrorCode::kUnavailable, "compiling a kernel needs a directory in {} (TMPDIR): {}",
            parent, last_system_error());
    }
  }
  TemporaryDirectory(const TemporaryDirectory&) = delete;
  TemporaryDirectory& operator=(const TemporaryDirectory&) = delete;
  ~TemporaryDirectory() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  std::string file(std::string_view name) const { return str_format("{}/{}", path_, name); }

 private:
  std::string path_;
};

/// Runs a command from the file `input` to the file `log`, and returns its wait status. That is 0
/// too if the application reaps children itself, and so took the status.
int run_command(std::vector<std::string> command, const std::string& input,
                const std::string& log) {
  std::vector<char*> argv;
  argv.reserve(command.size() + 1);
  for (std::string& word : command) argv.push_back(word.data());
  argv.push_back(nullptr);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, input.c_str(), O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, log.c_str(), O_WRONLY | O_CREAT, 0600);
  posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
  // The caller may be a task, whose thread blocks the signals that should end the compiler.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t no_signals;
  sigemptyset(&no_signals);
  posix_spawnattr_setsigmask(&attributes, &no_signals);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
  pid_t child = 0;
  const int error = posix_spawn(&child, argv[0], &actions, &attributes, argv.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) {
    raise(ErrorCode::kUnavailable, "cannot run {}: {}", command[0],
          std::generic_category().message(error));
  }
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  return status;
}

}  // namespace

ExternalCompiler::ExternalCompiler(const char* variable, const std::vector<std::string>& names,
                                   std::string_view purpose)
    : variable_(variable) {
  if (const std::string chosen = environment(variable); !chosen.empty()) {
    path_ = find_program(chosen);
    if (!path_.empty()) return;
    raise(ErrorCode::kUnavailable, "{} is \"{}\", which is not a program", variable, chosen);
  }
  std::string tried;
  for (const std::string& name : names) {
    path_ = find_program(name);
    if (!path_.empty()) return;
    tried += (tried.empty() ? "" : ", ") + name;
  }
  raise(ErrorCode::kUnavailable,
        "{} needs a compiler, and PATH has none of {}; set {}, or compile the kernels ahead",
        purpose, tried, variable);
}

std::string ExternalCompiler::compile(const std::string& name, const std::string& text,
                                      const std::vector<std::string>& arguments) const {
  std::vector<std::string> inputs = arguments;
  inputs.insert(inputs.end(), {path_, file_identity(path_), text});
  return Cache::of_user().get(inputs, [&] { return run(name, text, arguments); });
}

std::string ExternalCompiler::run(const std::string& name, const std::string& text,
                                  std::vector<std::string> arguments) const {
  log(LogLevel::kDebug, "compiling {} with {}", name, path_);
  const TemporaryDirectory directory;
  const std::string input = directory.file("input");
  if (!write_file(input, text)) {
    raise(ErrorCode::kUnavailable, "cannot write {}: {}", input, last_system_error());
  }
  arguments.insert(arguments.begin(), {path_, "-o", directory.file("output")});
  const int status = run_command(std::move(arguments), input, directory.file("log"));

  std::string output = read_file(directory.file("output")).value_or("");
  if (status == 0 && !output.empty()) return output;
  const std::string messages = read_file(directory.file("log")).value_or("");
  if (messages.starts_with("error: unknown target triple")) {
    raise(ErrorCode::kUnavailable, "{} needs a newer compiler than {}; set {} to one:\n{}", name,
          path_, variable_, messages);
  }
  raise(ErrorCode::kCompilation, "{} did not compile with {}{}:\n{}", name, path_,
        WIFSIGNALED(status) ? str_format(", which died of signal {}", WTERMSIG(status)) : "",
        messages);
}

}  // namespace tideline::compiler
