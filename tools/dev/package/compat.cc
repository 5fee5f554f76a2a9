// libtideline_compat.so: what the installed libraries need of a newer libstdc++ than GCC 12's.
//
// A process has one libstdc++, and a plug-in gets the one that its host has loaded. The loader
// refuses a library that names a symbol version which that libstdc++ lacks. So install.sh makes the
// installed libraries take their symbol versions from this one. It declares all the versions that
// they name, defines the few newer functions, and leaves the rest to the libstdc++ that it links.

#include <exception>
#include <string>

#include <cxxabi.h>

// GCC 13 and later call this from `std::string::replace`.
template void std::string::_M_replace_cold(char*, size_type, const char*, size_type, size_type);

// GCC 14 and later call this when an exception leaves a `noexcept` function.
// NOLINTNEXTLINE(bugprone-reserved-identifier, readability-identifier-naming)
extern "C" [[noreturn]] void __cxa_call_terminate(void* exception) noexcept {
  // Catching the exception lets the terminate handler report it.
  if (exception != nullptr) abi::__cxa_begin_catch(exception);
  std::terminate();
}
