// The tool behind `tideline_kernels`: compiles one source, and writes C++ that returns the images.

#include <chrono>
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
#include "devices/compiler/files.h"
#include "devices/compiler/images.h"
#include "devices/compiler/nvrtc.h"
#include "devices/compiler/subprocess.h"

namespace tideline {
namespace {

constexpr char kUsage[] =
    "usage: embed SOURCE FUNCTION OUTPUT_STEM [-DNAME=VALUE]... [-IDIRECTORY]... FORMAT...\n"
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

void write(const std::string& path, std::string_view bytes) {
  if (!compiler::write_file(path, bytes))
    throw_invalid("cannot write {}: {}", path, compiler::last_system_error());
}

/// `stem` starts the names of two files that it uses meanwhile.
std::string run_ptxas(const std::string& ptx, int architecture, const std::string& stem) {
  const std::string input = stem + ".ptx", output = stem + ".cubin";
  write(input, ptx);
  const compiler::ProcessResult result = compiler::run_process(
      {TIDELINE_PTXAS, str_format("-arch=sm_{}", architecture), input, "-o", output}, {},
      std::chrono::hours(1));
  const std::optional<std::string> cubin = compiler::read_file(output);
  std::remove(input.c_str());
  std::remove(output.c_str());
  if (result.status != 0 || !cubin)
    raise(ErrorCode::kCompilation, "ptxas failed:\n{}", result.errors);
  return *cubin;
}

std::string compile_for_cuda(const Image& source, int architecture, compiler::CudaOutput output,
                             const std::string& stem) {
  if (source.format == ImageFormat::kCudaSource)
    return compiler::compile_cuda_source(source, {architecture}, output);
  compiler::CompiledProgram program =
      compiler::compile_to_ptx(source, architecture, /*checks_bounds=*/false);
  if (output == compiler::CudaOutput::kCubin)
    program.code = run_ptxas(program.code, architecture, stem);
  return compiler::describe_cuda_code(std::move(program.code), program.kernels);
}

Compiled compile(const Image& source, std::string_view format, const std::string& stem) {
  if (format == "source") {
    return {source.format == ImageFormat::kPortable ? "kPortable" : "kCudaSource", source.bytes};
  }
  if (format == "host") return {"kHostLibrary", compiler::make_host_library(source)};
  if (format == "spirv") {
    compiler::CompiledProgram program =
        compiler::compile_to_spirv(source, /*float_atomics=*/0, /*checks_bounds=*/false);
    return {"kSpirv", compiler::describe_spirv(std::move(program.code), program.kernels)};
  }
  if (const auto number = architecture(format, "compute_"))
    return {"kPtx", compile_for_cuda(source, *number, compiler::CudaOutput::kPtx, stem)};
  if (const auto number = architecture(format, "sm_"))
    return {"kCubin", compile_for_cuda(source, *number, compiler::CudaOutput::kCubin, stem)};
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
    } else if (argument.starts_with("-I")) {
      source.options.include_paths.emplace_back(argument.substr(2));
    } else {
      formats.push_back(argument);
    }
  }

  std::string body = str_format(" {{\nconst tideline::CompileOptions options = {};\nreturn {{\n",
                                options_expression(source.options));
  for (const std::string_view format : formats) {
    const Compiled image = compile(source, format, stem);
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
