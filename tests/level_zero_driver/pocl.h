#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include <tideline/grid.h>

#include "devices/hal/backend.h"

/// Runs SPIR-V on the CPU through PoCL. All of it is thread-safe, and needs no lock of the driver.
namespace tideline::test_driver {

struct Argument {
  backend::Parameter::Kind kind = {};
  std::string bytes = {};  ///< For local memory, only the size counts. Empty until it is set.

  /// Null unless it is a pointer.
  void* pointer() const {
    void* value = nullptr;
    if (kind == backend::Parameter::Kind::kPointer) bytes.copy(reinterpret_cast<char*>(&value), 8);
    return value;
  }
};

struct Launch {
  Dim3 groups = {};
  Dim3 group_size = {};
  std::vector<Argument> arguments = {};
};

class Code {
 public:
  virtual ~Code() = default;
  virtual std::size_t local_bytes() const = 0;
  /// Runs on the calling thread. One lane runs one kernel at a time.
  virtual void run(const Launch& launch) const = 0;
};

struct Build {
  std::map<std::string, std::shared_ptr<const Code>> kernels = {};
  std::string problem = {};  ///< The log of a build that failed.
};

/// Validates and builds a module. Results are kept for the life of the process.
const Build& build(std::size_t lane, const std::string& spirv,
                   const std::map<std::uint32_t, std::string>& constants);

}  // namespace tideline::test_driver
