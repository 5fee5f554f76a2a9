#include <algorithm>
#include <chrono>

#include <tideline/interruption.h>

namespace tideline::detail {
namespace {

thread_local void (*interruption_check)() = nullptr;

}  // namespace

void set_interruption_check(void (*check)()) { interruption_check = check; }

void check_interruption() {
  if (interruption_check != nullptr) interruption_check();
}

bool wait_interruptibly(const std::function<bool(Deadline)>& wait, Deadline deadline) {
  if (interruption_check == nullptr) return wait(deadline);
  constexpr std::chrono::milliseconds kInterval{50};
  for (;;) {
    const Deadline until = std::min(deadline, deadline_after(kInterval));
    if (wait(until)) return true;
    interruption_check();
    if (until == deadline) return false;
  }
}

}  // namespace tideline::detail
