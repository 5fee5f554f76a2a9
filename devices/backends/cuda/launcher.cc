#include "devices/backends/cuda/launcher.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <utility>

#include "base/arithmetic.h"
#include "base/threading/cpus.h"
#include "base/threading/job.h"
#include "devices/backends/cuda/bursts/pace.h"
#include "devices/backends/cuda/context/event.h"
#include "devices/backends/cuda/loader/status.h"

namespace tideline::cuda {
namespace {

/// With so many commands in flight, the GPU would not get to the next one before the backlog's
/// thread has woken up.
constexpr std::uint64_t kDeepStream = 48;

/// A command that cannot be handed off waits for the backlog. Where such commands are frequent,
/// this many after each go to the driver directly.
constexpr std::uint64_t kDirectCommands = 8;

/// After a wait of this length, the stream's next events are made for sleeping on.
constexpr std::chrono::milliseconds kLongWait{1};
constexpr int kSleepingEvents = 64;

constinit thread_local bursts::Pace pace;

CUdeviceptr address(const void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }

/// The driver may read or write the host's memory at once, and block until it can.
bool stays_on_devices(const StridedCopy& copy) {
  return memory_type_of(copy.from) == CU_MEMORYTYPE_DEVICE &&
         memory_type_of(copy.to) == CU_MEMORYTYPE_DEVICE;
}

const Function& function_of(const bursts::Launch& launch) {
  return static_cast<const Function&>(launch.function());
}

}  // namespace

/// An event that may still be in the backlog. The driver takes such an event for one that has
/// happened.
class Launcher::StreamEvent final : public backend::Event {
 public:
  StreamEvent(std::shared_ptr<Launcher> launcher, EventUse use)
      : launcher_(std::move(launcher)),
        event_(launcher_->context_, use),
        position_(launcher_->commands_ + 1) {}

  CUevent handle() const { return event_.handle(); }
  void set_ticket(bursts::Ticket ticket) { ticket_ = ticket; }

  bool is_in_backlog() const { return ticket_ != 0 && !backlog().has_issued(ticket_); }

  /// Throws if the event was never recorded.
  void await_issue() const {
    backlog().await(ticket_);
    launcher_->throw_if_failed_by(ticket_);
  }

  bool query() override {
    if (!Trampoline::entered()) pace.note_wait();  // Otherwise the thread only looks in passing.
    if (is_in_backlog()) return false;
    await_issue();
    if (!event_.query()) return false;
    note_end();
    return true;
  }

  void wait() override {
    pace.note_wait();
    await_issue();
    const Deadline long_after = deadline_after(kLongWait);
    event_.wait();
    if (Deadline::clock::now() > long_after)
      launcher_->sleeping_events_.store(kSleepingEvents, std::memory_order_relaxed);
    note_end();
  }

 private:
  bursts::Backlog& backlog() const { return launcher_->context_->backlog(); }
  void note_end() const { fetch_max(launcher_->commands_seen_ended_, position_); }

