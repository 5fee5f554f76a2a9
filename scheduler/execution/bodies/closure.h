#pragma once

#include <cstddef>
#include <memory>
#include <mutex>

#include <tideline/access.h>

#include "scheduler/ops/body.h"

namespace tideline::scheduler {

/// A `call` or a `native` task. The closure lies in the op's memory, behind this.
class ClosureBody final : public Body {
 public:
  /// The bytes that it needs behind itself.
  static std::size_t tail(const detail::ClosureType& type) {
    return type.size + (type.alignment > alignof(ClosureBody) ? type.alignment : 0);
  }

  /// Moves from `closure`.
  ClosureBody(const detail::ClosureType& type, void* closure);
  ~ClosureBody() override;

  void execute(Device* device, const Binding* bindings) override;
  void encode(Encoder& encoder, const Binding* bindings) override;

 private:
  friend class StatefulClosureBody;

  void* closure();

  const detail::ClosureType& type_;
};

/// A recorded closure whose function changes as it is called. Each run calls a copy. Calls of the
/// original, if that cannot be copied or is being captured, take turns.
class StatefulClosureBody final : public Body {
 public:
  /// As `ClosureBody`, and with its tail.
  StatefulClosureBody(const detail::ClosureType& type, void* closure) : original_(type, closure) {}

  std::shared_ptr<Body> copy_for_run() override;
  void execute(Device* device, const Binding* bindings) override;
  void encode(Encoder& encoder, const Binding* bindings) override;

 private:
  std::mutex mutex_;
  ClosureBody original_;  // Last, since its closure lies behind it.
};

}  // namespace tideline::scheduler
