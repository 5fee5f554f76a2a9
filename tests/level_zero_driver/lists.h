#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "tests/level_zero_driver/engine.h"
#include "tests/level_zero_driver/modules.h"

namespace tideline::test_driver {

/// A launch that has a command id.
struct MutableLaunch {
  ze_mutable_command_exp_flags_t mutations = 0;
  std::size_t index = 0;  ///< Among its list's commands.
  std::shared_ptr<Kernel> kernel = nullptr;
  Launch launch = {};
};

struct List : Object {
  Context* context = nullptr;
  Device* device = nullptr;
  std::uint32_t ordinal = 0;
  bool is_in_order = false;

  // For an immediate list.
  std::unique_ptr<Engine> engine;
  /// The fill patterns that Intel's driver would hold until the list is synchronized or reset.
  std::size_t held_patterns = 0;

  // For a regular list.
  std::vector<Command> commands;
  bool is_closed = false;
  bool is_mutable = false;
  /// By command id, from 1. The last one has no kernel while its launch is yet to come.
  std::vector<MutableLaunch> mutable_launches;
};

/// The last three parameters of the calls that append a command.
struct Events {
  ze_event_handle_t signal = nullptr;
  std::uint32_t wait_count = 0;
  ze_event_handle_t* waits = nullptr;
};

ze_result_t append(List& list, Command command, const Events& events);

/// The command for `launch`, whose arguments are as the application gave them.
Command launch_command(const List& list, const std::shared_ptr<Kernel>& kernel, Launch launch);

/// Fills in the functions that append a command, of commands.cc.
void add_commands(ze_command_list_dditable_t& table);
void add_appending_of_lists(ze_command_list_exp_dditable_t& table);

}  // namespace tideline::test_driver
