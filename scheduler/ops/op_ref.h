#pragma once

#include <utility>

namespace tideline::scheduler {

class Op;

/// A counted reference to an op. Unlike a `Task` handle, it does not ask for a completion event.
/// `op.h` has the members that need the op's definition.
class OpRef {
 public:
  OpRef() = default;
  explicit OpRef(Op& op);
  OpRef(const OpRef& other);
  OpRef(OpRef&& other) noexcept : op_(std::exchange(other.op_, nullptr)) {}
  OpRef& operator=(OpRef other) noexcept {
    std::swap(op_, other.op_);
    return *this;
  }
  ~OpRef();

  explicit operator bool() const { return op_ != nullptr; }
  Op& operator*() const { return *op_; }
  Op* operator->() const { return op_; }
  Op* get() const { return op_; }
  friend bool operator==(const OpRef&, const OpRef&) = default;

  /// For the producer of some bytes. A parent counts from its body's end, as its children go on.
  void drop_if_succeeded();

 private:
  Op* op_ = nullptr;
};

}  // namespace tideline::scheduler
