#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <thread>
#include <vector>

#include "tests/level_zero_driver/events.h"

namespace tideline::test_driver {

struct Command {
  /// Called under the lock, and releases the lock for anything long. May be empty.
  std::function<void()> action = nullptr;
  std::vector<std::shared_ptr<Event>> waits = {};
  std::shared_ptr<Event> signals = nullptr;
  std::vector<std::shared_ptr<Object>> uses = {};
  Unflushed writes = {};
  bool follows_earlier = false;
  bool precedes_later = false;
  /// The command flushes all caches when it ends, as the end of a regular list does.
  bool flushes = false;
};

/// Runs the commands of one queue or immediate list on a thread of its own, after random delays and
/// in any order that they allow.
class Engine {
 public:
  Engine(Context& context, const Device& device, const ze_command_queue_desc_t& description);
  /// The engine must be idle, and the lock must be held.
  ~Engine();

  bool is_idle() const { return pending_.empty(); }
  void submit(const Command& command);
  ze_result_t synchronize(std::uint64_t timeout);

  /// The last step of a call that has submitted commands. Returns that call's result.
  ze_result_t end_submission() {
    return is_synchronous_ ? synchronize(UINT64_MAX) : ZE_RESULT_SUCCESS;
  }

  void drop_commands_if_hung();

 private:
  struct Pending {
    Command command;
    std::vector<std::shared_ptr<Signal>> waits;
    std::shared_ptr<Signal> signal;
    bool is_running = false;
  };

  std::shared_ptr<Signal> submit_wait(const Event& event) const;
  std::shared_ptr<Signal> submit_signal(Event& event);
  void check_visibility(const Pending& pending) const;
  std::shared_ptr<Pending> choose();
  void run(Pending& pending);
  void serve();

  Context& context_;
  const Device& device_;
  const bool is_synchronous_;
  std::deque<std::shared_ptr<Pending>> pending_;
  Unflushed unflushed_;
  bool is_closing_ = false;
  std::condition_variable_any work_came_;
  std::thread thread_;
};

/// Drops the commands that hung devices will never run, so that their objects can be destroyed.
void drop_commands_of_hung_contexts();

}  // namespace tideline::test_driver
