// Programs on four parts of one GPU, with real copies between the parts, against the same programs
// written by hand in CUDA.

#include "benchmarks/measure.h"
#include "benchmarks/multi_gpu/cases.h"
#include "benchmarks/multi_gpu/kernels.h"

namespace tideline::benchmarks {
namespace {

void run() {
  const PlainCuda cuda;
  const PlainParts plain(multi_gpu_kernels()[1]);
  Runtime runtime({.devices = "cuda:0/4"});
  const Program program = runtime.load(multi_gpu_kernels()[0]);
  const Parts parts{plain, runtime, program};
  measure_jacobi(parts, 2048);
  measure_solver(parts);
  measure_jacobi(parts, 16384);
}

}  // namespace
}  // namespace tideline::benchmarks

int main() { return tideline::benchmarks::run_main(tideline::benchmarks::run); }
