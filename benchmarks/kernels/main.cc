// Portable kernels beside other compilers' builds of the same source.
//
//   kernels cpu THREADS      beside PoCL
//   kernels cuda CUBIN       beside the CUBIN that nvcc has made of cuda.cu
//   kernels compile DEVICE   the time to compile a small program, cold and from the cache
//   kernels submit DEVICE    the time to submit a launch, with the checks of its arguments

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <iterator>
#include <map>
#include <random>
#include <string>

#include <tideline/tideline.h>

#include "benchmarks/kernels/cases.h"
#include "benchmarks/kernels/source.h"
#include "benchmarks/measure.h"
#include "tests/support/pocl.h"

namespace tideline::benchmarks {
namespace {

void require_same(const std::vector<float>& ours, const std::vector<float>& theirs,
                  const char* name) {
  const auto is_close = [](float a, float b) {
    return std::fabs(a - b) <= 1e-2f + 1e-3f * std::fabs(b);
  };
  require(std::ranges::equal(ours, theirs, is_close), std::string("the same results of ") + name);
}

/// Prints each ratio of the second contender to the first, and then their mean and the largest.
class Ratios {
 public:
  void measure(const char* name, const std::vector<Contender>& contenders) {
    const std::vector<double> seconds = compare({name, "us", 1e6, /*rounds=*/15}, contenders);
    ratios_.push_back(seconds[1] / seconds[0]);
  }

  void print() const {
    double logarithms = 0;
    for (const double ratio : ratios_) logarithms += std::log(ratio);
    std::printf("geometric mean %.3f, largest %.3f\n",
                std::exp(logarithms / static_cast<double>(ratios_.size())),
                std::ranges::max(ratios_));
  }

 private:
  std::vector<double> ratios_;
};

void beside_pocl(const char* threads) {
  setenv("POCL_CPU_MAX_CU_COUNT", threads, /*replace=*/1);
  const test::Pocl pocl(kernel_source().front().bytes);
  Runtime rt({.devices = "cpu", .threads = std::stoul(threads)});
  const Program program = rt.load(kernel_source());
  std::vector<float> a = random_floats(floats_for(1), 1), b = random_floats(floats_for(1), 2),
                     out(a.size());
  const Buffer<float> views[] = {rt.wrap(a), rt.wrap(b), rt.wrap(out)};

  Ratios ratios;
  for (const auto& [name, grid, n] : kernel_cases(1)) {
    const Kernel kernel = program.kernel(name);
    const auto theirs = [&] { pocl.run(name, grid, a.data(), b.data(), out.data(), n); };
    const auto ours = [&] {
      rt.task().launch(kernel, grid, views[0], views[1], views[2], n).wait();
    };
    std::ranges::fill(out, 0);
    theirs();
    const std::vector<float> expected = out;
    std::ranges::fill(out, 0);
    ours();
    require_same(out, expected, name);
    ratios.measure(name, {{"PoCL", [&] { return seconds_of(theirs); }},
                          {"Tideline", [&] { return seconds_of(ours); }}});
  }
  ratios.print();
}

void beside_nvcc(const char* path) {
  constexpr std::size_t kScale = 4, kFloats = floats_for(kScale);
  std::ifstream file(path, std::ios::binary);
  const std::string code(std::istreambuf_iterator<char>(file), {});
  DeviceContext gpu("cuda:0");
  const Program programs[] = {gpu.load({cubin(code, {.name = path})}), gpu.load(kernel_source())};
  Queue queue = gpu.create_queue({.profiling = true});
  const Allocation<float> a = gpu.alloc_device<float>(kFloats),
                          b = gpu.alloc_device<float>(kFloats),
                          out = gpu.alloc_device<float>(kFloats);
  for (float* input : {a.data(), b.data()}) {
    const std::vector<float> values = random_floats(kFloats, input == a.data() ? 1 : 2);
    queue.copy(values.data(), input, kFloats * sizeof(float));
    queue.synchronize();
  }

  Ratios ratios;
  for (const auto& [name, grid, n] : kernel_cases(kScale)) {
    // The first launches keep the device busy, so that the host's pace is no part of the last.
    const auto time = [&](const Program& program) {
      for (int i = 0; i < 4; ++i)
        queue.launch(program.kernel(name), grid, a.data(), b.data(), out.data(), n);
      queue.synchronize();
      const Timing last = queue.take_timings().back();
      return std::chrono::duration<double>(last.end - last.start).count();
    };
    const auto results = [&](const Program& program) {
      std::vector<float> values(kFloats);
      queue.fill(out.data(), kFloats, 0);
      time(program);
      queue.copy(out.data(), values.data(), kFloats * sizeof(float));
      queue.synchronize();
      return values;
    };
    require_same(results(programs[1]), results(programs[0]), name);
    ratios.measure(name, {{"nvcc", [&] { return time(programs[0]); }},
                          {"Tideline", [&] { return time(programs[1]); }}});
  }
  ratios.print();
}

void compile_times(const char* device) {
  Runtime rt({.devices = device});
  std::string source;
  const auto compile = [&] { return seconds_of([&] { rt.compile(source); }); };
  const auto compile_another = [&] {
    source =
        "kernel void axpy(float a, global const float* x, global float* y, int n) {"
        "  const int i = get_global_id(0);"
        "  if (i < n) y[i] += a * x[i] + " +
        std::to_string(std::random_device()()) + ".0f; }";
    return compile();
  };
  compare({"a small program", "ms", 1e3}, {{"cold", compile_another}, {"from the cache", compile}});
}

/// The launches wait behind a gate, so none runs meanwhile.
void submission_times(const char* device) {
  constexpr int kLaunches = 1000;
  Runtime rt({.devices = device});
  const Kernel kernel = rt.load(kernel_source()).kernel("guarded_triad");
  const auto a = rt.buffer<float>(1 << 20), b = rt.buffer<float>(1 << 20),
             out = rt.buffer<float>(1 << 20);
  const auto contender = [&](const char* name, int argument_step, std::size_t size_step) {
    return Contender{name, [=, &rt] {
                       const auto gate = make_host_signal();
                       rt.task().after(gate->at(1)).fill(out, 0);
                       const double seconds = seconds_of([&] {
                         for (int i = 0; i < kLaunches; ++i)
                           rt.task().launch(kernel, {{16 + i * size_step}, {16}}, read(a), read(b),
                                            read_write(out), i * argument_step);
                       });
                       gate->signal(1);
                       rt.wait_all();
                       return seconds / kLaunches;
                     }};
  };
  compare({"a launch's submission", "ns", 1e9, /*rounds=*/51},
          {contender("each alike", 0, 0), contender("a new argument", 1, 0),
           contender("a new grid", 0, 1)});
}

}  // namespace
}  // namespace tideline::benchmarks

int main(int argc, char** argv) {
  using namespace tideline::benchmarks;
  return run_main([&] {
    const std::map<std::string, void (*)(const char*)> modes = {{"cpu", beside_pocl},
                                                                {"cuda", beside_nvcc},
                                                                {"compile", compile_times},
                                                                {"submit", submission_times}};
    require(argc == 3 && modes.contains(argv[1]),
            "the arguments cpu THREADS, cuda CUBIN, compile DEVICE or submit DEVICE");
    modes.at(argv[1])(argv[2]);
  });
}
