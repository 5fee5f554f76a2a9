#pragma once

#include <string>
#include <string_view>
#include <vector>

#include <tideline/image.h>

/// What portable source and CUDA C++ have in common. Each function throws `kInvalidArgument`.
namespace tideline::compiler {

/// Without a byte order mark or zeros at its end.
std::string_view text_of(const Image& source);

/// Each macro as NAME=VALUE.
std::vector<std::string> definitions_of(const CompileOptions& options);

/// The directories for `#include`.
const std::vector<std::string>& include_paths_of(const CompileOptions& options);

}  // namespace tideline::compiler
