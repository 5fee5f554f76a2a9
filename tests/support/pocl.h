#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <type_traits>

#include <tideline/grid.h>

namespace tideline::test {

/// A program that PoCL has compiled from source, as a reference. Each member throws
/// `std::runtime_error` for any failure.
class Pocl {
 public:
  explicit Pocl(const std::string& source);
  ~Pocl();

  /// Runs a kernel to its end. Pointers are to any memory of the host.
  template <class... Arguments>
  void run(const std::string& kernel, const Grid& grid, const Arguments&... arguments) const {
    const Argument list[] = {
        {static_cast<const void*>(&arguments), sizeof(Arguments), std::is_pointer_v<Arguments>}...};
    run_with(kernel, grid, list, sizeof...(Arguments));
  }

 private:
  struct Argument {
    const void* value;
    std::size_t size;
    bool is_pointer;
  };
  struct Handles;

  void run_with(const std::string& name, const Grid& grid, const Argument* arguments,
                std::size_t count) const;

  std::unique_ptr<Handles> handles_;
};

}  // namespace tideline::test
