#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/shared_library.h"
#include "devices/compiler/prelude/host_abi.h"

namespace tideline::cpu {

/// A host library, loaded from memory. It keeps no file open.
class Library {
 public:
  /// Throws `kCompilation` if `image` is damaged or is not for this machine. Messages call it
  /// `name`.
  Library(std::string_view image, const std::string& name);

  /// In no particular order. They last as long as this object.
  const std::vector<const host_abi::Kernel*>& kernels() const { return kernels_; }

 private:
  SharedLibrary library_;
  std::vector<const host_abi::Kernel*> kernels_;
};

}  // namespace tideline::cpu
