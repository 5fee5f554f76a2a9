#include "scheduler/failure.h"

#include "base/logging.h"

namespace tideline::scheduler {

FailureRef FailureLog::add(const Error& error) {
  constexpr std::size_t kMostKept = 256;
  auto failure = std::make_shared<Failure>(error);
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
