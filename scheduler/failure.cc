#include "scheduler/failure.h"

#include "base/errors.h"
#include "base/logging.h"

namespace tideline::scheduler {

FailureRef FailureLog::add(ErrorCode code, const std::string& label,
                           const std::exception_ptr& error) {
  try {
    std::rethrow_exception(error);
  } catch (const TaskError& awaited) {
    // Each task of a chain names only the first cause, or the messages would grow along the chain.
    const FailureRef& root = awaited.failure()->root ? awaited.failure()->root : awaited.failure();
    const std::exception_ptr& cause = root->error.cause();
    return add(
        std::make_shared<Failure>(Error(code, label + ": " + root->error.what(),
                                        cause ? cause : std::make_exception_ptr(root->error)),
                                  root));
  } catch (...) {
    return add({code, label + ": " + describe(error), error});
  }
}

FailureRef FailureLog::add(FailureRef failure) {
  constexpr std::size_t kMostKept = 256;
  if (failure->is_cancellation()) return failure;

  std::unique_lock lock(mutex_);
  std::erase_if(failures_, [](const FailureRef& old) { return old->seen.load(); });
  const bool kept = failures_.size() < kMostKept;
  if (kept) failures_.push_back(failure);
  lock.unlock();
  log(kept ? LogLevel::kDebug : LogLevel::kWarning, "{}", failure->error.what());
  return failure;
}

FailureRef FailureLog::take_unseen() {
  const std::lock_guard lock(mutex_);
  while (!failures_.empty()) {
    FailureRef failure = std::move(failures_.front());
    failures_.pop_front();
    if (!failure->seen.exchange(true)) return failure;
  }
  return nullptr;
}

}  // namespace tideline::scheduler
