// The steps of main.py's split stencil, from C++.

#include <cstddef>
#include <utility>

#include <tideline/tideline.h>

namespace tl = tideline;

struct Stencil {
  Stencil(const char* devices, const char* source, std::size_t items)
      : runtime({.devices = devices}),
        smooth(runtime.compile(source).kernel("smooth")),
        u(runtime.buffer<float>(items)),
        v(runtime.buffer<float>(items)) {}

  tl::Runtime runtime;
  tl::Kernel smooth;
  tl::Buffer<float> u;
  tl::Buffer<float> v;
};

#pragma GCC visibility push(default)
extern "C" {

Stencil* open_stencil(const char* devices, const char* source, std::size_t items) {
  return new Stencil(devices, source, items);
}

void run_stencil(Stencil* stencil, int steps) {
  auto& [runtime, smooth, u, v] = *stencil;
  for (int step = 0; step < steps; ++step) {
    runtime.task()
        .split(runtime.devices())
        .launch(smooth, tl::Range{u.size()}, tl::read(u, tl::halo(1)), tl::write(v, tl::part));
    std::swap(u, v);
  }
  runtime.wait_all();
}

void close_stencil(Stencil* stencil) { delete stencil; }
}
#pragma GCC visibility pop
