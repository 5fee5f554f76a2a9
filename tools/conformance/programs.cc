// Compiling and loading, in each format.

#include <algorithm>
#include <numeric>

#include "tools/conformance/checks.h"
#include "tools/conformance/expect.h"
#include "tools/conformance/fixture.h"
#include "tools/conformance/kernels/basic.h"
#include "tools/conformance/kernels/native.h"

namespace tideline::conformance {
namespace {

Backend backend_of(Fixture& fixture) { return fixture.device().spec().backend; }

void need_cuda(Fixture& fixture) {
  skip_unless(backend_of(fixture) == Backend::kCuda, "it is for CUDA");
}

/// The bytes of the library's first image in that format.
std::string bytes_of(Library library, ImageFormat format) {
  const std::vector<Image> images = library();
  return std::ranges::find(images, format, &Image::format)->bytes;
}

Program load_source(Fixture& fixture, const Image& image) {
  Program program;
  skip_if_unavailable([&] { program = fixture.device().load(image); });
  return program;
}

/// The program is gone before its kernel runs, and the kernel before its launch ends.
void compile(Fixture& fixture) {
  auto* out = fixture.upload(Words{0});
  Program program = load_source(fixture, portable(R"(
      kernel void second(global uint* out) { *out = 2; }
      kernel void main(global uint* out) { *out = ANSWER; })",
                                                  {.defines = {{"ANSWER", "42"}}}));
  expect_equal("the number of kernels", program.size(), 2);
  expect_equal("the first kernel", program.kernel(0).name(), "second");
  expect_refusal({"third", "second, main"}, [&] { program.kernel("third"); });
  expect_refusal({"no kernel 2"}, [&] { program.kernel(2); });
  Kernel kernel = std::exchange(program, {}).kernel();
  expect(kernel.runs_on(fixture.device()), "a kernel does not run on the device that compiled it");
  fixture.launch_slow(fixture.queue(), 1, out);
  fixture.queue().launch(std::exchange(kernel, {}), kSingle, out);
  expect_equal("the result", fixture.download(out, 1), {42});
}

void compile_error(Fixture& fixture) {
  constexpr char kSource[] =
      "kernel void fine(global int* out) { *out = 1; }\n"
      "kernel void broken(global int* out) {\n"
      "  *out = misspelt;\n"
      "}\n";
  expect_error(ErrorCode::kCompilation, {"mine.cl:3", "misspelt"},
               [&] { load_source(fixture, portable(kSource, {.name = "mine.cl"})); });
}

void foreign_format(Fixture& fixture) {
  const Image image = backend_of(fixture) == Backend::kCuda
                          ? spirv(bytes_of(basic_kernels, ImageFormat::kSpirv))
                          : ptx(bytes_of(native_kernels, ImageFormat::kPtx));
  expect_refusal({fixture.device().name(), image.options.name},
                 [&] { fixture.device().load(image); });
}

void callable(Fixture& fixture) {
  skip_unless(backend_of(fixture) == Backend::kCpu || backend_of(fixture) == Backend::kSim,
              "it is for cpu and sim");
  const auto count = [](const Grid& grid, std::uint8_t term, std::uint32_t* out) {
    *out += static_cast<std::uint32_t>(grid.groups.count()) + term;
  };
  auto* out = fixture.upload(Words{100});
  fixture.queue().launch(fixture.device().load(host_function("count", count)).kernel(0),
                         {.groups = {2, 3}}, std::uint8_t{10}, out);
  expect_equal("the result", fixture.download(out, 1), {116});
}

void spirv_module(Fixture& fixture) {
  skip_unless(backend_of(fixture) == Backend::kLevelZero, "it is for Level Zero");
  const std::string module = bytes_of(basic_kernels, ImageFormat::kSpirv);
  expect_refusal({"module.spv", "SPIR-V"},
                 [&] { fixture.device().load(spirv(std::string(64, 'x'))); });
  auto* out = fixture.upload(Words{6});
  fixture.queue().launch(fixture.device().load(spirv(module)).kernel("multiply_add"), kSingle, 7u,
                         1u, out);
  expect_equal("the result", fixture.download(out, 1), {43});
}

/// Runs the kernels of kernels/native.cu.
void run_native(Fixture& fixture, const Program& program) {
  constexpr std::uint32_t kSize = 96;
  const Grid grid = {{3}, {kSize}, 4 * kSize};
  Words values(3 * kSize);
  std::iota(values.begin(), values.end(), 0u);
  auto* words = fixture.upload(values);
  const Kernel mirror = program.kernel("mirror");
  expect_refusal({"takes 2"}, [&] { fixture.queue().launch(mirror, grid, words); });
  expect_refusal({"argument 1", "1-byte"}, [&] { fixture.queue().launch(mirror, grid, 5, words); });
  fixture.queue().launch(program.kernel("idle"), kSingle);
  fixture.queue().launch(mirror, grid, char{5}, words);
  for (std::uint32_t& value : values) value = (value / kSize + 1) * kSize - 1 - value % kSize + 5;
  expect_equal("the mirrored words", fixture.download(words, values.size()), values);
}

void ptx_module(Fixture& fixture) {
  need_cuda(fixture);
  expect_error(ErrorCode::kCompilation, {"module.ptx"},
               [&] { fixture.device().load(ptx("this is not PTX")); });
  run_native(fixture, fixture.device().load(ptx(bytes_of(native_kernels, ImageFormat::kPtx))));
}

void cubin_module(Fixture& fixture) {
  need_cuda(fixture);
  const std::string cut = bytes_of(native_kernels, ImageFormat::kCubin).substr(0, 200);
  expect_refusal({"cut off"}, [&] { fixture.device().load(cubin(cut)); });
  expect_refusal({"not a cubin"}, [&] { fixture.device().load(cubin(std::string(64, 'x'))); });
  std::string refusals;
  for (const Image& image : native_kernels()) {
    if (image.format != ImageFormat::kCubin) continue;
    try {
      return run_native(fixture, fixture.device().load(cubin(image.bytes)));
    } catch (const Error& error) {
      if (error.code() != ErrorCode::kCompilation) throw;
      refusals += error.what();
    }
  }
  throw Skip("none of the cubins at hand is for its architecture: " + refusals);
}

void cuda_cxx(Fixture& fixture) {
  need_cuda(fixture);
  run_native(fixture,
             load_source(fixture, cuda_source(bytes_of(native_kernels, ImageFormat::kCudaSource))));
  expect_error(ErrorCode::kCompilation, {"kernel.cu:2", "misspelt"}, [&] {
    fixture.device().load(
        cuda_source("extern \"C\" __global__ void f(int* x) {\n*x = misspelt; }"));
  });
}

}  // namespace

std::vector<Check> program_checks() {
  return {{"programs/compile", compile},
          {"programs/compile_error", compile_error},
          {"programs/foreign_format", foreign_format},
          {"programs/host_function", callable},
          {"programs/spirv", spirv_module},
          {"programs/ptx", ptx_module},
          {"programs/cubin", cubin_module},
          {"programs/cuda_source", cuda_cxx}};
}

}  // namespace tideline::conformance
