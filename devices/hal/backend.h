#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <tideline/allocator.h>
#include <tideline/deadline.h>
#include <tideline/device_info.h>
#include <tideline/image.h>
#include <tideline/queue.h>
#include <tideline/replay.h>
#include <tideline/sim.h>

#include "base/threading/driver_stall_guard.h"
#include "base/threading/job.h"
#include "devices/compiler/format/kernel_description.h"

namespace tideline::level_zero {
class Context;
}

/// The interface that a back end implements, as a thin layer over its driver. The layers above it
/// provide timelines, limits on work in flight, argument checks and the placing of events.
///
/// Every function reports failure by throwing `Error`, and destructors never throw. Each object
/// keeps alive what it needs, so objects can be destroyed in any order, on any thread.
namespace tideline::backend {

struct Parameter {
  enum class Kind {
    kValue,
    kPointer,
    kLocal,    ///< A `local` pointer, whose bytes are a `compiler::LocalArgument`.
    kUnknown,  ///< A value or a pointer: PTX gives only the size.
  };
  Kind kind = Kind::kValue;
  std::size_t size = 0;
  std::size_t offset = 0;  ///< The offset of its bytes within a launch's packed arguments.
  KernelArgument::Number number = KernelArgument::Number::kUnknown;
};

struct FunctionInfo {
  std::string name = {};
  std::vector<Parameter> parameters = {};
  std::size_t argument_bytes = 0;  ///< The size of the packed arguments.
  std::size_t max_group_size = 0;
  std::optional<Dim3> required_group_size = {};
  std::size_t max_local_bytes = 0;  ///< The limit on `Grid::local_bytes`.
  /// The function is a user's C++ callable, which may throw or block.
  bool is_user_code = false;
  /// Null for a native kernel.
  std::shared_ptr<const compiler::KernelDescription> portable = nullptr;
  /// What its back end can make a resident kernel from; otherwise null.
  std::shared_ptr<const std::string> module = nullptr;
  /// For a kernel with bounds checks: where its arguments have the address of a `BoundsFault`.
  std::optional<std::size_t> fault_offset = {};
  /// Why the device cannot run the kernel, of which only the name is then known; usually empty.
  std::string problem = {};
};

/// A kernel that is loaded and ready to launch. Many queues may launch it at once.
class Function {
 public:
  virtual ~Function() = default;
  const FunctionInfo& info() const { return info_; }

 protected:
  FunctionInfo info_;
};

using Functions = std::vector<std::shared_ptr<const Function>>;

/// A point in a queue. An event is destroyed only after it has happened and every queue that waited
/// for it has passed that wait, or after a fault. So a back end can recycle the event then.
/// Thread-safe.
class Event {
 public:
  virtual ~Event() = default;

  /// Whether the event has happened. If so, the host sees the writes of all earlier work. Throws
  /// after a fault.
  virtual bool query() = 0;

  /// Sleeps, using no CPU, until the event has happened. Throws after a fault.
  virtual void wait() = 0;
};

/// A reading of the device's clock. It is used and destroyed only after a later event of its queue
/// has happened, except that a fault also destroys it.
class Timestamp {
 public:
  virtual ~Timestamp() = default;

  /// `earlier` must come from the same queue.
  virtual std::chrono::nanoseconds since(const Timestamp& earlier) const = 0;
};

class CommandGraph;

/// What a device decides for itself about a nested command graph. All addresses are the device's.
struct Control {
  struct Condition {
    std::span<const std::byte> flag;
    bool runs_if_set;  ///< Whether the graph needs some byte of `flag` to be set, or none.
  };

  static constexpr std::size_t kMostConditions = 4;
  /// One thread may read a whole flag.
  static constexpr std::size_t kMostFlagBytes = 256;

  std::span<const Condition> conditions = {};
  std::uint32_t rounds = 1;                   ///< At least 1.
  std::span<const std::byte> stop_flag = {};  ///< As `Rounds::flag`.
  /// The tasks that may write any of the flags, or the count.
  std::span<const std::uint32_t> flag_writers = {};

