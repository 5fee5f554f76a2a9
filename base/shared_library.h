#pragma once

#include <memory>
#include <string>
#include <vector>

namespace tideline {

/// A library opened at run time.
class SharedLibrary {
 public:
  enum class Lifetime {
    kProcess,  ///< The library stays mapped, as a driver with threads and exit handlers must.
    kObject,   ///< The library is unloaded with this object.
  };

  /// Opens the first of `names` that loads. Throws `kUnavailable` with the loader's reason.
  explicit SharedLibrary(const std::vector<std::string>& names,
                         Lifetime lifetime = Lifetime::kProcess);

  /// The symbol as a `Pointer`, or null if the library lacks it.
  template <class Pointer>
  Pointer find(const char* symbol) const {
    return reinterpret_cast<Pointer>(address_of(symbol));
  }

  /// Like `find`, but throws `kUnavailable` if the library lacks the symbol.
  template <class Pointer>
  Pointer require(const char* symbol) const {
    if (auto pointer = find<Pointer>(symbol)) return pointer;
    throw_missing(symbol);
  }

 private:
  struct Close {
    void operator()(void* handle) const;
  };

  void* address_of(const char* symbol) const;
  [[noreturn]] void throw_missing(const char* symbol) const;

  std::string name_;
  std::unique_ptr<void, Close> handle_;
};

}  // namespace tideline
