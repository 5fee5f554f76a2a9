#include "python/core/interpreter.h"

#include <atomic>
#include <new>
#include <thread>

#include <cxxabi.h>
#include <pthread.h>
#include <unistd.h>

#include <tideline/error.h>
#include <tideline/interruption.h>

namespace tideline::python {
namespace {

unsigned long main_thread = 0;

/// The main thread's state while it is `Unlocked`. Only that thread uses it.
PyThreadState* interruptible = nullptr;

// A thread raises `entering` and then reads `is_detached`, and the exit does the reverse. Both are
// sequentially consistent, so at least one of the two sees the other.
std::atomic<int> entering{0};
std::atomic<bool> is_detached{false};

/// While one that converts to true lives, the interpreter does not begin to finalize.
struct Entry {
  Entry() { ++entering; }
  ~Entry() { --entering; }
  explicit operator bool() const { return !is_detached.load(); }
};

/// Before 3.14, CPython ends a thread with `pthread_exit` if it asks for the GIL during
/// finalization. Unwinding Tideline's frames that way would abort, so the thread sleeps instead.
template <class Function>
auto sleeping_if_finalized(Function function) {
  try {
    return function();
  } catch (const abi::__forced_unwind&) {
    for (;;) pause();
  }
}

void check_signals() {
  PyThreadState* const state = interruptible;
  PyEval_RestoreThread(state);
  std::exception_ptr raised;
  if (PyErr_CheckSignals() != 0) raised = std::make_exception_ptr(nb::python_error());
  PyEval_SaveThread();
  if (raised) std::rethrow_exception(raised);
}

void set_interruptible(PyThreadState* state) {
  interruptible = state;
  detail::set_interruption_check(state != nullptr ? check_signals : nullptr);
}

/// Keeps the state of one of Tideline's threads from task to task, with its `threading.local` data.
/// Making a state costs more than a small task does.
struct ThreadState {
  ThreadState() {
    PyGILState_Ensure();
    PyEval_SaveThread();
  }
  ~ThreadState() {
    const Entry entry;
    if (!entry) return;
    PyGILState_Ensure();
    PyGILState_Release(PyGILState_LOCKED);
    PyGILState_Release(PyGILState_UNLOCKED);
  }
};

/// How many `TaskScope`s the thread is in.
thread_local int task_depth = 0;

PyThreadState* swap_state(PyThreadState* state) {
  return sleeping_if_finalized([&] { return PyThreadState_Swap(state); });
}

/// A node of a lock-free stack, which is only ever emptied as a whole.
struct Dropped {
  PyObject* object;
  Dropped* next;
};
std::atomic<Dropped*> dropped{nullptr};

void drop(Dropped* node) {
  Dropped* top = dropped.load();
  do {
    node->next = top;
  } while (!dropped.compare_exchange_weak(top, node));
  const Entry entry;
  if (top != nullptr || !entry) return;
  // For a program that does not call Tideline again.
  Py_AddPendingCall([](void*) { return release_dropped(), 0; }, nullptr);
}

}  // namespace

void attach_to_interpreter() {
  main_thread = nb::cast<unsigned long>(imported("threading", "main_thread")().attr("ident"));
  pthread_atfork(nullptr, nullptr, [] {
    main_thread = PyThread_get_thread_ident();
    entering = 0;
  });
}

void detach_from_interpreter() {
  is_detached = true;
  const Unlocked scope;
  while (entering.load() != 0) std::this_thread::yield();
}

// In the stable ABI, only `PyThreadState_GetDict` tells whether a thread holds the GIL.
Unlocked::Unlocked() : state_(PyThreadState_GetDict() != nullptr ? PyEval_SaveThread() : nullptr) {
  if (state_ == nullptr || PyThread_get_thread_ident() != main_thread) return;
  outer_ = interruptible;
  set_interruptible(state_);
}

Unlocked::~Unlocked() {
  if (state_ == nullptr) return;
  if (PyThread_get_thread_ident() == main_thread) set_interruptible(outer_);
  sleeping_if_finalized([&] { PyEval_RestoreThread(state_); });
  release_dropped();
}

Locked::Locked() {
  const Entry entry;
  if (!entry) throw Error(ErrorCode::kCancelled, "the interpreter is exiting");
  if (PyGILState_GetThisThreadState() == nullptr) {
    thread_local const ThreadState state;
  }
  state_ = PyGILState_Ensure();
}

TaskScope::TaskScope() {
  if (task_depth != 0) {
    PyThreadState* const own = PyThreadState_New(PyInterpreterState_Get());
    if (own == nullptr) throw std::bad_alloc();
    waiter_ = swap_state(own);
  }
  ++task_depth;
}

TaskScope::~TaskScope() {
  --task_depth;
  if (waiter_ == nullptr) return;
  PyThreadState* const own = PyThreadState_Get();
  sleeping_if_finalized([&] { PyThreadState_Clear(own); });
  swap_state(waiter_);
  PyThreadState_Delete(own);
}

Kept keep(nb::object object) {
  // Made here, because a deleter must not throw.
  auto* const node = new Dropped{object.release().ptr(), nullptr};
  return {node->object, [node](PyObject*) { drop(node); }};
}

void release_dropped() {
  if (dropped.load(std::memory_order_relaxed) == nullptr) return;
  const nb::error_scope pending_exception;
  for (Dropped* next = dropped.exchange(nullptr); next != nullptr;) {
    const std::unique_ptr<Dropped> node(std::exchange(next, next->next));
    sleeping_if_finalized([&] { Py_DecRef(node->object); });
  }
}

nb::object call_from_task(nb::handle function, nb::handle arguments) {
  PyObject* const result =
      sleeping_if_finalized([&] { return PyObject_CallObject(function.ptr(), arguments.ptr()); });
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

nb::object imported(const char* module, const char* name) {
  return nb::module_::import_(module).attr(name);
}

}  // namespace tideline::python
