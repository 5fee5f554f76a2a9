// The tool behind `tideline_kernels`: compiles one source, and writes C++ that returns the images.

#include <cstddef>
#include <cstdio>
#include <exception>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <tideline/image.h>

#include "base/errors.h"
#include "devices/compiler/compiler.h"
#include "devices/compiler/files.h"

namespace tideline {
namespace {

constexpr char kUsage[] =
    "usage: embed SOURCE FUNCTION OUTPUT_STEM [-DNAME=VALUE]... FORMAT...\n"
    "  FORMAT is source, host, spirv, compute_NN or sm_NN\n";

struct Compiled {
  std::string_view format;  ///< The name of its `ImageFormat`.
  std::string bytes;
};

std::optional<int> architecture(std::string_view format, std::string_view prefix) {
  if (!format.starts_with(prefix)) return std::nullopt;
  const std::string digits(format.substr(prefix.size()));
  if (digits.empty() || digits.find_first_not_of("0123456789") != std::string::npos)
    return std::nullopt;
  return std::stoi(digits);
}

Compiled compile(const Image& source, std::string_view format) {
  if (format == "source") {
    return {source.format == ImageFormat::kPortable ? "kPortable" : "kCudaSource", source.bytes};
  }
  if (format == "host") {
    return {"kHostLibrary", compiler::to_host_library(source, compiler::Processors::kAny)};
  }
  if (format == "spirv") return {"kSpirv", compiler::to_spirv(source)};
  if (const auto number = architecture(format, "compute_"))
    return {"kPtx", compiler::to_ptx(source, *number)};
  if (const auto number = architecture(format, "sm_"))
    return {"kCubin", compiler::to_cubin(source, *number)};
  throw_invalid("\"{}\" is not one of the formats source, host, spirv, compute_NN and sm_NN",
                format);
}

/// A C++ expression for a `std::string` of any bytes.
std::string string_expression(std::string_view bytes) {
  constexpr std::size_t kBytesPerLine = 64;
  std::string literal;
  for (std::size_t i = 0; i < bytes.size(); ++i) {
    if (i != 0 && i % kBytesPerLine == 0) literal += "\"\n\"";
    literal += str_format("\\{:o}", static_cast<unsigned char>(bytes[i]));
  }
  return str_format("std::string(\"{}\", {})", literal, bytes.size());
}

std::string options_expression(const CompileOptions& options) {
  std::string defines;
  for (const auto& [name, value] : options.defines) {
    defines += str_format("{{{}, {}}}, ", string_expression(name), string_expression(value));
  }
  return str_format("{{{}, {{{}}}}}", string_expression(options.name), defines);
}

/// The declaration of `function`, which may be qualified, with `ending` after it.
std::string declare(std::string_view function, std::string_view ending) {
  const std::size_t colons = function.rfind("::");
  const bool is_global = colons == std::string_view::npos;
  std::string text = str_format("std::vector<tideline::Image> {}(){}\n",
                                function.substr(is_global ? 0 : colons + 2), ending);
  if (!is_global) text = str_format("namespace {} {{\n{}}}\n", function.substr(0, colons), text);
  return "#include <vector>\n\n#include <tideline/image.h>\n\n" + text;
}

void write(const std::string& path, std::string_view bytes) {
  if (!compiler::write_file(path, bytes))
    throw_invalid("cannot write {}: {}", path, compiler::last_system_error());
}

void embed(const std::string& path, std::string_view function, const std::string& stem,
           std::span<char* const> arguments) {
  std::optional<std::string> text = compiler::read_file(path);
  if (!text) throw_invalid("cannot read {}: {}", path, compiler::last_system_error());
  Image source = {path.ends_with(".cu") ? ImageFormat::kCudaSource : ImageFormat::kPortable,
                  std::move(*text),
                  {.name = path}};
  std::vector<std::string_view> formats;
  for (const std::string_view argument : arguments) {
    const std::size_t equals = argument.find('=');
    if (argument.starts_with("-D") && equals != std::string_view::npos) {
      source.options.defines.emplace(argument.substr(2, equals - 2), argument.substr(equals + 1));
    } else {
      formats.push_back(argument);
    }
  }

  std::string body = str_format(" {{\nconst tideline::CompileOptions options = {};\nreturn {{\n",
                                options_expression(source.options));
  for (const std::string_view format : formats) {
    const Compiled image = compile(source, format);
    if (format == "spirv") write(stem + ".spv", image.bytes);
    body += str_format("{{tideline::ImageFormat::{}, {}, options}},\n", image.format,
                       string_expression(image.bytes));
  }
  write(stem + ".h",
        str_format("// The kernels of {}.\n#pragma once\n\n{}", path, declare(function, ";")));
  write(stem + ".cc", declare(function, body + "};\n}"));
}

}  // namespace
}  // namespace tideline

int main(int argc, char** argv) {
  if (argc < 5) {
    std::fputs(tideline::kUsage, stderr);
    return 2;
  }
  try {
    tideline::embed(argv[1], argv[2], argv[3], {argv + 4, argv + argc});
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
