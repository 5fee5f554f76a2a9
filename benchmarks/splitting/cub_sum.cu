// CUB's sum, as the peer of `splitting sum`:
//
//   nvcc -O3 -arch=native -shared -Xcompiler -fPIC cub_sum.cu -o libcub_sum.so

#include <cub/device/device_reduce.cuh>

/// Sums floats that are on the GPU, and waits for the result.
extern "C" void cub_sum(const float* values, float* total, int count) {
  static void* workspace = nullptr;
  static std::size_t bytes = 0;
  if (workspace == nullptr) {
    cub::DeviceReduce::Sum(nullptr, bytes, values, total, count);
    cudaMalloc(&workspace, bytes);
  }
  cub::DeviceReduce::Sum(workspace, bytes, values, total, count);
  cudaStreamSynchronize(nullptr);
}
