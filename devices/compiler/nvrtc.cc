#include "devices/compiler/nvrtc.h"

#include <algorithm>
#include <cstddef>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include <nvrtc.h>

#include "base/errors.h"
#include "base/logging.h"
#include "base/shared_library.h"
#include "devices/compiler/cache.h"
#include "devices/compiler/files.h"
#include "devices/compiler/source.h"

namespace tideline::compiler {
namespace {

/// The major versions of NVRTC, from the newest. Code from one needs a driver of the same or later.
constexpr int kMajorVersions[] = {13, 12};

struct Nvrtc {
  explicit Nvrtc(int major)
      : library({str_format("libnvrtc.so.{}", major),
                 str_format("/usr/local/cuda/lib64/libnvrtc.so.{}", major)}) {}

  /// Throws `kUnavailable`, and tries again at the next call.
  static const Nvrtc& get(int major) {
    static auto* const loaded = new std::pair<std::mutex, std::map<int, Nvrtc>>;
    const std::lock_guard lock(loaded->first);
    return loaded->second.try_emplace(major, major).first->second;
  }

  /// In rising order.
  std::vector<int> architectures() const {
    int count = 0;
    check(architecture_count(&count));
    std::vector<int> all(count);
    check(architecture_list(all.data()));
    return all;
  }

  void check(nvrtcResult result) const {
    if (result != NVRTC_SUCCESS)
      raise(ErrorCode::kCompilation, "NVRTC failed: {}", error_string(result));
  }

  std::string identity() const {
    int major = 0;
    int minor = 0;
    check(version(&major, &minor));
    return str_format("NVRTC {}.{} {}", major, minor,
                      library_identity(reinterpret_cast<const void*>(version)));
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

  SharedLibrary library;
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
  decltype(&nvrtcGetNumSupportedArchs) architecture_count =
      TIDELINE_NVRTC(nvrtcGetNumSupportedArchs);
  decltype(&nvrtcGetSupportedArchs) architecture_list = TIDELINE_NVRTC(nvrtcGetSupportedArchs);
#undef TIDELINE_NVRTC
};

const Nvrtc& choose_nvrtc(const CudaTarget& target) {
  const int newest = std::max(target.driver_version / 1000, kMajorVersions[1]);
  std::string problems;
  for (const int major : kMajorVersions) {
    if (major > newest) continue;
    try {
      const Nvrtc& nvrtc = Nvrtc::get(major);
      if (target.architecture >= nvrtc.architectures().front()) return nvrtc;
      problems += str_format("; NVRTC {} has no code for sm_{}", major, target.architecture);
    } catch (const Error& error) {
      problems += str_format("; {}", error.what());
    }
  }
  raise(ErrorCode::kUnavailable,
        "CUDA C++ needs an NVRTC of version {} or earlier that knows sm_{}{}. Install NVRTC 12, or "
        "compile the kernels ahead",
        newest, target.architecture, problems);
}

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

std::string run_nvrtc(const Nvrtc& nvrtc, const std::string& name, const std::string& text,
                      const std::vector<std::string>& options, CudaOutput output) {
  log(LogLevel::kDebug, "compiling {} with NVRTC", name);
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
  if (output == CudaOutput::kCubin)
    return nvrtc.fetch(program, nvrtc.cubin_size, nvrtc.cubin_bytes);
  return without_terminator(nvrtc.fetch(program, nvrtc.ptx_size, nvrtc.ptx_bytes));
}

/// Whether the result may depend on files, whose changes the cache would not notice.
bool may_read_files(const Image& source) {
  const auto includes = [](const std::string& text) {
    return text.find("include") != std::string::npos;
  };
  return includes(source.bytes) || std::ranges::any_of(source.options.build_options, includes);
}

/// The macros, and then the source under its own name. As options, the macros would also apply to
/// NVRTC's own header, which uses names such as `T`.
std::string named_text(const Image& source) {
  std::string macros;
  for (std::string definition : definitions_of(source.options)) {
    definition[definition.find('=')] = ' ';
    macros += str_format("#define {}\n", definition);
  }
  std::string quoted;
  for (const char c : source.options.name) {
    if (c == '"' || c == '\\') quoted += '\\';
    quoted += static_cast<unsigned char>(c) < ' ' ? ' ' : c;
  }
  return str_format("{}#line 1 \"{}\"\n{}\n\n", macros, quoted, text_of(source));
}

/// Where the rest of the line that starts with `directive` is; `npos` if there is none.
std::size_t find_directive(const std::string& ptx, std::string_view directive) {
  for (std::size_t at = 0; (at = ptx.find(directive, at)) != std::string::npos; ++at) {
    if (at == 0 || ptx[at - 1] == '\n') return at + directive.size();
  }
  return std::string::npos;
}

}  // namespace

std::string compile_cuda_source(const Image& source, const CudaTarget& target, CudaOutput output) {
  const Nvrtc& nvrtc = choose_nvrtc(target);
  int architecture = target.architecture;
  if (output == CudaOutput::kLoadable) {
    const std::vector<int> known = nvrtc.architectures();
    architecture = *std::prev(std::ranges::upper_bound(known, architecture));
    output = architecture == target.architecture ? CudaOutput::kCubin : CudaOutput::kPtx;
  }
  std::vector<std::string> options = {
      str_format("-arch={}_{}", output == CudaOutput::kPtx ? "compute" : "sm", architecture)};
  for (const std::string& path : include_paths_of(source.options)) options.push_back("-I" + path);
  options.insert(options.end(), source.options.build_options.begin(),
                 source.options.build_options.end());

  const std::string text = named_text(source);
  const auto build = [&] { return run_nvrtc(nvrtc, source.options.name, text, options, output); };
  if (may_read_files(source)) return build();
  std::vector<std::string> inputs = options;
  inputs.insert(inputs.end(), {nvrtc.identity(), text});
  return Cache::of_user().get(inputs, build);
}

std::string fit_ptx_version(std::string ptx, int driver_version) {
  // CUDA 12.x has PTX 8.x, except that 12.6 has 8.5, 12.8 has 8.7 and 12.9 has 8.8. 13.x has 9.x.
  const int major = driver_version / 1000, minor = driver_version % 1000 / 10;
  const std::pair<int, int> most = {major - 4, major == 12 && minor >= 6 ? minor - 1 : minor};
  // A cubin may hold PTX for debuggers.
  const std::size_t at =
      ptx.starts_with("\177ELF") ? std::string::npos : find_directive(ptx, ".version ");
  if (at == std::string::npos || at + 3 > ptx.size() || ptx[at + 1] != '.') return ptx;
  if (std::pair(ptx[at] - '0', ptx[at + 2] - '0') > most)
    ptx.replace(at, 3, str_format("{}.{}", most.first, most.second));
  return ptx;
}

std::string fit_ptx_target(std::string ptx, int architecture) {
  const std::size_t at = find_directive(ptx, ".target sm_60\n");
  if (at != std::string::npos && architecture >= 70) ptx[at - 3] = '7';
  return ptx;
}

}  // namespace tideline::compiler
