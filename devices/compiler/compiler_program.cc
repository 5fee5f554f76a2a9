#include "devices/compiler/compiler_program.h"

#include <algorithm>
#include <charconv>
#include <csignal>
#include <cstring>
#include <filesystem>
#include <vector>

#include <dlfcn.h>
#include <link.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/errors.h"
#include "base/logging.h"
#include "devices/compiler/cache.h"
#include "devices/compiler/files.h"
#include "devices/compiler/format/archive.h"
#include "devices/compiler/seal.h"
#include "devices/compiler/subprocess.h"

namespace tideline::compiler {
namespace {

namespace fs = std::filesystem;

constexpr unsigned kDefaultSeconds = 60;

/// The limit is on the compiler's processor time. On a busy machine, the wall clock may take this
/// many times as long.
constexpr unsigned kPatience = 10;

bool is_program(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored) && access(path.c_str(), X_OK) == 0;
}

/// The library or the executable that holds this code. The path is resolved at load time, since it
/// may be relative to a working directory that changes later.
// NOLINTBEGIN(bugprone-throwing-static-initialization, bugprone-unhandled-exception-at-new)
const fs::path* const kOwnFile = []() noexcept {
  Dl_info symbol = {};
  link_map* object = nullptr;
  dladdr1(&kDefaultSeconds, &symbol, reinterpret_cast<void**>(&object), RTLD_DL_LINKMAP);
  const bool is_library = object != nullptr && object->l_name[0] != '\0';
  std::error_code ignored;
  return new fs::path(fs::canonical(is_library ? object->l_name : "/proc/self/exe", ignored));
}();
// NOLINTEND(bugprone-throwing-static-initialization, bugprone-unhandled-exception-at-new)

std::string find_program() {
  if (const std::string chosen = environment("TIDELINE_COMPILER"); !chosen.empty()) {
    if (is_program(chosen)) return chosen;
    raise(ErrorCode::kUnavailable, "TIDELINE_COMPILER is \"{}\", which is not a program", chosen);
  }
  const fs::path own = kOwnFile != nullptr ? *kOwnFile : fs::path();
  const fs::path installed = own.parent_path().parent_path() / "libexec/tideline-compiler";
  // A program that Bazel has built has it among its runfiles.
  const fs::path places[] = {installed, own.parent_path() / "tideline-compiler",
                             own.string() + ".runfiles/" TIDELINE_COMPILER_RUNFILE,
                             environment("RUNFILES_DIR") + "/" TIDELINE_COMPILER_RUNFILE};
  if (const auto* found = std::ranges::find_if(places, is_program); found != std::end(places))
    return *found;
  raise(ErrorCode::kUnavailable,
        "portable source needs Tideline's compiler, which is not at {}; put it there, set "
        "TIDELINE_COMPILER, or compile the kernels ahead",
        installed.string());
}

unsigned time_limit() {
  const std::string text = environment("TIDELINE_COMPILER_SECONDS");
  if (text.empty()) return kDefaultSeconds;
  unsigned seconds = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), seconds);
  if (error != std::errc() || end != text.data() + text.size() || seconds == 0)
    throw_invalid("TIDELINE_COMPILER_SECONDS is \"{}\", which is not a positive whole number",
                  text);
  return seconds;
}

/// Runs the compiler, and returns its response as the cache keeps it: with each included file's
/// digest in place of the contents.
std::string run(const std::string& program, const std::string& request, const std::string& name) {
  log(LogLevel::kDebug, "compiling {} with {}", name, program);
  const unsigned seconds = time_limit();
  const ProcessResult result =
      run_process({program, std::string(kFormatVersion), std::to_string(seconds)}, request,
                  std::chrono::seconds(seconds) * kPatience);
  const int signal = WIFSIGNALED(result.status) ? WTERMSIG(result.status) : 0;
  if (result.is_timed_out || signal == SIGXCPU) {
    raise(ErrorCode::kCompilation,
          "{} did not compile within {} s; TIDELINE_COMPILER_SECONDS sets that limit", name,
          seconds);
  }
  if (signal != 0) {
    raise(ErrorCode::kCompilation, "{} did not compile: {} died of signal {}\n{}", name, program,
          signal, result.errors);
  }
  std::optional<Response> response = deserialize<Response>(result.output);
  if (!response && result.errors.empty())
    raise(ErrorCode::kCompilation, "{} did not compile: {} gave no answer", name, program);
  if (result.status != 0 || !response)
    raise(ErrorCode::kCompilation, "{} did not compile:\n{}", name, result.errors);
  for (Dependency& file : response->dependencies) file.contents = digest(file.contents);
  return serialize(*response);
}

bool is_unchanged(const Dependency& file) {
  std::error_code ignored;
  const std::optional<std::string> now =
      fs::is_regular_file(file.path, ignored) ? read_file(file.path) : std::nullopt;
  return now ? file.exists && digest(*now) == file.contents : !file.exists;
}

}  // namespace

Response ask_compiler(const Request& request) {
  const std::string program = find_program();
  const std::string bytes = serialize(request);
  const std::string answer = Cache::of_user().get(
      {file_identity(program), bytes}, [&] { return run(program, bytes, request.name); },
      [](std::string_view cached) {
        const std::optional<Response> response = deserialize<Response>(cached);
        return response && std::ranges::all_of(response->dependencies, is_unchanged);
      });
  return deserialize<Response>(answer).value_or(Response());
}

}  // namespace tideline::compiler
