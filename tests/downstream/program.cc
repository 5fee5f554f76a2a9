// A user's program. It succeeds if kernels, C++ tasks and errors all cross the library's boundary.

#include <cstdio>
#include <span>
#include <vector>

#include <tideline/tideline.h>

namespace tl = tideline;

int main() {
  tl::Runtime rt({.devices = "cpu,sim:0"});
  // The call of `exp2` needs the maths library that comes with Tideline.
  const tl::Kernel twice = rt.compile(R"(
    kernel void twice(global int* x, float one) {
      x[get_global_id(0)] *= rint(exp2(one));
    })")
                               .kernel("twice");
  const auto x = rt.buffer(std::vector{1, 2});
  rt.task().on(rt.device("sim:0")).launch(twice, tl::Range{2}, x, 1.0f);
  rt.task().call([](std::span<int> values) { values[1] += 3; }, tl::read_write(x));
  try {
    rt.download(x.slice(1, 2));
  } catch (const tl::Error& error) {
    std::printf("refused, as it should be: %s\n", error.what());
    return rt.download(x) == std::vector{2, 7} ? 0 : 1;
  }
  return 1;
}
