#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "tests/runtime/random/program.h"

/// What random programs give when they run one step at a time.
namespace tideline::test {

/// Where a task finds one of its views.
struct Rows {
  Word* data;
  std::size_t stride;
};

/// The work of a launch or a call: it hashes what it reads into what it writes. `kMixSource` is the
/// same as a kernel.
void mix(const Step& step, std::span<const Rows> views);
extern const char* const kMixSource;

std::vector<Word> upload_values(const Step& step);

/// What a step did, or should have done.
struct Outcome {
  bool succeeded = true;
  bool ran = false;                      ///< Of a call.
  std::vector<Word> values = {};         ///< Of a download that succeeded, or of a peek.
  std::vector<std::size_t> failed = {};  ///< Which of a peek's values are of no meaning.
};

/// Whether a task was stopped in time, which only a real run can tell.
enum class Stop : std::uint8_t { kNone, kCancelled, kWithdrawn };

/// Runs the steps in order on plain arrays. `stops` has an entry for each.
std::vector<Outcome> run_serially(const RandomProgram& program, std::span<const Stop> stops);

}  // namespace tideline::test
