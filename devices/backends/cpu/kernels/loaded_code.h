#pragma once

#include "devices/backends/cpu/kernels/mapping.h"
#include "devices/compiler/format/host_code.h"

namespace tideline::cpu {

/// Compiled kernels in executable memory. It keeps no file open.
class LoadedCode {
 public:
  explicit LoadedCode(const compiler::HostCode& code);

  compiler::HostEntry entry_of(const compiler::HostKernel& kernel) const {
    return reinterpret_cast<compiler::HostEntry>(pages_.data() + kernel.entry);
  }

 private:
  Mapping pages_;
};

}  // namespace tideline::cpu
