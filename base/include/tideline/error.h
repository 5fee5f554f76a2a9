#pragma once

#include <exception>
#include <stdexcept>
#include <string>

#include <tideline/export.h>

namespace tideline {

enum class ErrorCode {
  kInvalidArgument,  ///< The call was wrong, and changed nothing.
  kUnavailable,      ///< A device, a driver, a compiler or a feature is not on this machine.
  kOutOfMemory,
  kCompilation,  ///< A kernel did not compile or load. The message holds the compiler's log.
  kDevice,       ///< A driver call failed, or work faulted on a device.
  kTaskFailed,   ///< User code threw, or failed a signal. `cause()` is what it threw.
  kCancelled,
  kDeadlock,  ///< The wait could never have ended.
};

/// Every error that Tideline throws. Misuse throws at the call; a task's failure is thrown by each
/// wait for that task.
class TIDELINE_API Error : public std::runtime_error {
 public:
  Error(ErrorCode code, const std::string& message, std::exception_ptr cause = nullptr);
  ~Error() override;

  ErrorCode code() const noexcept { return code_; }

  /// The exception that caused this error, for `std::rethrow_exception`; null if there is none.
  const std::exception_ptr& cause() const noexcept { return cause_; }

 private:
  ErrorCode code_;
  std::exception_ptr cause_;
};

}  // namespace tideline
