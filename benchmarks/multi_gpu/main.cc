// Programs on four parts of one GPU, with real copies between the parts, against the same programs
// written by hand in CUDA.
//
// usage: multi_gpu [jacobi|solver|decoder|transpose|cube|large_jacobi]...

#include <algorithm>
#include <span>
#include <string_view>

#include "benchmarks/measure.h"
#include "benchmarks/multi_gpu/cases.h"
#include "benchmarks/multi_gpu/kernels.h"

namespace tideline::benchmarks {
namespace {

void run(std::span<char*> names) {
  const auto wants = [&](std::string_view name) {
    return names.empty() || std::ranges::find(names, name) != names.end();
  };
  const PlainCuda cuda;
  const PlainParts plain(multi_gpu_kernels()[1]);
  Runtime runtime({.devices = "cuda:0/4"});
  const Program program = runtime.load(multi_gpu_kernels()[0]);
  const Parts parts{plain, runtime, program};
  if (wants("jacobi")) measure_jacobi(parts, 2048);
  if (wants("solver")) measure_solver(parts);
  if (wants("decoder")) {
    for (const std::size_t width : {512, 2048}) measure_decoder(parts, width);
  }
  if (wants("transpose")) {
    for (const std::size_t side : {512, 8192}) measure_transpose(parts, side);
  }
  if (wants("cube")) {
    for (const std::size_t side : {64, 384}) measure_cube(parts, side);
  }
  if (wants("large_jacobi")) measure_jacobi(parts, 16384);
}

}  // namespace
}  // namespace tideline::benchmarks

int main(int argc, char** argv) {
  return tideline::benchmarks::run_main(
      [&] { tideline::benchmarks::run({argv + 1, argv + argc}); });
}
