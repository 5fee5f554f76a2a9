#pragma once

#include <memory>
#include <utility>

#include <nanobind/nanobind.h>

/// The rules for the interpreter's lock, the GIL:
///
/// - Every call into Tideline releases the GIL, because Tideline may wait for a thread that runs
///   Python code, or hold a lock that such a thread needs.
/// - An object that Tideline owns is `Kept`, so that dropping it never takes the GIL.
namespace tideline::python {

namespace nb = nanobind;

/// Call it once, at import.
void attach_to_interpreter();

/// Lets no further thread into the interpreter, which is about to finalize.
void detach_from_interpreter();

/// Releases the GIL for a scope, if the calling thread holds it. On the main thread, Tideline's
/// waits meanwhile run Python's signal handlers, and throw what those raise.
class Unlocked {
 public:
  Unlocked();
  ~Unlocked();
  Unlocked(const Unlocked&) = delete;
  Unlocked& operator=(const Unlocked&) = delete;

 private:
  PyThreadState* const state_;
  PyThreadState* outer_ = nullptr;
};

/// Takes the GIL for a scope, on any thread. Throws once the interpreter is finalizing.
class Locked {
 public:
  Locked();
  ~Locked() { PyGILState_Release(state_); }
  Locked(const Locked&) = delete;
  Locked& operator=(const Locked&) = delete;

 private:
  PyGILState_STATE state_;
};

/// The scope of a task's function, which needs the GIL. A task that waits may run another task on
/// its thread. That one gets a new thread state, so it does not inherit the waiter's depth of
/// recursion, context variables, event loop, or the exception that the waiter is handling.
class TaskScope {
 public:
  TaskScope();
  ~TaskScope();
  TaskScope(const TaskScope&) = delete;
  TaskScope& operator=(const TaskScope&) = delete;

 private:
  PyThreadState* waiter_ = nullptr;
};

/// Returns `function()`, which runs without the GIL.
template <class Function>
auto unlocked(Function function) {
  const Unlocked scope;
  return function();
}

/// The same object, which is destroyed without the GIL wherever its last owner goes.
template <class T>
std::shared_ptr<T> destroyed_unlocked(std::shared_ptr<T> object) {
  T* const address = object.get();
  return {address, [object = std::move(object)](T*) mutable { unlocked([&] { object.reset(); }); }};
}

/// A reference that any thread may drop, with any lock held. The object is released a little later,
/// by a thread that has the GIL.
using Kept = std::shared_ptr<PyObject>;
Kept keep(nb::object object);

/// Releases the objects that were dropped. Needs the GIL.
void release_dropped();

/// `function(*arguments)`, for code that may still be running when the interpreter finalizes.
nb::object call_from_task(nb::handle function, nb::handle arguments);

/// A bound C++ object, with a reference to the Python object that owns it. Needs the GIL.
template <class T>
class Ref {
 public:
  Ref(nb::pointer_and_handle<T> bound) : object_(nb::borrow(bound.h)), value_(bound.p) {}

  T& operator*() const { return *value_; }
  T* operator->() const { return value_; }
  const nb::object& object() const { return object_; }

 private:
  nb::object object_;
  T* value_;
};

/// `name` from `module`, which is imported if need be.
nb::object imported(const char* module, const char* name);

}  // namespace tideline::python
