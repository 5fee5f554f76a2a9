#pragma once

#include <cstddef>
#include <exception>
#include <memory>
#include <string>

#include <tideline/error.h>

namespace tideline::mpi::detail {

/// Why a rank takes no part in an action: the first cause, wherever that was.
struct Cause {
  static constexpr std::size_t kMostBytes = 2000;

  int rank = 0;
  std::string text;  ///< At most `kMostBytes`.
};

using CauseRef = std::shared_ptr<const Cause>;

/// Leaves out the middle of a text that has more than `most_bytes`.
std::string shorten(std::string text, std::size_t most_bytes);

/// Shortens a text that is too long.
CauseRef make_cause(int rank, std::string text);

/// The cause behind a task of `rank` that ended with `error`. If that goes back to another rank,
/// so does the result, so a failure reads the same however far it has spread.
CauseRef cause_of(const std::exception_ptr& error, int rank);

/// What fails a task whose `action` cannot take place.
std::exception_ptr error_for(const std::string& action, CauseRef cause);

}  // namespace tideline::mpi::detail
