#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <memory>
#include <span>

#include "devices/backends/cuda/bursts/backlog.h"
#include "devices/backends/cuda/context/context.h"
#include "devices/backends/cuda/kernels/functions.h"

namespace tideline::cuda {

/// Puts commands into one stream, in order. One thread calls it at a time.
///
/// A lone command goes to the driver on the calling thread, as a hand-off would only delay it. But
/// the driver takes longer over a command than the scheduler does, so the commands of a burst go to
/// the context's `Backlog`. Its thread issues consecutive launches together, as one of the
/// `Chains`. If the driver refuses a command there, all later commands and events of the stream
/// fail.
class Launcher final : public std::enable_shared_from_this<Launcher>, private bursts::Issuer {
 public:
  Launcher(std::shared_ptr<Context> context, QueuePriority priority);
  ~Launcher();

  void launch(const Function& function, const Grid& grid, std::span<const std::byte> arguments);
  void copy(const StridedCopy& copy);
  std::unique_ptr<backend::Event> record();
  /// `event` is a result of some launcher's `record`.
  void wait(backend::Event& event);

  /// Returns the stream for a command of another kind, once the stream has all commands so far.
  /// Throws if one of those failed.
  CUstream stream();

  /// Waits for the end of all commands, and ignores their failures.
  void synchronize() noexcept;

 private:
  class StreamEvent;

  bool prefers_backlog();
  template <class Kind, class... Arguments>
  void hand_off(Arguments&&... arguments);
  template <class Call>
  void call_directly(Call call);
  void throw_if_failed_by(bursts::Ticket ticket) const;

  // The backlog's thread calls these.
  void issue(bursts::Ticket ticket, const bursts::Command& command) noexcept override;
  std::size_t issue(bursts::Ticket ticket,
                    std::span<const bursts::Launch* const> launches) noexcept override;
  template <class Call>
  void call_from_backlog(bursts::Ticket ticket, Call call) noexcept;
  bool launch_as_chain(std::span<const bursts::Launch* const> launches) const;

  // These call the driver, with the context current.
  void enqueue(const Function& function, const Grid& grid, const std::byte* arguments) const;
  void enqueue(const bursts::Launch& launch) const;
  void enqueue(const StridedCopy& copy) const;
  void enqueue(const bursts::Record& record) const;
  void enqueue(const bursts::Wait& wait) const;

  static constexpr bursts::Ticket kNever = ~bursts::Ticket{0};

  const std::shared_ptr<Context> context_;
  const Stream stream_;
  /// The backlog's thread sets the error, and then the ticket of the command that met it.
  std::exception_ptr error_;
  std::atomic<bursts::Ticket> failed_at_{kNever};

  // Events write these two. Both are only hints.
  alignas(kCacheLine) std::atomic<std::uint64_t> commands_seen_ended_{0};
  std::atomic<int> sleeping_events_;  // How many more events are made for sleeping on.

  alignas(kCacheLine) std::uint64_t commands_ = 0;
  std::uint64_t direct_until_ = 0;  // Commands up to this number are not handed off.
  bursts::Ticket last_ticket_ = 0;  // Of the last command, or 0 if that was not handed off.
};

}  // namespace tideline::cuda
