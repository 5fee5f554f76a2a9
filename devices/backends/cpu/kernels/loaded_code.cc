#include "devices/backends/cpu/kernels/loaded_code.h"

#include <cstdint>
#include <cstring>

#include <sys/mman.h>

#include "base/errors.h"
#include "devices/backends/cpu/kernels/imports.h"
#include "devices/compiler/files.h"

namespace tideline::cpu {

LoadedCode::LoadedCode(const compiler::HostCode& code)
    : pages_(code.bytes.size(), "the code of kernels") {
  if (code.bytes.empty()) return;
  std::memcpy(pages_.data(), code.bytes.data(), code.bytes.size());
  for (const auto& [offset, symbol] : code.relocations) {
    std::uintptr_t address = 0;
    std::memcpy(&address, pages_.data() + offset, sizeof(address));
    address +=
        reinterpret_cast<std::uintptr_t>(symbol.empty() ? pages_.data() : find_import(symbol));
    std::memcpy(pages_.data() + offset, &address, sizeof(address));
  }
  if (mprotect(pages_.data(), pages_.size(), PROT_READ | PROT_EXEC) != 0)
    raise(ErrorCode::kUnavailable, "the system does not let kernels be executed: {}",
          compiler::last_system_error());
}

}  // namespace tideline::cpu
