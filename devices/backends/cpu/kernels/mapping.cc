#include "devices/backends/cpu/kernels/mapping.h"

#include <sys/mman.h>

#include "base/errors.h"
#include "devices/compiler/files.h"

namespace tideline::cpu {

Mapping::Mapping(std::size_t bytes, const char* purpose) {
  if (bytes == 0) return;
  void* start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (start == MAP_FAILED)
    raise(ErrorCode::kOutOfMemory, "cannot map {} bytes for {}: {}", bytes, purpose,
          compiler::last_system_error());
  data_ = static_cast<std::byte*>(start);
  size_ = bytes;
}

Mapping::~Mapping() {
  if (size_ != 0) munmap(data_, size_);
}

}  // namespace tideline::cpu
