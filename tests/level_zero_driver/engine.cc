#include "tests/level_zero_driver/engine.h"

#include <chrono>
#include <set>

namespace tideline::test_driver {
namespace {

constexpr ze_event_scope_flags_t kBeyondQueue =
    ZE_EVENT_SCOPE_FLAG_DEVICE | ZE_EVENT_SCOPE_FLAG_HOST;

std::set<Engine*>& engines() {
  static auto* all = new std::set<Engine*>;
  return *all;
}

void count_uses(const Command& command, int change) {
  for (const auto& object : command.uses) object->pending_uses += change;
  for (const auto& event : command.waits) event->pending_uses += change;
  if (command.signals) command.signals->pending_uses += change;
}

}  // namespace

Engine::Engine(Context& context, const Device& device, const ze_command_queue_desc_t& description)
    : context_(context),
      device_(device),
      // The default mode is the driver's choice, and synchronous is the less forgiving choice.
      is_synchronous_(description.mode != ZE_COMMAND_QUEUE_MODE_ASYNCHRONOUS),
      thread_([this] { serve(); }) {
  engines().insert(this);
}

Engine::~Engine() {
  engines().erase(this);
  is_closing_ = true;
  work_came_.notify_one();
  state().progress.notify_all();
  const Unlocked unlocked;
  thread_.join();
}

void Engine::submit(const Command& command) {
  if (context_.is_hung) return;
  const auto pending = std::make_shared<Pending>(command);
  for (const auto& event : command.waits) pending->waits.push_back(submit_wait(*event));
  unflushed_.for_devices |= command.writes.for_devices;
  unflushed_.for_host |= command.writes.for_host;
  if (command.signals) pending->signal = submit_signal(*command.signals);
  if (command.flushes) unflushed_ = {};
  count_uses(command, 1);
  pending_.push_back(pending);
  work_came_.notify_one();
  // It may overtake a blocked command.
  if (!command.follows_earlier) state().progress.notify_all();
}

std::shared_ptr<Signal> Engine::submit_wait(const Event& event) const {
  if (event.is_counter_based) {
    require(event.signal->is_submitted, "counter events",
            "a wait came before the signal, and a new event counts as complete");
    require(device_.can_access(*event.signal->device), "peers",
            "a wait for a counter-based event needs access to the device that signals it");
  }
  event.signal->is_awaited = true;
  return event.signal;
}

std::shared_ptr<Signal> Engine::submit_signal(Event& event) {
  if (event.is_counter_based) {
    require(event.host_waiters == 0, "counter events", "it is signalled anew while a thread waits");
    event.signal = std::make_shared<Signal>();
  }
  require(!event.signal->is_submitted && !event.signal->has_happened, "event reset",
          "an ordinary event is signalled again with no reset");
  require(!event.signal->is_awaited, "engines",
          "a signal is submitted after a wait for it, which holds it back if they share an engine");
  if ((event.signal_scope & kBeyondQueue) != 0) unflushed_.for_devices = false;
  if ((event.signal_scope & ZE_EVENT_SCOPE_FLAG_HOST) != 0) unflushed_.for_host = false;
  *event.signal = {.is_submitted = true, .engine = this, .device = &device_, .hidden = unflushed_};
  return event.signal;
}

ze_result_t Engine::synchronize(std::uint64_t timeout) {
  const ze_result_t result =
      host_wait(context_, timeout, [&] { return is_idle() && !context_.is_hung; });
  if (result == ZE_RESULT_SUCCESS) unflushed_ = {};
  return result;
}

void Engine::drop_commands_if_hung() {
  if (!context_.is_hung) return;
  std::erase_if(pending_, [](const std::shared_ptr<Pending>& pending) {
    if (!pending->is_running) count_uses(pending->command, -1);
    return !pending->is_running;
  });
}

void Engine::check_visibility(const Pending& pending) const {
  for (std::size_t i = 0; i < pending.waits.size(); ++i) {
    const Signal& signal = *pending.waits[i];
    if (!signal.is_submitted || signal.engine == this) continue;
    state().current_call = "a wait of a queue";
    require(!signal.hidden.for_devices, "scopes",
            "the event did not flush the writes before it for other queues");
    require((pending.command.waits[i]->wait_scope & kBeyondQueue) != 0, "scopes",
            "the event does not invalidate the caches of a queue that waits for another");
  }
}

/// A random command of those that may run now, or null.
std::shared_ptr<Engine::Pending> Engine::choose() {
  if (state().paused) return nullptr;
  std::vector<std::shared_ptr<Pending>> ready;
  for (const auto& pending : pending_) {
    const bool has_turn = !pending->command.follows_earlier || pending == pending_.front();
    if (has_turn && std::ranges::all_of(pending->waits, &Signal::has_happened)) {
      ready.push_back(pending);
    }
    if (pending->command.precedes_later) break;
  }
  return ready.empty() ? nullptr : ready[state().random() % ready.size()];
}

void Engine::run(Pending& pending) {
  check_visibility(pending);
  pending.is_running = true;
  ++context_.running_commands;
  if (pending.command.action) pending.command.action();
  --context_.running_commands;
  count_uses(pending.command, -1);
  if (pending.signal && !context_.is_hung) pending.signal->has_happened = true;
  pending_.erase(std::ranges::find(pending_, &pending, &std::shared_ptr<Pending>::get));
  state().progress.notify_all();
}

void Engine::serve() {
  const std::lock_guard lock(state().mutex);
  for (;;) {
    work_came_.wait(state().mutex, [&] { return !is_idle() || is_closing_; });
    if (is_closing_) return;
    if (state().random() % 16 == 0) {
      const std::chrono::microseconds delay(state().random() % 300);
      const Unlocked unlocked;
      std::this_thread::sleep_for(delay);
    }
    std::shared_ptr<Pending> next;
    state().progress.wait(state().mutex, [&] { return is_idle() || (next = choose()); });
    if (next) run(*next);
  }
}

void drop_commands_of_hung_contexts() {
  for (Engine* engine : engines()) engine->drop_commands_if_hung();
}

}  // namespace tideline::test_driver
