#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "devices/backends/cuda/context/context.h"

namespace tideline::cuda {

/// A cubin, a fatbin or PTX, loaded. The context must be current for every member but the
/// destructor.
class Module {
 public:
  /// Throws `kCompilation`, which calls the code `name`.
  Module(std::shared_ptr<Context> context, const std::string& code, const std::string& name);
  ~Module();
  Module(const Module&) = delete;
  Module& operator=(const Module&) = delete;

  std::vector<CUfunction> functions() const;
  CUfunction function(const std::string& name) const;
  /// Like `function`, but returns null if the module has none of that name.
  CUfunction find(const std::string& name) const;

 private:
  std::shared_ptr<Context> context_;
  CUmodule handle_ = nullptr;
};

/// The driver's version of CUDA, as in 12050 for 12.5.
int driver_version();

std::size_t function_attribute(CUfunction function, CUfunction_attribute attribute);

/// Loads a function's code, which a launch would do by synchronizing the context, and lets it have
/// all the dynamic shared memory that there is. Returns how much that is.
std::size_t make_ready(CUfunction function, CUdevice device);

}  // namespace tideline::cuda
