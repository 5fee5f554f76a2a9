#include "devices/compiler/subprocess.h"

#include <cerrno>
#include <csignal>
#include <system_error>
#include <tuple>

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/errors.h"
#include "devices/compiler/files.h"

namespace tideline::compiler {
namespace {

/// Another thread's `fork` may keep the pipe open, so this often the child is looked at too.
constexpr int kPollMilliseconds = 50;

/// Above the standard streams, which the application may have closed.
File owned(int descriptor) {
  const File first(descriptor);
  File moved(first ? fcntl(descriptor, F_DUPFD_CLOEXEC, STDERR_FILENO + 1) : -1);
  if (!moved)
    raise(ErrorCode::kUnavailable, "cannot open a file for the compiler: {}", last_system_error());
  return moved;
}

File memory_file() { return owned(memfd_create("tideline-compiler", MFD_CLOEXEC)); }

pid_t spawn(std::vector<std::string>& command, const File& input, const File& output,
            const File& errors) {
  std::vector<char*> words;
  words.reserve(command.size() + 1);
  for (std::string& word : command) words.push_back(word.data());
  words.push_back(nullptr);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, input.descriptor(), STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, output.descriptor(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, errors.descriptor(), STDERR_FILENO);
  // The caller may be a task, whose thread blocks the signals that should end the compiler.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t no_signals;
  sigemptyset(&no_signals);
  posix_spawnattr_setsigmask(&attributes, &no_signals);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
  pid_t child = 0;
  const int error = posix_spawn(&child, words[0], &actions, &attributes, words.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0)
    raise(ErrorCode::kUnavailable, "cannot run {}: {}", command[0],
          std::generic_category().message(error));
  return child;
}

/// Appends what the pipe has, waiting a little for it. Returns false once all writers have closed
/// it.
bool read_some(const File& pipe, std::string& text) {
  constexpr std::size_t kMostKept = 1 << 20;
  pollfd waiting = {pipe.descriptor(), POLLIN, 0};
  for (int timeout = kPollMilliseconds; poll(&waiting, 1, timeout) > 0; timeout = 0) {
    char block[4096];
    const ssize_t count = read(pipe.descriptor(), block, sizeof(block));
    if (count == 0) return false;
    if (text.size() >= kMostKept) break;
    if (count > 0) text.append(block, count);
  }
  return true;
}

}  // namespace

ProcessResult run_process(std::vector<std::string> command, std::string_view input,
                          std::chrono::seconds limit) {
  const File request = memory_file(), response = memory_file();
  int ends[2] = {-1, -1};
  std::ignore = pipe2(ends, O_CLOEXEC);
  File writer(ends[1]);
  const File reader = owned(ends[0]);
  if (!request.write_all(input))
    raise(ErrorCode::kUnavailable, "cannot write a file for the compiler: {}", last_system_error());
  lseek(request.descriptor(), 0, SEEK_SET);
  const pid_t child = spawn(command, request, response, owned(dup(writer.descriptor())));
  writer = File(-1);

  ProcessResult result;
  const auto deadline = std::chrono::steady_clock::now() + limit;
  for (bool is_ending = false;;) {
    is_ending = is_ending || !read_some(reader, result.errors);
    const pid_t ended = waitpid(child, &result.status, is_ending ? 0 : WNOHANG);
    if (ended == child || (ended < 0 && errno != EINTR)) break;
    if (is_ending || std::chrono::steady_clock::now() < deadline) continue;
    kill(child, SIGKILL);
    is_ending = result.is_timed_out = true;
  }
  read_some(reader, result.errors);
  lseek(response.descriptor(), 0, SEEK_SET);
  result.output = response.read_all().value_or("");
  return result;
}

}  // namespace tideline::compiler
