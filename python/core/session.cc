#include "python/core/session.h"

#include <chrono>
#include <set>
#include <utility>
#include <vector>

#include <tideline/language_binding.h>

#include "python/core/errors.h"

namespace tideline::python {
namespace {

/// How long the interpreter's exit waits for pending work.
constexpr std::chrono::seconds kExitPatience{5};

bool has_exit_begun = false;

// Neither is destroyed, since a runtime's destructor would wait for its work.

std::set<Session*>& live_sessions() {
  static auto* const sessions = new std::set<Session*>;
  return *sessions;
}

std::vector<std::shared_ptr<Runtime>>& abandoned_runtimes() {
  static auto* const runtimes = new std::vector<std::shared_ptr<Runtime>>;
  return *runtimes;
}

bool is_ctrl_c(PyObject* exception) {
  return exception != nullptr &&
         PyErr_GivenExceptionMatches(exception, PyExc_KeyboardInterrupt) != 0;
}

bool exits_for_ctrl_c() { return is_ctrl_c(PySys_GetObject("last_exc")); }

bool is_at_rest(Runtime& runtime) { return detail::wait_until_at_rest(runtime, {}); }

}  // namespace

Session::Session(const RuntimeOptions& options)
    : runtime_(destroyed_unlocked(
          python::unlocked([&] { return std::make_shared<Runtime>(options); }))) {
  live_sessions().insert(this);
}

Session::~Session() {
  const nb::error_scope pending_exception;
  live_sessions().erase(this);
  try {
    // An exit does not wait for long, and `close_all` has spent its time or is spending it.
    if (!runtime_ || !has_exit_begun || unlocked(is_at_rest)) {
      close();
      return;
    }
  } catch (nb::python_error& interruption) {
    interruption.discard_as_unraisable("the wait for a runtime's tasks");
  }
  abandoned_runtimes().push_back(std::move(runtime_));
}

Runtime& Session::runtime() const {
  if (!runtime_) refuse("the runtime is closed");
  return *runtime_;
}

void Session::close() {
  if (!runtime_) return;
  unlocked([](Runtime& runtime) { detail::wait_until_at_rest(runtime, kNoDeadline); });
  runtime_.reset();
}

void Session::leave(nb::handle exception) {
  if (runtime_ && is_ctrl_c(exception.ptr()) && !unlocked(is_at_rest)) return;
  close();
}

void Session::close_all() {
  has_exit_begun = true;
  Deadline deadline = exits_for_ctrl_c() ? Deadline() : deadline_after(kExitPatience);
  const auto comes_to_rest = [&](Runtime& runtime) {
    try {
      return python::unlocked([&] { return detail::wait_until_at_rest(runtime, deadline); });
    } catch (const nb::python_error&) {
      deadline = {};
      return false;
    }
  };
  // Tasks go on meanwhile, and may make and drop sessions, or use one that is at rest.
  std::vector<std::shared_ptr<Runtime>> runtimes;
  for (const Session* session : live_sessions()) {
    if (session->runtime_) runtimes.push_back(session->runtime_);
  }
  for (const std::shared_ptr<Runtime>& runtime : runtimes) comes_to_rest(*runtime);
  while (!live_sessions().empty()) {
    Session* const session = live_sessions().extract(live_sessions().begin()).value();
    std::shared_ptr<Runtime> runtime = std::move(session->runtime_);
    if (runtime && !comes_to_rest(*runtime)) abandoned_runtimes().push_back(std::move(runtime));
  }
  runtimes
      .clear();  // This destroys those that were not abandoned, whose clean-ups may need Python.
  detach_from_interpreter();
}

bool Session::is_exiting() { return has_exit_begun; }

DeviceContext& Device::context_in(const Session& owner) const {
  if (&*session != &owner)
    refuse("the device " + context().name() + " is another runtime's: take it from Runtime.device");
  return context();
}

}  // namespace tideline::python
