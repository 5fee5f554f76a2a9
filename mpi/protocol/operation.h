#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>

#include <tideline/mpi.h>
#include <tideline/this_task.h>

#include "mpi/protocol/cause.h"
#include "mpi/protocol/element_type.h"

namespace tideline::mpi::detail {

/// The actions that share a sequence of numbers: all collectives, or the sends to one rank, or the
/// receives from one rank.
struct Channel {
  Kind kind;
  int peer = 0;

  bool is_collective() const { return kind >= Kind::kBroadcast; }

  /// The number of channels. Their indices start at 0.
  static std::size_t count(int ranks) { return 2 * static_cast<std::size_t>(ranks) + 1; }
  static Channel at(std::size_t index);
  std::size_t index() const;
};

inline constexpr Channel kCollectives{Kind::kBroadcast};

/// What an operation's buffer holds, as other ranks are told.
struct Contents {
  std::uint64_t bytes = 0;
  ElementType type = {};

  /// As in "16 bytes of float64".
  std::string describe() const;

  friend bool operator==(const Contents&, const Contents&) = default;
};

/// An action whose task has started.
struct Operation {
  Action action;
  std::uint64_t number = 0;
  std::byte* data = nullptr;  ///< Written only if the task may write.
  std::size_t bytes = 0;
  ElementType type = {};
  Completion completion = {};

  Channel channel() const { return {action.kind, action.rank}; }
  Contents contents() const { return {bytes, type}; }

  /// As in "message 3 from rank 1".
  std::string name() const;
  /// What the operation waits for at its start, for `explain`.
  std::string first_wait() const;

  void fail(CauseRef cause) { completion.fail(error_for(name(), std::move(cause))); }
  /// Fails an operation whose number was abandoned before the operation started.
  void fail_as_late();
};

using OperationRef = std::shared_ptr<Operation>;

}  // namespace tideline::mpi::detail
