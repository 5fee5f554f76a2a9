#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "devices/hal/backend.h"

/// How compiled portable source describes its kernels, on CUDA and on the host. A signature is an
/// array of 32-bit words:
///
///     order, required group size x, y, z (0 if none), bytes of packed arguments, parameters,
///     and for each parameter: kind (0 value, 1 pointer, 2 local, 3 integer, 4 float), size, offset
///
/// A local parameter has size 0. The packed arguments take at least one byte.
namespace tideline::compiler {

/// A CUDA module has these two symbols for each kernel, followed by its name. The entry point's one
/// parameter is the packed arguments.
inline constexpr std::string_view kEntryPrefix = "tideline_entry_";
inline constexpr std::string_view kSignaturePrefix = "tideline_signature_";

/// From sm_90 on, it also has an entry point that can follow a programmatic edge.
inline constexpr std::string_view kEarlyEntryPrefix = "tideline_early_";

/// All but the limits that depend on a device. Throws `kCompilation` if `words` are no signature.
backend::FunctionInfo decode_signature(std::string name, std::span<const std::uint32_t> words);

/// Sorts the kernels of one source in the order of their definitions.
std::uint32_t source_order(std::span<const std::uint32_t> words);

}  // namespace tideline::compiler
