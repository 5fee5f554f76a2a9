#pragma once

#include <utility>

#include "base/threading/job.h"

namespace tideline::scheduler {

/// Calls `action` at the end of the caller's `Trampoline`, outside of whatever locks are held now.
/// The action must not throw, and is destroyed after its call.
template <class Action>
void later(Action action, int priority = 0) {
  class Call final : public Job {
   public:
    Call(Action&& action, int rank) : Job(rank), action_(std::move(action)) {}

    void run() noexcept override {
      action_();
      delete this;
    }

   private:
    Action action_;
  };
  Trampoline::defer(*new Call(std::move(action), priority));
}

}  // namespace tideline::scheduler
