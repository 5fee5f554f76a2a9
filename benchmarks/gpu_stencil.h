#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

#include "benchmarks/measure.h"

namespace tideline::benchmarks {

/// `advance(const uint* inputs, uint count, uint* output)` writes one more than the least of its
/// inputs, so the last row of a stencil proves the order. As PTX, all contenders run the same code.
inline constexpr const char* kAdvancePtx = R"(
.version 7.0
.target sm_75
.address_size 64
.visible .entry advance(.param .u64 inputs, .param .u32 count, .param .u64 output) {
  .reg .pred more;
  .reg .u32 left, least, value;
  .reg .u64 from, to;
  ld.param.u64 from, [inputs];
  ld.param.u32 left, [count];
  ld.param.u64 to, [output];
  mov.u32 least, 0xffffffff;
next:
  ld.global.u32 value, [from];
  min.u32 least, least, value;
  add.u64 from, from, 4;
  sub.u32 left, left, 1;
  setp.ne.u32 more, left, 0;
  @more bra next;
  add.u32 least, least, 1;
  st.global.u32 [to], least;
  ret;
})";

/// The same for up to three inputs, as portable source.
inline constexpr const char* kAdvanceSource = R"(
kernel void advance(global const uint* inputs, uint count, global uint* output) {
  const uint last = count - 1;
  *output = min(min(inputs[0], inputs[last / 2]), inputs[last]) + 1;
})";

/// Steps alternate between two rows. Task `i` of a step reads its three neighbours in the other.
struct GpuStencil {
  static constexpr std::size_t kTasks = 4096;
  std::size_t width;

  /// An even number, for about `kTasks` in all.
  std::size_t steps() const { return kTasks / width / 2 * 2; }
  std::size_t tasks() const { return steps() * width; }
  std::size_t first(std::size_t i) const { return i == 0 ? 0 : i - 1; }
  std::uint32_t count(std::size_t i) const {
    return static_cast<std::uint32_t>(std::min(i + 2, width) - first(i));
  }

  /// `row` is the first of the two, after `runs` runs.
  void check(std::span<const std::uint32_t> row, std::size_t runs) const {
    require(std::ranges::count(row, runs * steps()) == std::ssize(row), "the stencil's depths");
  }
};

}  // namespace tideline::benchmarks
