#pragma once

#include <memory>

#include <tideline/runtime.h>

#include "python/core/interpreter.h"

namespace tideline::python {

/// Python's `Runtime`, which can be closed while other objects still refer to it. Needs the GIL.
class Session {
 public:
  explicit Session(const RuntimeOptions& options);
  ~Session();
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;

  bool is_open() const { return runtime_ != nullptr; }

  /// Throws if the session is closed. Use the result only while the GIL stays held.
  Runtime& runtime() const;

  /// Returns `function(runtime)`, which runs without the GIL.
  template <class Function>
  auto unlocked(Function function) const {
    const std::shared_ptr<Runtime> shared(runtime_, &runtime());
    const Unlocked scope;
    return function(*shared);
  }

  /// Destroys the runtime. If Ctrl-C interrupts the wait for its work, the session stays open.
  void close();

  /// Ends a `with` block, which raised `exception` unless that is None. After Ctrl-C, a session
  /// with work under way stays open, as it does if Ctrl-C interrupts `close`.
  void leave(nb::handle exception);

  /// For the interpreter's exit: closes the sessions whose work ends soon, and abandons the rest.
  static void close_all();
  static bool is_exiting();

 private:
  std::shared_ptr<Runtime> runtime_;
};

/// A device, which keeps its session.
struct Device {
  /// Throws if the session is closed, because the context is then gone.
  DeviceContext& context() const {
    session->runtime();
    return *unchecked;
  }

  /// Also throws unless the device is one of `owner`, so the context lives as long as that runtime.
  DeviceContext& context_in(const Session& owner) const;

  Ref<Session> session;
  DeviceContext* unchecked;
};

}  // namespace tideline::python
