#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <tideline/export.h>

namespace tideline {

struct TraceOptions {
  /// The name of this process in the trace, as in "rank 3". It tells merged traces apart.
  std::string process = {};
  /// The memory to record in, which is allocated at the start. Recording ends when the memory is
  /// full. A task takes about 100 bytes.
  std::size_t max_bytes = std::size_t{64} << 20;
  /// A GPU replays its piece of a plan whole, which gives one span. If this is set, plans run task
  /// by task instead, at the speed of eager tasks.
  bool split_plans = false;
};

/// What ran where and when, as plain data. `Runtime::stop_trace` gives one. `merge`, `unpack`,
/// `json` and `report` throw if an index in the data is out of range.
struct TIDELINE_API Trace {
  /// From the epoch of `std::chrono::steady_clock`, which the processes of one machine share.
  using Time = std::chrono::nanoseconds;

  enum class Kind : std::uint8_t {
    kWork,      ///< A task, or a GPU's piece of a plan.
    kTransfer,  ///< A copy between memories. Uploads and downloads are on the device "host".
    kFill,      ///< Filling a new buffer with zeros.
  };

  /// A queue or a thread. Its spans do not overlap.
  struct Track {
    std::string process = {};
    std::string device = {};
    std::string name = {};
  };

  /// Spans that have one handle.
  struct Group {
    enum class Kind : std::uint8_t {
      kRun,          ///< A run of a plan, or one round of a repetition.
      kSplitLaunch,  ///< An eager launch, whose spans are its chunks.
    };

    Kind kind = Kind::kRun;
    std::string name = {};  ///< As given to `Runtime::task`.
    std::string location = {};
  };
  static constexpr std::size_t kNoGroup = ~std::size_t{0};

  /// The tasks of one name in a GPU's piece of a plan.
  struct TaskCount {
    std::string name = {};
    std::size_t count = 0;
  };

  struct Span {
    std::string name = {};
    std::string location = {};  ///< As in "main.cc:12", if it has one.
    std::size_t track = 0;
    Kind kind = Kind::kWork;
    bool has_failed = false;
    std::size_t bytes = 0;  ///< The size of a transfer or a fill.
    Time ready = {};        ///< When it was submitted and its time points were reached.
    Time start = {};
    Time end = {};
    std::size_t tasks = 1;  ///< How many tasks a `kWork` span ran: all of them for a GPU's piece.
    /// Why an eager task went to its device, if it had several to choose from.
    std::string reason = {};
    std::size_t group = kNoGroup;  ///< An index into `groups`.
    /// For a GPU's piece: its tasks, with those that are expected to take longest first.
    std::vector<TaskCount> contents = {};
    /// For a transfer or a fill: the name from `Buffer::named`, and the two memories. A memory is a
    /// device's name, "host", or "caller" for the range of an upload or a download.
    std::string buffer = {};
    std::string source = {};
    std::string destination = {};
  };

  /// Span `to` had to wait for span `from`.
  struct Wait {
    std::size_t from = 0;
    std::size_t to = 0;
  };

  struct Sample {
    Time time = {};
    std::size_t bytes = 0;
  };

  /// Live memory, with a sample for each change.
  struct Counter {
    std::string process = {};
    std::string device = {};
    std::string name = {};
    std::vector<Sample> samples = {};
  };

  /// Adds all of `other`, with `offset` added to its times. For a trace of another machine,
  /// `offset` is this machine's clock minus the other machine's.
  void merge(const Trace& other, Time offset = {});

  /// Serialises the trace, for `unpack` in a process with the same version of Tideline.
  std::string pack() const;
  static Trace unpack(std::string_view bytes);

  /// In Chrome's trace format, which Perfetto opens.
  std::string json() const;
  /// A web page that needs nothing else: a timeline, the critical path, and where the time went.
  std::string report() const;

  Time start = {};
  Time end = {};
  bool is_cut_short = false;  ///< `TraceOptions::max_bytes` ran out.
  std::vector<Track> tracks = {};
  std::vector<Span> spans = {};
  std::vector<Wait> waits = {};
  std::vector<Counter> counters = {};
  std::vector<Group> groups = {};
};

}  // namespace tideline