  const std::shared_ptr<Launcher> launcher_;
  cuda::Event event_;
  const std::uint64_t position_;  // Among the stream's commands.
  bursts::Ticket ticket_ = 0;
};

Launcher::Launcher(std::shared_ptr<Context> context, QueuePriority priority)
    : context_(std::move(context)),
      stream_(context_->create_stream(priority)),
      sleeping_events_(kSleepingEvents) {}

Launcher::~Launcher() {
  context_->backlog().await(last_ticket_);
  context_->chains().release(stream_.get());
}

// The submitter's side.

/// Counts a command, and decides whether to hand it off.
bool Launcher::prefers_backlog() {
  static const bool has_spare_cpu = available_cpus() > 2;
  const bool is_in_burst = pace.skip_command() || pace.begin_command(Deadline::clock::now());
  const std::uint64_t depth = ++commands_ - commands_seen_ended_.load(std::memory_order_relaxed);
  // The driver may soon block for this stream, and the backlog's thread serves other streams too.
  const bool is_nearly_full = depth >= backend::Queue::kCapacity / 2 * 3;
  if (!has_spare_cpu || commands_ <= direct_until_ || is_nearly_full) return false;
  bursts::Backlog& backlog = context_->backlog();
  if (depth >= kDeepStream) return backlog.start();
  if (is_in_burst && backlog.start() && (pace.is_long() || backlog.listens())) return true;
  return last_ticket_ != 0 && !backlog.has_issued(last_ticket_);
}

template <class Kind, class... Arguments>
void Launcher::hand_off(Arguments&&... arguments) {
  throw_if_failed_by(last_ticket_);
  last_ticket_ = context_->backlog().push<Kind>(*this, std::forward<Arguments>(arguments)...);
}

template <class Call>
void Launcher::call_directly(Call call) {
  if (last_ticket_ != 0) {
    context_->backlog().await(last_ticket_);
    throw_if_failed_by(last_ticket_);
    last_ticket_ = 0;
  }
  const CurrentContext current(context_->handle());
  call();
  if (!pace.will_skip()) pace.end_driver_call(Deadline::clock::now());
}

void Launcher::throw_if_failed_by(bursts::Ticket ticket) const {
  if (failed_at_.load(std::memory_order_acquire) <= ticket) std::rethrow_exception(error_);
}

void Launcher::launch(const Function& function, const Grid& grid,
                      std::span<const std::byte> arguments) {
  if (prefers_backlog()) {
    // A refusal in the backlog is the end of the stream, so the driver must have taken the kernel.
    if (function.was_launched() && arguments.size() <= bursts::Launch::kMostArgumentBytes)
      return hand_off<bursts::Launch>(function, grid, arguments);
    direct_until_ = commands_ + kDirectCommands;
  }
  call_directly([&] { enqueue(function, grid, arguments.data()); });
  function.note_launch();
}

void Launcher::copy(const StridedCopy& copy) {
  if (prefers_backlog()) {
    if (copy.rows == 1 && stays_on_devices(copy)) return hand_off<StridedCopy>(copy);
    direct_until_ = commands_ + kDirectCommands;
  }
  call_directly([&] { enqueue(copy); });
}

std::unique_ptr<backend::Event> Launcher::record() {
  const int sleeping = sleeping_events_.load(std::memory_order_relaxed);
  if (sleeping != 0) sleeping_events_.store(sleeping - 1, std::memory_order_relaxed);
  auto event = std::make_unique<StreamEvent>(
      shared_from_this(), sleeping != 0 ? EventUse::kSleeping : EventUse::kPolling);
  if (prefers_backlog()) {
    hand_off<bursts::Record>(event.get());
    event->set_ticket(last_ticket_);
  } else {
    call_directly([&] { enqueue(bursts::Record{event.get()}); });
  }
  return event;
}

void Launcher::wait(backend::Event& event) {
  if (prefers_backlog()) return hand_off<bursts::Wait>(&event);
  call_directly([&] { enqueue(bursts::Wait{&event}); });
}

CUstream Launcher::stream() {
  direct_until_ = ++commands_ + kDirectCommands;
  if (last_ticket_ != 0) call_directly([] {});
  return stream_.get();
}

void Launcher::synchronize() noexcept {
  context_->backlog().await(last_ticket_);
  const CurrentContext current(context_->handle());
  TIDELINE_CUDA_RELEASE(cuStreamSynchronize, stream_.get());
}

// The side of the backlog's thread.

template <class Call>
void Launcher::call_from_backlog(bursts::Ticket ticket, Call call) noexcept {
  if (error_) return;
  try {
    const CurrentContext current(context_->handle());
    call();
  } catch (...) {
    error_ = std::current_exception();
    failed_at_.store(ticket, std::memory_order_release);
  }
}

void Launcher::issue(bursts::Ticket ticket, const bursts::Command& command) noexcept {
  call_from_backlog(ticket, [&] { std::visit([&](const auto& one) { enqueue(one); }, command); });
}

std::size_t Launcher::issue(bursts::Ticket ticket,
                            std::span<const bursts::Launch* const> launches) noexcept {
  const std::size_t length = bursts::Chains::length_for(launches.size());
  launches = launches.first(std::max<std::size_t>(length, 1));
  call_from_backlog(ticket, [&] {
    if (length != 0 && launch_as_chain(launches)) return;
    for (const bursts::Launch* launch : launches) enqueue(*launch);
  });
  return launches.size();
}

bool Launcher::launch_as_chain(std::span<const bursts::Launch* const> launches) const {
  const auto early_handle = [](const bursts::Launch* launch) {
    return function_of(*launch).early_handle(launch->arguments().data());
  };
  std::size_t groups_before = 0;
  const bool is_early = std::ranges::all_of(launches, [&](const bursts::Launch* launch) {
    const std::size_t groups = launch->grid().groups.count();
    return early_handle(launch) != nullptr &&
           gains_from_early_start(*context_, std::exchange(groups_before, groups), groups);
  });
  std::array<bursts::Chains::Link, bursts::kMostLaunches> links;
  std::ranges::transform(launches, links.begin(), [&](const bursts::Launch* launch) {
    const Function& function = function_of(*launch);
    return bursts::Chains::Link{
        is_early ? early_handle(launch) : function.handle(launch->arguments().data()), launch,
        function.entry_offsets()};
  });
  using Edges = bursts::Chains::Edges;
  return context_->chains().launch(stream_.get(), std::span(links).first(launches.size()),
                                   is_early ? Edges::kProgrammatic : Edges::kPlain);
}

// Both sides.

void Launcher::enqueue(const Function& function, const Grid& grid,
                       const std::byte* arguments) const {
  SmallVector<void*, 16> parameters = parameters_of(arguments, function.entry_offsets());
  const auto& [groups, size, local_bytes] = grid;
  TIDELINE_CUDA(cuLaunchKernel, function.handle(arguments), narrow(groups.x), narrow(groups.y),
                narrow(groups.z), narrow(size.x), narrow(size.y), narrow(size.z),
                narrow(local_bytes), stream_.get(), parameters.data(), nullptr);
}

void Launcher::enqueue(const bursts::Launch& launch) const {
  enqueue(function_of(launch), launch.grid(), launch.arguments().data());
}

void Launcher::enqueue(const StridedCopy& copy) const {
  if (context_->copies_by_row(copy)) {
    for (std::size_t row = 0; row < copy.rows; ++row) {
      TIDELINE_CUDA(cuMemcpyAsync, address(copy.to) + row * copy.to_pitch,
                    address(copy.from) + row * copy.from_pitch, copy.width, stream_.get());
    }
    return;
  }
  CUDA_MEMCPY2D description{};
  description.srcMemoryType = description.dstMemoryType = CU_MEMORYTYPE_UNIFIED;
  description.srcDevice = address(copy.from);
  description.srcPitch = copy.from_pitch;
  description.dstDevice = address(copy.to);
  description.dstPitch = copy.to_pitch;
  description.WidthInBytes = copy.width;
  description.Height = copy.rows;
  TIDELINE_CUDA(cuMemcpy2DAsync, &description, stream_.get());
}

void Launcher::enqueue(const bursts::Record& record) const {
  TIDELINE_CUDA(cuEventRecord, static_cast<StreamEvent*>(record.event)->handle(), stream_.get());
}

/// The event entered its backlog before this wait was submitted, so two backlogs that wait for each
/// other's events cannot make a cycle.
void Launcher::enqueue(const bursts::Wait& wait) const {
  const auto& event = *static_cast<const StreamEvent*>(wait.event);
  event.await_issue();
  TIDELINE_CUDA(cuStreamWaitEvent, stream_.get(), event.handle(), 0);
}

}  // namespace tideline::cuda
