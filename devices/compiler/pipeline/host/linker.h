#pragma once

#include <string>
#include <vector>

#include <llvm/ADT/StringRef.h>

#include "devices/compiler/format/host_code.h"

namespace tideline::compiler {

/// Makes the bytes and relocations of `code` from one position-independent ELF object, which has no
/// writable data. Each of its kernels gets the entry that `entries` names.
void link_object(llvm::StringRef object, const std::vector<std::string>& entries, HostCode& code);

}  // namespace tideline::compiler
