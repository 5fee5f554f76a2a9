#include "devices/backends/cuda/copy_kernel.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <string>

#include "base/arithmetic.h"
#include "base/errors.h"
#include "base/logging.h"
#include "devices/backends/cuda/kernels/functions.h"

namespace tideline::cuda {
namespace {

constexpr std::size_t kGroupSize = 256;
constexpr std::size_t kMostFillBytes = 64 << 10;

/// One copy, as the kernel reads it.
struct Entry {
  const void* from;  // Null for a fill, whose word is in `from_pitch`.
  void* to;
  std::uint32_t words;
  std::uint32_t words_in_row;
  std::uint32_t from_pitch;
  std::uint32_t to_pitch;
};
using Table = std::array<Entry, 16>;
static_assert(sizeof(Entry) == 32);

/// Each row of blocks does one entry, and each thread one word of four bytes.
constexpr const char* kBody = R"({
  .reg .pred is_beyond, is_copy;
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
  setp.ne.u64 is_copy, from, 0;
  ld.param.u32 value, [entry + 24];
  mad.wide.u32 from, row, value, from;
  mad.wide.u32 from, word, 4, from;
  ld.param.u64 to, [entry + 8];
  ld.param.u32 pitch, [entry + 28];
  mad.wide.u32 to, row, pitch, to;
  mad.wide.u32 to, word, 4, to;
  @is_copy ld.global.u32 value, [from];
  st.global.u32 [to], value;
  ret;
})";

/// A lone copy has an entry point of its own, as a launch costs more with a large table.
std::string source() {
  std::string text = ".version 7.0\n.target sm_60\n.address_size 64\n";
  for (const std::size_t bytes : {sizeof(Entry), sizeof(Table)}) {
    text += str_format(".visible .entry copy_words_{0}(.param .align 8 .b8 table[{0}]) {1}\n",
                       bytes, kBody);
  }
  return text;
}

bool suits_kernel(const StridedCopy& copy) {
  const std::size_t pitches = copy.rows != 1 ? copy.from_pitch | copy.to_pitch : 0;
  const std::size_t bits = reinterpret_cast<std::uintptr_t>(copy.from) |
                           reinterpret_cast<std::uintptr_t>(copy.to) | copy.width | pitches;
  return bits % 4 == 0 && (pitches | copy.width * copy.rows) <= UINT32_MAX;
}

/// The driver refuses a fill of memory that it cannot reach, whereas a kernel would fault.
bool is_memory_of(CUdevice device, const void* pointer, std::size_t bytes) {
  std::array attributes = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
                           CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, CU_POINTER_ATTRIBUTE_RANGE_SIZE};
  unsigned type = 0;
  int ordinal = 0;
  CUdeviceptr start = 0;
  std::size_t size = 0;
  std::array<void*, 4> results = {&type, &ordinal, &start, &size};
  const auto address = reinterpret_cast<CUdeviceptr>(pointer);
  return api().cuPointerGetAttributes(attributes.size(), attributes.data(), results.data(),
                                      address) == CUDA_SUCCESS &&
         type == CU_MEMORYTYPE_DEVICE && ordinal == device && address + bytes <= start + size;
}

}  // namespace

void CopyKernel::load(const std::shared_ptr<Context>& context) noexcept {
  const std::lock_guard lock(loading_);
  if (is_loaded_.load(std::memory_order_relaxed)) return;
  try {
    device_ = context->device();
    functions_ = load_functions(context, ptx(source()), /*checks_bounds=*/false)
                     .value_or(backend::Functions());
    is_loaded_.store(functions_.size() == 2, std::memory_order_release);
  } catch (...) {
    log(LogLevel::kDebug, "small copies get no kernel: {}", describe(std::current_exception()));
  }
}

std::size_t CopyKernel::merge(std::span<const StridedCopy> copies,
                              backend::CommandSink& sink) const {
  if (!is_loaded_.load(std::memory_order_acquire)) return 0;
  // The host's memory is pageable if none could be pinned.
  if (copies.size() == 1 && memory_type_of(copies[0].to) == kPageable) return 0;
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
  if (count == 0) return 0;
  const bool is_lone = copies.size() == 1;
  sink.launch(*functions_[is_lone ? 0 : 1],
              {{divide_up(most_words, kGroupSize), count}, {kGroupSize}},
              std::as_bytes(std::span(table).first(is_lone ? 1 : table.size())));
  return count;
}

bool CopyKernel::fill(void* to, std::size_t bytes, std::span<const std::byte> pattern,
                      backend::CommandSink& sink) const {
  if (!is_loaded_.load(std::memory_order_acquire) || bytes == 0 || bytes > kMostFillBytes ||
      !suits_kernel({.to = to, .width = bytes}) || !is_memory_of(device_, to, bytes))
    return false;
  std::array<std::byte, 4> word;
  for (std::size_t i = 0; i < word.size(); ++i) word[i] = pattern[i % pattern.size()];
  const std::uint32_t words = narrow(bytes / 4);
  const Entry entry{nullptr, to, words, words, std::bit_cast<std::uint32_t>(word), 0};
  sink.launch(*functions_[0], {{divide_up(bytes / 4, kGroupSize)}, {kGroupSize}},
              std::as_bytes(std::span(&entry, 1)));
  return true;
}

}  // namespace tideline::cuda
