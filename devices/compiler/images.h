#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "devices/compiler/compiler.h"

/// Portable source that is compiled ahead, as the bytes of an `Image`. Each image holds the code,
/// the description of its kernels, and a checksum.
namespace tideline::compiler {

/// An `ImageFormat::kHostLibrary`, with code for each level of processor, and with and without
/// checks.
std::string make_host_library(const Image& source);

/// The library's best code for this machine. Throws `kCompilation` if it is damaged or of another
/// version.
CompiledProgram open_host_library(const Image& library, bool checks_bounds);

/// PTX or a cubin, with the description after it as a comment.
std::string describe_cuda_code(std::string code, const ProgramDescription& kernels);

/// SPIR-V, with the description among its strings.
std::string describe_spirv(std::string code, const ProgramDescription& kernels);

/// The description that `describe_cuda_code` or `describe_spirv` added to `code`. Native code has
/// none. Throws `kCompilation`, which calls the code `name`, if it is damaged or of another
/// version.
std::optional<ProgramDescription> find_description(std::string_view code, const std::string& name);

/// Throws the error for compiled portable source that this version cannot read.
[[noreturn]] void throw_outdated(const std::string& name);

}  // namespace tideline::compiler
