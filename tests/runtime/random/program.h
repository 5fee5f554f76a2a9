#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <random>
#include <span>
#include <vector>

#include <tideline/access.h>

/// Random programs as plain data.
namespace tideline::test {

using Word = std::uint32_t;

/// Elements of one of a program's buffers: a slice if `stride` is 0, and else a tile.
struct RandomView {
  std::size_t buffer = 0;
  std::size_t offset = 0;
  std::size_t rows = 1;
  std::size_t columns = 0;
  std::size_t stride = 0;
  AccessMode mode = AccessMode::kRead;
  bool is_window = false;   ///< In a graph: each run moves it on by its `shift`.
  bool is_partial = false;  ///< With `kWrite`: the task leaves the odd columns alone.
  bool is_snapshot = false;

  std::size_t size() const { return rows * columns; }
  std::size_t position(std::size_t index) const {
    return offset + index / columns * stride + index % columns;
  }
};

inline bool reads(const RandomView& view) {
  return view.mode == AccessMode::kRead || view.mode == AccessMode::kReadWrite;
}

/// A program's buffers: three that graphs use, one that a run may put in the place of the first,
/// and then those that stand for a graph's scratch.
inline constexpr std::size_t kSpareBuffer = 3;
inline constexpr std::size_t kFirstScratch = 4;
/// The one that may wrap memory of the program's own.
inline constexpr std::size_t kWrappedBuffer = 1;
inline constexpr std::size_t kMostShift = 7;

/// A run of one of the program's graphs.
struct RandomRun {
  std::size_t graph = 0;
  std::size_t rounds = 1;
  std::size_t shift = 0;
  bool takes_spare = false;
};

struct RandomCondition {
  RandomView flag;
  bool runs_if_set = true;
};

struct Step {
  /// `kPeek` and `kPoke` wait for the users of some wrapped memory, and then read or change it in
  /// place.
  enum class Kind {
    kLaunch,
    kCall,
    kCopy,
    kFill,
    kRun,
    kUpload,
    kDownload,
    kWaitAll,
    kOpenGate,
    kPeek,
    kPoke
  };

  Kind kind = Kind::kLaunch;
  std::vector<RandomView> views = {};
  Word salt = 0;
  std::size_t device = 0;  ///< Modulo those that can run it, plus one for "anywhere".
  Word delay = 0;
  int priority = 0;
  std::vector<std::size_t> after = {};  ///< The indices of earlier tasks.
  bool is_gated = false;
  bool throws = false;
  bool is_cancelled = false;  ///< Whether to try.
  bool keeps_handle = false;
  bool takes_salt = false;  ///< In a graph: its salt is its run's.
  /// A run is written out as its tasks, which have this set, and then a `kRun` that follows them.
  bool is_in_run = false;
  bool starts_round = false;  ///< Scratch is zeros before it.
  RandomRun run = {};
  std::optional<RandomCondition> condition = {};
  bool is_withdrawn = false;  ///< Whether to try.
  /// Of a call: so many of the next steps are its children and theirs. It delegates their views.
  std::size_t descendants = 0;
  std::vector<RandomView> delegated = {};
  bool is_child = false;

  bool is_task() const { return kind <= Kind::kRun; }
};

struct RandomGraph {
  std::vector<Step> steps = {};
  std::size_t max_in_flight = 1;
  std::size_t policy = 0;
  bool is_nested = false;
};

struct RandomProgram {
  std::vector<std::size_t> buffer_sizes;
  std::vector<RandomGraph> graphs = {};
  std::vector<Step> steps = {};
};

struct ProgramOptions {
  std::size_t steps = 100;
  bool has_calls = true;
  bool is_hostile = false;  ///< It has gates, tasks that throw, and cancellations.
  bool has_faults = false;  ///< Its devices fail commands.
  bool has_graphs = false;
  /// Its graphs use several devices, and have nothing that would keep those out of one piece.
  bool has_joint_pieces = false;
  bool has_wrapped_memory = false;
  /// Its eager tasks have conditions, snapshots and children, and withdraw.
  bool is_dynamic = false;
  /// Now and then it has a long chain of launches, which pile up behind a slow first one.
  bool has_bursts = false;
};

/// `buffer_sizes` has those before `kFirstScratch`.
RandomProgram make_program(std::mt19937_64& random, std::span<const std::size_t> buffer_sizes,
                           const ProgramOptions& options);

}  // namespace tideline::test