  /// If not null, the `std::uint32_t` here is the size of the launch in each of `counted_tasks`.
  /// That is a 1-D range of a portable kernel, and is written with `most_count` work-items. A
  /// larger count is an `Overflow` with `tag`: the graph does not run, and no further round of any
  /// starts.
  const std::byte* count = nullptr;
  std::uint32_t most_count = 0;
  std::span<const std::uint32_t> counted_tasks = {};
  std::uint64_t tag = 0;
};

/// A count that was too large. It is all zeros if there was none.
struct Overflow {
  std::uint64_t tag;
  std::uint64_t count;
};

/// Receives commands: either a queue, or a recorder that keeps them for later. One thread calls it
/// at a time.
class CommandSink {
 public:
  virtual ~CommandSink() = default;

  /// The grid is within all limits and not empty. `arguments` are packed as the function's
  /// parameters say, aligned to 64 bytes, and last for this call only. `function` outlives the
  /// work.
  virtual void launch(const Function& function, const Grid& grid,
                      std::span<const std::byte> arguments) = 0;

  /// The copy is not empty. Each side is this device's memory, a peer's memory, or any host memory.
  virtual void copy(const StridedCopy& copy) = 0;

  /// `pattern` lasts for this call only. Its size is a power of two, is at most `max_fill_pattern`,
  /// and divides both `bytes`, which is not 0, and the address.
  virtual void fill(void* to, std::size_t bytes, std::span<const std::byte> pattern) = 0;
  virtual std::size_t max_fill_pattern() const = 0;

  /// These three stand for commands that are empty this time. A recording may keep placeholders for
  /// them.
  virtual void skip_launch(const Function&, const Grid&, std::span<const std::byte>) {}
  virtual void skip_copy() {}
  virtual void skip_fill() {}

  /// Carries out `body` as `control` says. Only the sinks of a recording get this, and only if
  /// their device `can_decide`. It is the one command of its task, and `body` has no native
  /// command.
  virtual void nest(const CommandGraph& /*body*/, const Control& /*control*/) {}

  /// Makes later work follow the earlier work. A sink that is always in order does nothing.
  virtual void barrier() {}

  /// Calls `function` with the vendor's handle of the queue, and the device's context current.
  virtual void with_native(const std::function<void(void* handle)>& function) = 0;
};

/// The room for commands that a driver divides among several queues in a way that it does not tell.
/// The layers above count the load.
struct SharedRoom {
  std::size_t capacity = 0;
  std::atomic<std::size_t> load{0};
};

/// A queue, which is in order unless its options say otherwise. No call waits for the device. Once
/// an event is recorded, all earlier work starts with no further call. One thread calls the queue
/// at a time, and the queue is idle when it is destroyed.
class Queue : public CommandSink {
 public:
  /// How many commands a queue should hold at most. The driver takes some more without blocking.
  static constexpr std::size_t kCapacity = 512;

  /// Null if the queue's room is its own. The room outlives the queue.
  virtual SharedRoom* shared_room() const { return nullptr; }

  /// A queue may gather launches on the host until its next event, to submit them together. This
  /// forbids that, and submits them now, or allows it again.
  virtual void allow_gathering(bool /*is_allowed*/) noexcept {}

  /// An event that follows all work so far.
  virtual std::unique_ptr<Event> record() = 0;

  /// Makes later work wait for an event of another queue in the same `Device::wait_domain`.
  virtual void wait(Event& event) = 0;

  /// Reads the clock between the work so far and the later work. The queue must be in order.
  virtual std::unique_ptr<Timestamp> timestamp() = 0;

  /// Called after a failure. Blocks until the device no longer touches the memory of this queue's
  /// work, as far as the driver can tell. The queue gets no more work afterwards.
  virtual void quiesce() noexcept = 0;
};

class Device;

/// The tasks that a `Recording` replays, with their commands and the edges between them.
class CommandGraph {
 public:
  virtual std::size_t size() const = 0;

