#pragma once

#include <cstddef>
#include <string>

#include <tideline/tideline.h>

#include "benchmarks/cuda_driver.h"

/// Plans on a GPU, each against a hand-built CUDA Graph of the same kernels with the true edges.
namespace tideline::benchmarks {

inline constexpr Grid kOneWarp{{1}, {32}};

/// The positions of the images of each source.
inline constexpr std::size_t kSource = 0, kPtx = 1, kPtxWithEarlyEntries = 2;

struct Gpu {
  static bool has_programmatic_edges() {
    int major = 0;
    PLAIN_CUDA(cuDeviceGetAttribute, &major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 0);
    return major >= 9;
  }

  PlainCuda cuda;
  Runtime runtime{{.devices = "cuda:0"}};
};

void measure_stencils(Gpu& gpu);
/// Each task takes about 2 microseconds, whatever the file says.
void measure_file(Gpu& gpu, const std::string& path);
void measure_small_kernels(Gpu& gpu);
void measure_mixtures(Gpu& gpu);
void measure_large_kernels(Gpu& gpu);
/// A chain of matrix-vector products, as in a decoder, with a wait after each run.
void measure_products(Gpu& gpu);
/// Short work and a wait for it, against the same in plain CUDA.
void measure_round_trips(Gpu& gpu);
void measure_solver(Gpu& gpu);
/// Nested loops, a branch, and launches whose size is data.
void measure_control(Gpu& gpu);

}  // namespace tideline::benchmarks
