#include "scheduler/coherence/host_pages.h"

#include <cstdint>

#include <sys/mman.h>
#include <unistd.h>

#include "base/arithmetic.h"
#include "base/errors.h"

namespace tideline::scheduler {

std::size_t host_memory_bytes() {
  static const auto bytes =
      static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  return bytes;
}

std::shared_ptr<std::byte> reserve_host_pages(std::size_t bytes, std::size_t alignment) {
  const std::size_t padded = bytes + alignment;
  void* const base = mmap(nullptr, padded, PROT_READ | PROT_WRITE,
                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (base == MAP_FAILED)
    raise(ErrorCode::kOutOfMemory, "the host cannot give addresses for {} bytes", bytes);
  return {reinterpret_cast<std::byte*>(round_up(reinterpret_cast<std::uintptr_t>(base), alignment)),
          [base, padded](std::byte*) { munmap(base, padded); }};
}

void check_host_could_hold(std::size_t bytes) {
  if (bytes <= host_memory_bytes()) return;
  raise(ErrorCode::kOutOfMemory, "the host cannot give {} bytes: it has {}", bytes,
        host_memory_bytes());
}

}  // namespace tideline::scheduler
