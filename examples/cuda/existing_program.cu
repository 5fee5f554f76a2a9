// A CUDA program hands the middle of its loop to Tideline. It keeps its own memory, stream and
// kernels, and neither side copies the data or waits on the host. docs/interop.md builds it.

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <span>
#include <stdexcept>
#include <vector>

#include <cublas_v2.h>
#include <cuda_runtime.h>

#include <tideline/cuda_interop.h>
#include <tideline/tideline.h>

namespace tl = tideline;

// What the program had before. Each step makes a vector x, and adds max(A x, 0) to a total.

constexpr int kSize = 2048;
constexpr int kBlock = 256;
constexpr int kSteps = 100;

void check(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}
void check(cublasStatus_t status) {
  if (status != CUBLAS_STATUS_SUCCESS) throw std::runtime_error(cublasGetStatusString(status));
}

// Small whole numbers, whose sums are exact in any order.
__host__ __device__ float weight(int row, int column) { return (row * 7 + column * 3) % 11 - 5; }
__host__ __device__ float input(int step, int i) { return (i * i + step * i) % 7 - 3; }

__device__ int thread_index() { return blockIdx.x * blockDim.x + threadIdx.x; }
__global__ void set_weights(float* a) {
  a[thread_index()] = weight(thread_index() / kSize, thread_index() % kSize);
}
__global__ void generate(float* x, int step) { x[thread_index()] = input(step, thread_index()); }
__global__ void rectify(float* y) { y[thread_index()] = fmaxf(y[thread_index()], 0); }
__global__ void accumulate(float* total, const float* y) {
  total[thread_index()] += y[thread_index()];
}

struct Program {
  Program() {
    check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    check(cudaEventCreateWithFlags(&generated, cudaEventDisableTiming));
    check(cudaMalloc(&a, kSize * kSize * sizeof(float)));
    for (float** vector : {&x, &y, &total}) check(cudaMalloc(vector, kSize * sizeof(float)));
    set_weights<<<kSize * kSize / kBlock, kBlock, 0, stream>>>(a);
  }
  ~Program() {
    for (float* memory : {a, x, y, total}) cudaFree(memory);
    cudaEventDestroy(generated);
    cudaStreamDestroy(stream);
  }

  cudaStream_t stream;
  cudaEvent_t generated;
  float *a, *x, *y, *total;
};

// What it adds.

struct Blas {
  explicit Blas(cudaStream_t stream) {
    check(cublasCreate(&handle));
    check(cublasSetStream(handle, stream));
  }
  Blas(const Blas&) = delete;
  ~Blas() { cublasDestroy(handle); }

  cublasHandle_t handle;
};

void multiply(tl::NativeContext& context, std::span<const float> rows, std::span<const float> x,
              std::span<float> y) {
  const Blas& blas = context.local<Blas>([&] { return Blas(context.cuda_stream()); });
  const float one = 1, zero = 0;
  check(cublasSgemv(blas.handle, CUBLAS_OP_T, x.size(), y.size(), &one, rows.data(), x.size(),
                    x.data(), 1, &zero, y.data(), 1));
}

void activate(tl::NativeContext& context, std::span<float> y) {
  rectify<<<y.size() / kBlock, kBlock, 0, context.cuda_stream()>>>(y.data());
  check(cudaGetLastError());
}

/// y = max(A x, 0), in two halves that may run side by side. `task()` starts a task.
template <class MakeTask>
void add_layer(MakeTask task, tl::Buffer<float> a, tl::Buffer<float> x, tl::Buffer<float> y) {
  constexpr int kHalf = kSize / 2;
  for (int row : {0, kHalf}) {
    const tl::Buffer<float> half = y.slice(row, kHalf);
    task().native(multiply, tl::read(a.slice(row * kSize, kHalf * kSize)), tl::read(x),
                  tl::write(half, tl::discard));
    task().native(activate, tl::read_write(half));
  }
}

std::vector<float> expected_total() {
  std::vector<float> total(kSize);
  for (int row = 0; row < kSize; ++row) {
    for (int step = 0; step < kSteps; ++step) {
      float sum = 0;
      for (int i = 0; i < kSize; ++i) sum += weight(row, i) * input(step, i);
      total[row] += std::max(sum, 0.0f);
    }
  }
  return total;
}

int main() try {
  const Program own;
  tl::Runtime rt({.devices = "cuda:0"});
  tl::DeviceContext& gpu = rt.device("cuda:0");
  const tl::Buffer<float> a = rt.wrap(gpu, own.a, kSize * kSize);
  const tl::Buffer<float> x = rt.wrap(gpu, own.x, kSize);
  const tl::Buffer<float> y = rt.wrap(gpu, own.y, kSize);

  tl::Graph graph = rt.graph();
  add_layer([&] { return graph.task().capturable(); }, a, x, y);
  const tl::Plan plan = graph.compile();

  const std::vector<float> expected = expected_total();
  for (const bool is_recorded : {false, true}) {
    check(cudaMemsetAsync(own.total, 0, kSize * sizeof(float), own.stream));
    for (int step = 0; step < kSteps; ++step) {
      generate<<<kSize / kBlock, kBlock, 0, own.stream>>>(own.x, step);
      check(cudaEventRecord(own.generated, own.stream));

      const tl::TimePoint generated = tl::cuda::time_point(rt, gpu, own.generated);
      if (is_recorded) {
        rt.task().after(generated).run(plan);
      } else {
        add_layer([&] { return rt.task().after(generated); }, a, x, y);
      }
      tl::cuda::stream_wait(rt, gpu, own.stream, rt.write_back(y));

      accumulate<<<kSize / kBlock, kBlock, 0, own.stream>>>(own.total, own.y);
    }
    std::vector<float> total(kSize);
    check(cudaMemcpyAsync(total.data(), own.total, kSize * sizeof(float), cudaMemcpyDeviceToHost,
                          own.stream));
    check(cudaStreamSynchronize(own.stream));
    if (total != expected) throw std::runtime_error("the total is wrong");
    std::printf("%s: %d steps are right, with %lu transfers\n", is_recorded ? "recorded" : "eager",
                kSteps, gpu.statistics().transfers);
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
