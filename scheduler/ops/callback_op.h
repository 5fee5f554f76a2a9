#pragma once

#include <utility>

#include "scheduler/ops/op.h"

namespace tideline::scheduler {

/// Creates an op that calls `callback` as it ends, whether it was skipped or not. The op is not
/// committed yet.
template <class Callback>
Op& create_callback_op(const OpSpec& spec, Callback callback) {
  class CallbackBody final : public Body {
   public:
    explicit CallbackBody(Callback&& callback) : callback_(std::move(callback)) {}
    ~CallbackBody() override { callback_(); }

   private:
    Callback callback_;
  };
  return Op::create<CallbackBody>(spec, 0, std::move(callback));
}

}  // namespace tideline::scheduler