  /// The tasks that `task` must follow. Each has a lower index.
  virtual std::span<const std::uint32_t> waits(std::size_t task) const = 0;

  /// The device that runs `task`: null for the recording's own, or a peer that it `can_replay_for`.
  virtual Device* peer(std::size_t /*task*/) const { return nullptr; }

  /// Gives `sink` the commands of `task`, which run in order.
  virtual void write(std::size_t task, CommandSink& sink) const = 0;

 protected:
  ~CommandGraph() = default;
};

/// A request to run a command graph for several rounds, with no help from the host.
struct Rounds {
  std::size_t most = 1;
  /// A stop flag in the device's memory. No further round starts once a round leaves any of its
  /// bytes set.
  std::span<const std::byte> flag = {};
  std::span<const std::uint32_t> flag_writers = {};  ///< The tasks that may write the flag.
  /// Host memory of the device. A replay of several rounds with a flag writes how many have run.
  std::uint32_t* rounds_run = nullptr;
  /// Host memory of the device, for a graph in which some `Control` has a count.
  Overflow* overflow = nullptr;
  std::size_t done = 0;  ///< How many rounds of the same loop earlier replays have run.
};

struct Replayed {
  std::size_t commands = 0;  ///< How many commands the replay adds to the queue's load.
  std::size_t rounds = 1;    ///< How many rounds will run, unless the flag stops them.
};

/// A command graph in the form that its device runs fastest. devices/submission/recording.h has the
/// contract of each member.
class Recording {
 public:
  virtual ~Recording() = default;

  virtual void prepare(const CommandGraph&) {}

  /// Returns whether the recording needs `instantiate`.
  virtual bool update(Queue& queue, const CommandGraph& graph,
                      std::span<const std::uint32_t> changed) = 0;
  virtual void instantiate() {}

  /// Enqueues the graph, which has at least one task. If it returns nothing, it has enqueued
  /// nothing, and the caller must submit the tasks one by one this time.
  virtual std::optional<Replayed> replay(Queue& queue, const CommandGraph& graph,
                                         const Rounds& rounds) = 0;

  virtual std::string method() const = 0;
};

/// The threads of a device that runs C++ code. Thread-safe.
class HostExecutor {
 public:
  /// Runs `job` on one of the threads, by priority. The job must live until it has run.
  virtual void submit(Job& job) = 0;

  /// Like `submit`, for a job that the caller's own job made ready as its last action. If the
  /// caller is one of the executor's threads, it may run `job` next, with no hand-off.
  virtual void submit_continuation(Job& job) = 0;

  /// Whether a job of a higher priority waits for a thread. This is a hint.
  virtual bool has_job_above(int priority) const = 0;
  /// The highest priority other than 0 that a waiting job has, or the lowest `int`. For a job that
  /// cannot afford to call `has_job_above` at each of its steps.
  virtual const std::atomic<int>& top_priority() const = 0;

  /// Like `submit`, for a job of priority 0 that `parent`, the caller's own job, is likely to wait
  /// for. The job is either reclaimed, or gets `Job::detach` before it runs. Until then it touches
  /// nothing that the threads share.
  virtual void fork(Job& job, const Job& parent) = 0;
  /// Takes back a job that the calling thread has forked, for it to run. Returns false if the job
  /// is not waiting as such a fork.
  virtual bool reclaim(Job& job) = 0;
  /// Detaches and submits `job` if it is waiting as a fork, of any thread.
  virtual void release_fork(Job& job) = 0;
  /// Detaches and submits the forks that the calling thread has left. A job that forks must call
  /// this before it ends.
  virtual void release_forks() = 0;
  /// The same for the forks of all threads.
  virtual void release_all_forks() = 0;

  /// The first part of a job's wait for another job that is running. It calls `wait(deadline)`
  /// until that returns true, or until the wait has become long. All such waits together get only a
  /// few compensation threads.
  virtual void join(const std::function<bool(Deadline)>& wait) = 0;
  /// After a job's wait: pauses the job while too many others run, as long as those make progress.
  virtual void wait_for_turn() = 0;

