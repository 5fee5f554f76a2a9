// usage: replay_gpu [control | GRAPH_FILE...]

#include <string_view>

#include "benchmarks/measure.h"
#include "benchmarks/replay/cases.h"

int main(int argc, char** argv) {
  using namespace tideline::benchmarks;
  const auto measure_loops = [](Gpu& gpu) {
    measure_solver(gpu);
    measure_control(gpu);
  };
  return run_main([&] {
    Gpu gpu;
    if (argc == 2 && std::string_view(argv[1]) == "control") return measure_loops(gpu);
    measure_round_trips(gpu);
    measure_products(gpu);
    measure_stencils(gpu);
    for (int i = 1; i < argc; ++i) measure_file(gpu, argv[i]);
    measure_small_kernels(gpu);
    measure_mixtures(gpu);
    measure_large_kernels(gpu);
    measure_loops(gpu);
  });
}
