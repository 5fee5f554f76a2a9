#include "devices/submission/fault_watch.h"

#include <utility>

#include "base/errors.h"
#include "devices/hal/portable.h"

namespace tideline {

compiler::BoundsFault* FaultWatch::add(FaultPool& pool,
                                       std::shared_ptr<const compiler::KernelDescription> kernel,
                                       std::shared_ptr<const std::string> task) {
  return launches_.emplace_back(pool.take(), std::move(kernel), std::move(task)).fault.get();
}

void FaultWatch::finish(bool names_task) {
  for (const auto& [fault, kernel, task] : std::exchange(launches_, {})) {
    try {
      throw_if_faulted(*kernel, *fault);
    } catch (const Error& error) {
      if (!task || !names_task) throw;
      raise(error.code(), "{}: {}", *task, error.what());
    }
  }
}

}  // namespace tideline
