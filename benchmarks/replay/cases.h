#pragma once

#include <string>

#include <tideline/tideline.h>

#include "benchmarks/cuda_driver.h"

/// Plans on a GPU, each against a hand-built CUDA Graph of the same kernels with the true edges.
namespace tideline::benchmarks {

struct Gpu {
  PlainCuda cuda;
  Runtime runtime{{.devices = "cuda:0"}};
};

void measure_stencils(Gpu& gpu);
/// Each task takes about 2 microseconds, whatever the file says.
void measure_file(Gpu& gpu, const std::string& path);
void measure_small_kernels(Gpu& gpu);
void measure_mixtures(Gpu& gpu);
void measure_large_kernels(Gpu& gpu);
void measure_solver(Gpu& gpu);

}  // namespace tideline::benchmarks
