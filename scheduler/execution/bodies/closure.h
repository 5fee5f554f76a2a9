#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>

#include <tideline/access.h>

#include "scheduler/ops/body.h"

namespace tideline::scheduler {

/// The body of a `call` or `native` task. Any result, and then the closure, follow this object.
class ClosureBody final : public Body {
 public:
  /// The number of bytes that must follow the object, to hold the closure.
  static std::size_t tail(const detail::ClosureType& type) {
    return result_bytes(type) + type.size +
           (type.alignment > alignof(ClosureBody) ? type.alignment : 0);
  }

  /// The result of a closure type that `has_result`. It outlives the object that was at `body`.
  static void* result_at(void* body) { return static_cast<std::byte*>(body) + sizeof(ClosureBody); }

  /// Moves from `closure`.
  ClosureBody(const detail::ClosureType& type, void* closure) : type_(type) {
    if (type.has_result) static_cast<char*>(result_at(this))[detail::kResultBytes - 1] = 0;
    type.move_construct(this->closure(), closure);
  }
  ~ClosureBody() override {
    if (type_.destroy != nullptr) destroy_closure();
  }

  void execute(Device* device, const Binding* bindings) override;
  void encode(Encoder& encoder, const Binding* bindings) override;

 private:
  friend class StatefulClosureBody;

  static std::size_t result_bytes(const detail::ClosureType& type) {
    return type.has_result ? detail::kResultBytes : 0;
  }
  void* closure() {
    auto* const tail = reinterpret_cast<std::byte*>(this + 1) + result_bytes(type_);
    return tail + (-reinterpret_cast<std::uintptr_t>(tail) & (type_.alignment - 1));
  }
  void call_native(Device& device, const Binding* bindings);
  void destroy_closure();

  const detail::ClosureType& type_;
};

/// The body of a recorded task whose closure changes when it is called. Each run calls a copy. If
/// the closure cannot be copied or is being captured, the original is called, under a lock.
class StatefulClosureBody final : public Body {
 public:
  /// Needs `ClosureBody::tail` bytes after the object.
  StatefulClosureBody(const detail::ClosureType& type, void* closure) : original_(type, closure) {}

  std::shared_ptr<Body> copy_for_run() override;
  void execute(Device* device, const Binding* bindings) override;
  void encode(Encoder& encoder, const Binding* bindings) override;

 private:
  std::mutex mutex_;
  ClosureBody original_;  // Must be last, because its closure is stored after it.
};

}  // namespace tideline::scheduler
