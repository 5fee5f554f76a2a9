#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "tests/level_zero_driver/engine.h"

namespace tideline::test_driver {

struct List : Object {
  Context* context = nullptr;
  Device* device = nullptr;
  std::uint32_t ordinal = 0;
  bool is_in_order = false;
  /// Only for an immediate list. The other members are for a regular list.
  std::unique_ptr<Engine> engine;
  std::vector<Command> commands;
  bool is_closed = false;
};

/// The last three parameters of the calls that append a command.
struct Events {
  ze_event_handle_t signal = nullptr;
  std::uint32_t wait_count = 0;
  ze_event_handle_t* waits = nullptr;
};

ze_result_t append(List& list, Command command, const Events& events);

/// Fills in the functions that append a command, of commands.cc.
void add_commands(ze_command_list_dditable_t& table);

}  // namespace tideline::test_driver
