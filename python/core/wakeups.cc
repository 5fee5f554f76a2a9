#include "python/core/wakeups.h"

#include <cerrno>
#include <system_error>
#include <utility>

#include <sys/eventfd.h>
#include <unistd.h>

namespace tideline::python {

Wakeups::State::~State() {
  if (file >= 0) close(file);
}

Wakeups::Wakeups() {
  state_->file = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
  if (state_->file >= 0) return;
  throw Error(ErrorCode::kUnavailable,
              "cannot await a task: eventfd: " + std::generic_category().message(errno));
}

void Wakeups::watch(const TimePoint& point, std::uint64_t token) const {
  point.signal->when_reached(point.value, [weak = std::weak_ptr(state_), token](const auto&) {
    const std::shared_ptr<State> state = weak.lock();
    if (!state) return;
    const std::lock_guard lock(state->mutex);
    state->tokens.push_back(token);
    if (state->tokens.size() == 1) eventfd_write(state->file, 1);
  });
}

std::vector<std::uint64_t> Wakeups::take() const {
  const std::lock_guard lock(state_->mutex);
  eventfd_t count = 0;
  eventfd_read(state_->file, &count);
  return std::exchange(state_->tokens, {});
}

}  // namespace tideline::python
