#include "devices/backends/cuda/copy_kernel.h"

#include <algorithm>
#include <array>
#include <cstdint>

#include "base/arithmetic.h"
#include "devices/backends/cuda/kernels/functions.h"

namespace tideline::cuda {
namespace {

constexpr std::size_t kGroupSize = 256;

/// One copy, as the kernel reads it.
struct Entry {
  const void* from;
  void* to;
  std::uint32_t words;
  std::uint32_t words_in_row;
  std::uint32_t from_pitch;
  std::uint32_t to_pitch;
};
using Table = std::array<Entry, 16>;
static_assert(sizeof(Table) == 512);

/// Each row of blocks does one entry, and each thread one word of four bytes.
constexpr const char* kPtx = R"(
.version 7.0
.target sm_60
.address_size 64
.visible .entry copy_words(.param .align 8 .b8 table[512]) {
  .reg .pred is_beyond;
  .reg .u32 index, block, size, word, words, row, width, pitch, value;
  .reg .u64 entry, from, to;
  mov.u32 index, %ctaid.y;
  mov.u64 entry, table;
  mad.wide.u32 entry, index, 32, entry;
  mov.u32 block, %ctaid.x;
  mov.u32 size, %ntid.x;
  mov.u32 word, %tid.x;
  mad.lo.u32 word, block, size, word;
  ld.param.u32 words, [entry + 16];
  setp.ge.u32 is_beyond, word, words;
  @is_beyond ret;
  ld.param.u32 width, [entry + 20];
  div.u32 row, word, width;
  rem.u32 word, word, width;
  ld.param.u64 from, [entry];
  ld.param.u32 pitch, [entry + 24];
  mad.wide.u32 from, row, pitch, from;
  mad.wide.u32 from, word, 4, from;
  ld.param.u64 to, [entry + 8];
  ld.param.u32 pitch, [entry + 28];
  mad.wide.u32 to, row, pitch, to;
  mad.wide.u32 to, word, 4, to;
  ld.global.u32 value, [from];
  st.global.u32 [to], value;
  ret;
})";

bool suits_kernel(const StridedCopy& copy) {
  const std::size_t pitches = copy.rows != 1 ? copy.from_pitch | copy.to_pitch : 0;
  const std::size_t bits = reinterpret_cast<std::uintptr_t>(copy.from) |
                           reinterpret_cast<std::uintptr_t>(copy.to) | copy.width | pitches;
  return bits % 4 == 0 && (pitches | copy.width * copy.rows) <= UINT32_MAX;
}

}  // namespace

void CopyKernel::load(const std::shared_ptr<Context>& context) {
  std::call_once(loaded_, [&] {
    function_ = load_functions(context, ptx(kPtx), /*checks_bounds=*/false).value().front();
  });
}

std::size_t CopyKernel::merge(std::span<const StridedCopy> copies,
                              backend::CommandSink& sink) const {
  alignas(64) Table table = {};
  std::size_t count = 0;
  std::size_t most_words = 0;
  for (; count < std::min(copies.size(), table.size()) && suits_kernel(copies[count]); ++count) {
    const auto& [from, from_pitch, to, to_pitch, width, rows] = copies[count];
    table[count] = {from,
                    to,
                    narrow(width / 4 * rows),
                    narrow(width / 4),
                    narrow(from_pitch),
                    narrow(to_pitch)};
    most_words = std::max(most_words, width / 4 * rows);
  }
  if (count != 0)
    sink.launch(*function_, {{divide_up(most_words, kGroupSize), count}, {kGroupSize}},
                std::as_bytes(std::span(table)));
  return count;
}

}  // namespace tideline::cuda
