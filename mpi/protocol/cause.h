#pragma once

#include <cstddef>
#include <exception>
#include <memory>
#include <string>

#include <tideline/error.h>

namespace tideline::mpi::detail {

/// Why a rank takes no part in an action: the original failure, and the rank where it happened.
struct Cause {
  static constexpr std::size_t kMostBytes = 2000;

  int rank = 0;
  std::string text;  ///< At most `kMostBytes`.
};

using CauseRef = std::shared_ptr<const Cause>;

/// Leaves out the middle of a text that has more than `most_bytes`.
std::string shorten(std::string text, std::size_t most_bytes);

/// Makes a cause, and shortens its text to `Cause::kMostBytes`.
CauseRef make_cause(int rank, std::string text);

/// The cause of a task of `rank` that ended with `error`. If the error came from another rank, the
/// result is that rank's cause, so a failure reads the same however far it has spread.
CauseRef cause_of(const std::exception_ptr& error, int rank);

/// The error for a task whose `action` cannot take place.
std::exception_ptr error_for(const std::string& action, CauseRef cause);

}  // namespace tideline::mpi::detail