  /// Runs a launch to its end, spread over the threads. The preconditions are those of
  /// `Queue::launch`.
  virtual void run(const Function& function, const Grid& grid, const std::byte* arguments) = 0;

 protected:
  ~HostExecutor() = default;
};

/// An open device. Thread-safe.
class Device {
 public:
  virtual ~Device() = default;

  virtual const DeviceProperties& properties() const = 0;

  /// Equal for devices whose queues can wait for each other's events.
  virtual const void* wait_domain() const = 0;

  /// The guard of the device's driver, which is never destroyed. Null if no call of that driver
  /// blocks other threads.
  virtual DriverStallGuard* stall_guard() const { return nullptr; }

  /// Equal for devices that can launch each other's functions, while those functions live.
  virtual const void* function_domain() const = 0;

  /// Whether this device's queues can copy from and to the memory of `peer`, another device of the
  /// same wait domain. If so, enables that access.
  virtual bool enable_access(Device& peer) = 0;

  /// `bytes` is not 0, and `alignment` is any power of two. Throws `kOutOfMemory`.
  virtual void* allocate(std::size_t bytes, std::size_t alignment, MemoryKind kind) = 0;
  /// No work uses the block any more.
  virtual void deallocate(void* block, MemoryKind kind) noexcept = 0;

  /// Lets the device use whole pages of another driver's host memory as it uses its own
  /// `MemoryKind::kHost`, until the result is dropped. Returns null if its driver cannot.
  virtual std::shared_ptr<void> map_host_memory(void* /*pages*/, std::size_t /*bytes*/) {
    return nullptr;
  }
  /// Whether the device's kernels can use the block of host memory that `address` is in.
  virtual bool reaches_host_memory(const void* /*address*/) const { return false; }

  virtual std::unique_ptr<Queue> create_queue(const QueueOptions& options) = 0;

  /// Null if the device has no faster way to replay than its queues.
  virtual std::unique_ptr<Recording> create_recording(const ReplayOptions&) { return nullptr; }

  /// Whether this device's recordings can have tasks of `peer`, with which it has mutual access. If
  /// the device has no recordings, its queues must take the commands of those tasks.
  virtual bool can_replay_for(Device& /*peer*/) { return false; }

  /// Whether this device's recordings take `CommandSink::nest`. It may stall the driver.
  virtual bool can_decide() { return false; }

  /// Gives `sink` one command that does the first few `copies`, if that is faster than a command
  /// for each, and returns how many it does. They are small, and go from a peer to this device.
  /// A lone one may also go from this device to the host's memory.
  virtual std::size_t merge_copies(std::span<const StridedCopy>, CommandSink& /*sink*/) {
    return 0;
  }

  /// The image's kernels in the order of their definitions, compiled if the image is source.
  /// Returns nothing if the format belongs to another back end. With `checks_bounds`, portable
  /// kernels get bounds checks, unless they were compiled ahead without them.
  virtual std::optional<Functions> load(const Image& image, bool checks_bounds) = 0;

  /// Null unless the device runs C++ code.
  virtual HostExecutor* executor() { return nullptr; }

  /// Called when the device's queues are gone and no more work comes, so that the device can end
  /// its threads. Its memory and its functions may live on.
  virtual void close() noexcept {}
};

/// Options that only some back ends have a use for.
struct OpenOptions {
  std::size_t threads = 0;
  SimOptions sim = {};
  std::shared_ptr<level_zero::Context> level_zero_context = nullptr;
};

/// A back end's entry points. Thread-safe.
struct Driver {
  /// The back end's whole devices, by ordinal. If there are none, throws `kUnavailable` with a
  /// message that tells apart a missing library, a library with no driver or device, and a driver
  /// that failed to start.
  std::vector<DeviceProperties> (*discover)();

  /// Opens a device that `discover` listed, or a part of one.
  std::shared_ptr<Device> (*open)(const DeviceSpec& spec, const OpenOptions& options);
};

}  // namespace tideline::backend
