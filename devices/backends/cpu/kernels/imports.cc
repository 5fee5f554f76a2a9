#include "devices/backends/cpu/kernels/imports.h"

#include "base/shared_library.h"

namespace tideline::cpu {

void* find_import(const std::string& symbol) {
  if (symbol.starts_with("Sleef_")) {
    static const auto* const sleef = new SharedLibrary({"libsleef.so.3"});
    return sleef->require<void*>(symbol.c_str());
  }
  // A look-up in the maths library also finds the rest of the C library.
  static const auto* const c_library = new SharedLibrary({"libm.so.6"});
  if (void* address = c_library->find<void*>(symbol.c_str())) return address;
  static const auto* const support = new SharedLibrary({"libgcc_s.so.1"});
  return support->require<void*>(symbol.c_str());
}

}  // namespace tideline::cpu
