#include "devices/submission/fault_watch.h"

#include <cstring>
#include <utility>

#include "base/errors.h"
#include "devices/hal/portable.h"

namespace tideline {

compiler::BoundsFault* FaultWatch::add(FaultPool& pool,
                                       std::shared_ptr<const compiler::KernelDescription> kernel,
                                       std::shared_ptr<const std::string> task) {
  return launches_.emplace_back(pool.take(), std::move(kernel), std::move(task)).fault.get();
}

backend::Overflow* FaultWatch::add(FaultPool& pool, void (*explain)(const backend::Overflow&)) {
  static_assert(sizeof(backend::Overflow) <= sizeof(compiler::BoundsFault));
  launches_.push_back({pool.take(), nullptr, nullptr, explain});
  return reinterpret_cast<backend::Overflow*>(launches_.back().fault.get());
}

void FaultWatch::finish(bool names_task) {
  for (const auto& [fault, kernel, task, explain] : std::exchange(launches_, {})) {
    if (explain != nullptr) {
      backend::Overflow overflow{};
      std::memcpy(&overflow, fault.get(), sizeof(overflow));
      if (overflow.tag != 0) explain(overflow);
      continue;
    }
    try {
      throw_if_faulted(*kernel, *fault);
    } catch (const Error& error) {
      if (!task || !names_task) throw;
      raise(error.code(), "{}: {}", *task, error.what());
    }
  }
}

}  // namespace tideline
