#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "devices/compiler/format/host_code.h"

/// What the library and the compiler's program say to each other. The program reads one `Request`
/// from its standard input. It writes a `Response` to its standard output and exits with 0, or
/// writes messages for the user to its standard error and exits with 1.
namespace tideline::compiler {

/// Raise this with each change to a format of this folder. The program gets the version as its
/// first argument, and its limit in seconds of processor time as the second.
inline constexpr std::string_view kFormatVersion = "3";

enum class Target : std::uint8_t { kHost, kPtx, kSpirv, kResident };

/// A kernel for a resident kernel to call.
struct ResidentKernel {
  std::uint32_t module = 0;  ///< An index into `Request::modules`.
  std::string name = {};

  static auto fields(auto& self) { return std::tie(self.module, self.name); }
};

/// The floating-point atomics that a Level Zero device does by itself, as bits.
enum FloatAtomics : std::uint8_t {
  kAddFloat = 1,
  kAddDouble = 2,
  kMinMaxFloat = 4,
  kMinMaxDouble = 8,
};

struct Request {
  Target target = Target::kHost;
  std::string name = {};
  std::string source = {};
  std::vector<std::string> defines = {};  ///< Each as NAME=VALUE.
  std::vector<std::string> include_paths = {};
  bool checks_bounds = false;

  Processor processor = Processor::kBaseline;  ///< For `kHost`.
  std::uint8_t float_atomics = 0;              ///< For `kSpirv`.
  /// For `kSpirv`. Without doubles, a kernel that needs them is described, but has no code.
  bool has_doubles = true;
  std::uint32_t architecture = 0;  ///< For `kPtx` and `kResident`: 90 for sm_90.

  // For `kResident`, in place of source.
  std::vector<std::string> modules = {};  ///< Each is the `Response::module` of a program.
  std::vector<ResidentKernel> kernels = {};
  std::uint32_t threads = 0;  ///< The most that a block has.

  static auto fields(auto& self) {
    return std::tie(self.target, self.name, self.source, self.defines, self.include_paths,
                    self.checks_bounds, self.processor, self.float_atomics, self.has_doubles,
                    self.architecture, self.modules, self.kernels, self.threads);
  }
};

/// A path that `#include` tried.
struct Dependency {
  std::string path = {};
  bool exists = false;  ///< As a file.
  std::string contents = {};

  static auto fields(auto& self) { return std::tie(self.path, self.exists, self.contents); }
};

struct Response {
  std::string code = {};         ///< A `HostCode`, PTX or SPIR-V.
  std::string description = {};  ///< A `ProgramDescription`.
  std::string module = {};       ///< For `kPtx`: what a resident kernel can be made from.
  std::vector<Dependency> dependencies = {};

  static auto fields(auto& self) {
    return std::tie(self.code, self.description, self.module, self.dependencies);
  }
};

/// In PTX, a kernel's entry point has this before its name.
inline constexpr std::string_view kEntryPrefix = "tideline_entry_";
/// A kernel may have a faster entry point for *whole* launches, in which each implicit argument
/// that `is_zero_if_whole` is 0. Most launches are whole.
inline constexpr std::string_view kWholeEntryPrefix = "tideline_whole_";
/// From sm_90 on, each kernel also has an entry point for whole launches that can follow a
/// programmatic edge.
inline constexpr std::string_view kEarlyEntryPrefix = "tideline_early_";
inline constexpr std::string_view kResidentEntry = "tideline_resident_kernel";

}  // namespace tideline::compiler
