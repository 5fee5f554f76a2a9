#include <algorithm>
#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include <dlfcn.h>
#include <nvrtc.h>

#include "base/errors.h"
#include "base/logging.h"
#include "base/shared_library.h"
#include "devices/compiler/cache.h"
#include "devices/compiler/compiler.h"
#include "devices/compiler/files.h"
#include "devices/compiler/translation_unit.h"

namespace tideline::compiler {
namespace {

SharedLibrary open_nvrtc() {
  try {
    return SharedLibrary({"libnvrtc.so.13", "libnvrtc.so.12",
                          "/usr/local/cuda/lib64/libnvrtc.so.13",
                          "/usr/local/cuda/lib64/libnvrtc.so.12"});
  } catch (const Error& error) {
    raise(ErrorCode::kUnavailable,
          "source on CUDA needs NVRTC 12 or 13 ({}); install it, or compile the kernels ahead",
          error.what());
  }
}

struct Nvrtc {
  /// Throws `kUnavailable`, and tries again at the next call.
  static const Nvrtc& get() {
    static const auto* const instance = new Nvrtc;
    return *instance;
  }

  void check(nvrtcResult result) const {
    if (result != NVRTC_SUCCESS)
      raise(ErrorCode::kCompilation, "NVRTC failed: {}", error_string(result));
  }

  std::string identity() const {
    int major = 0;
    int minor = 0;
    check(version(&major, &minor));
    Dl_info info = {};
    const bool found = dladdr(reinterpret_cast<void*>(version), &info) != 0;
    return str_format("NVRTC {}.{} {}", major, minor, found ? file_identity(info.dli_fname) : "");
  }

  /// One of a program's results, by the pair of functions that give its size and its bytes.
  template <class GetSize, class GetBytes>
  std::string fetch(nvrtcProgram program, GetSize get_size, GetBytes get_bytes) const {
    std::size_t size = 0;
    check(get_size(program, &size));
    std::string bytes(size, '\0');
    check(get_bytes(program, bytes.data()));
    return bytes;
  }

  SharedLibrary library = open_nvrtc();
#define TIDELINE_NVRTC(symbol) library.require<decltype(&(symbol))>(#symbol)
  decltype(&nvrtcVersion) version = TIDELINE_NVRTC(nvrtcVersion);
  decltype(&nvrtcGetErrorString) error_string = TIDELINE_NVRTC(nvrtcGetErrorString);
  decltype(&nvrtcCreateProgram) create = TIDELINE_NVRTC(nvrtcCreateProgram);
  decltype(&nvrtcDestroyProgram) destroy = TIDELINE_NVRTC(nvrtcDestroyProgram);
  decltype(&nvrtcCompileProgram) compile = TIDELINE_NVRTC(nvrtcCompileProgram);
  decltype(&nvrtcGetProgramLogSize) log_size = TIDELINE_NVRTC(nvrtcGetProgramLogSize);
  decltype(&nvrtcGetProgramLog) log_bytes = TIDELINE_NVRTC(nvrtcGetProgramLog);
  decltype(&nvrtcGetPTXSize) ptx_size = TIDELINE_NVRTC(nvrtcGetPTXSize);
  decltype(&nvrtcGetPTX) ptx_bytes = TIDELINE_NVRTC(nvrtcGetPTX);
  decltype(&nvrtcGetCUBINSize) cubin_size = TIDELINE_NVRTC(nvrtcGetCUBINSize);
  decltype(&nvrtcGetCUBIN) cubin_bytes = TIDELINE_NVRTC(nvrtcGetCUBIN);
#undef TIDELINE_NVRTC
};

enum class Output { kPtx, kCubin };

std::string without_terminator(std::string text) {
  if (text.ends_with('\0')) text.pop_back();
  return text;
}

/// Turns "name(12)" into "name:12", as the other compilers write it and editors read it.
std::string with_usual_locations(std::string log, const std::string& name) {
  const std::string start = name + '(';
  for (std::size_t at = log.find(start); at != std::string::npos; at = log.find(start, at + 1)) {
    const std::size_t close = log.find_first_not_of("0123456789", at + start.size());
    if (close == std::string::npos || log.compare(close, 2, "):") != 0) continue;
    log.erase(close, 1);
    log[at + name.size()] = ':';
  }
  return log;
}

std::string run_nvrtc(const std::string& name, const std::string& text,
                      const std::vector<std::string>& options, Output output) {
  log(LogLevel::kDebug, "compiling {} with NVRTC", name);
  const Nvrtc& nvrtc = Nvrtc::get();
  nvrtcProgram program = nullptr;
  nvrtc.check(nvrtc.create(&program, text.c_str(), "tideline.cu", 0, nullptr, nullptr));
  const std::unique_ptr<nvrtcProgram, decltype(nvrtc.destroy)> owner(&program, nvrtc.destroy);

  std::vector<const char*> words;
  words.reserve(options.size());
  for (const std::string& option : options) words.push_back(option.c_str());
  const nvrtcResult result = nvrtc.compile(program, static_cast<int>(words.size()), words.data());
  if (result != NVRTC_SUCCESS) {
    const std::string log =
        without_terminator(nvrtc.fetch(program, nvrtc.log_size, nvrtc.log_bytes));
    raise(ErrorCode::kCompilation, "{} did not compile with NVRTC ({}, {}):\n{}", name,
          options.front(), nvrtc.error_string(result), with_usual_locations(log, name));
  }
  if (output == Output::kCubin) return nvrtc.fetch(program, nvrtc.cubin_size, nvrtc.cubin_bytes);
  return without_terminator(nvrtc.fetch(program, nvrtc.ptx_size, nvrtc.ptx_bytes));
}

/// Whether the result may depend on files, whose changes the cache would not notice.
bool may_read_files(const Image& source) {
  const auto includes = [](const std::string& text) {
    return text.find("include") != std::string::npos;
  };
  return source.format == ImageFormat::kCudaSource &&
         (includes(source.bytes) || std::ranges::any_of(source.options.build_options, includes));
}

/// `text` is the translation unit of `source`.
std::string compile(const Image& source, const std::string& text, int architecture, Output output) {
  std::vector<std::string> options = {
      str_format("-arch={}_{}", output == Output::kPtx ? "compute" : "sm", architecture)};
  if (source.format == ImageFormat::kPortable) {
    options.insert(options.end(), {"-std=c++17", "-default-device"});
  } else {
    options.insert(options.end(), source.options.build_options.begin(),
                   source.options.build_options.end());
  }
  const auto build = [&] { return run_nvrtc(source.options.name, text, options, output); };
  if (may_read_files(source)) return build();
  std::vector<std::string> inputs = options;
  inputs.insert(inputs.end(), {Nvrtc::get().identity(), text});
  return Cache::of_user().get(inputs, build);
}

}  // namespace

std::string to_cubin(const Image& source, int architecture) {
  return compile(source, translation_unit(source, Target::kCuda), architecture, Output::kCubin);
}

std::string to_ptx(const Image& source, int architecture) {
  return compile(source, translation_unit(source, Target::kCuda), architecture, Output::kPtx);
}

std::string to_resident_cubin(const std::string& unit, int architecture) {
  return compile(portable({}, {.name = "a resident kernel"}), unit, architecture, Output::kCubin);
}

}  // namespace tideline::compiler
