#include "devices/backends/cuda/resident/replay.h"

#include <algorithm>
#include <utility>

#include "base/arithmetic.h"
#include "base/errors.h"
#include "base/logging.h"
#include "devices/backends/cuda/loader/status.h"

namespace tideline::cuda::resident {
namespace {

constexpr std::size_t kWarp = 32;

/// The driver puts a copy of up to this size into the stream itself, and waits for nothing.
constexpr std::size_t kMostInlineBytes = 64 << 10;

/// A stream of an H100 took 4 MiB of those, or 1,024 commands, before it blocked. This is half of
/// what that suggests.
constexpr std::size_t kBytesPerCommand = 2 << 10;

/// Changes that would take more room are staged. They count for as much, so that few are in flight.
constexpr std::size_t kMostUploadCommands = kMostInlineBytes / kBytesPerCommand;

template <class... Args>
[[noreturn]] void object(fmt::format_string<Args...> pattern, Args&&... args) {
  raise(ErrorCode::kUnavailable, pattern, std::forward<Args>(args)...);
}

}  // namespace

/// Makes an obstacle of whatever goes wrong. If that is a fault, a CUDA Graph meets it again.
template <class Action>
void Replay::attempt(Action action) {
  try {
    action();
  } catch (const Error& error) {
    log(LogLevel::kDebug, "a piece of a plan is not resident: {}", error.what());
    const std::string_view reason = error.what();
    obstacle_ = reason.substr(0, std::min(reason.find(":\n"), reason.find('\n')));
    launches_.reset();
    table_.reset();
  }
}

Replay::Replay(std::shared_ptr<Executors> executors, const ReplayOptions& options,
               Microseconds least_gain, const backend::CommandGraph& command_graph)
    : executors_(std::move(executors)),
      options_(options),
      least_gain_(least_gain),
      launches_(std::make_unique<Launches>(command_graph)) {
  attempt([&] {
    check_launches();
    lay_out(command_graph);
  });
}

Replay::~Replay() {
  if (memory_ != 0) executors_->free(memory_);
}

Block Replay::block() const {
  return {round_up(launches_->most_threads(), kWarp), launches_->most_local_bytes()};
}

void Replay::check_launches() const {
  if (!launches_->obstacle().empty()) object("{}", launches_->obstacle());
  if (!is_automatic()) return;
  if (launches_->only_moves_data()) object("it has no kernels");
  const std::size_t most = executors_->context().multiprocessors();
  if (launches_->most_width() > most) object("a task has over {} groups", most);
}

void Replay::lay_out(const backend::CommandGraph& command_graph) {
  const auto room = [&] {
    if (!executor_) executor_ = executors_->get(*launches_);
    const std::size_t lanes = executor_->most_lanes(block());
    if (lanes == 0) object("its groups do not fit into a resident kernel");
    return lanes;
  };
  // Lanes that shared some of the multiprocessors would hold up all others.
  const std::size_t most =
      is_automatic() ? std::min(executors_->context().multiprocessors(), kMostLanes) : room();
  const Lanes lanes =
      (is_automatic() ? fastest_lanes : assign_lanes)(command_graph, *launches_, most);
  // Lanes are fixed, so they lose where the GPU's own scheduler would run more groups at once. It
  // runs no more than 128 kernels, so with those of one group it has no such lead.
  if (is_automatic() && lanes.is_crowded && launches_->most_width() > 1) {
    object("more groups can run at once than {} lanes hold", most);
  }
  if (is_automatic() && expected_gain(lanes) < least_gain_) {
    object("its tasks would wait longer for each other in a resident kernel");
  }
  room();  // Only now, so that nothing is compiled in vain.
  table_ = std::make_unique<Table>(*launches_, lanes, flag_writers_);
  lanes_ = lanes.count;
  memory_is_current_ = false;
}

bool Replay::update(const backend::CommandGraph& command_graph,
                    std::span<const std::uint32_t> changed) {
  if (!launches_) return false;
  for (const std::uint32_t task : changed) {
    const Block before = block();
    if (!launches_->update(command_graph, task) || block() != before) table_.reset();
    if (table_) table_->update(*launches_, task);
  }
  attempt([&] {
    check_launches();
    if (!table_) lay_out(command_graph);
  });
  return launches_ != nullptr;
}

std::optional<backend::Replayed> Replay::run(CUstream stream,
                                             const backend::CommandGraph& command_graph,
                                             const backend::Rounds& rounds) {
  if (!launches_) return std::nullopt;
  // Waits for an earlier flag do no harm, so a run with none keeps them.
  if (!rounds.flag.empty() && !std::ranges::equal(rounds.flag_writers, flag_writers_)) {
    flag_writers_.assign(rounds.flag_writers.begin(), rounds.flag_writers.end());
    table_.reset();
  }
  std::optional<backend::Replayed> replayed;
  attempt([&] {
    if (!table_) lay_out(command_graph);
    replayed = launch(stream, rounds);
  });
  return replayed;
}

/// All of it is in the stream's order, and so behind the replays that still read the table. Returns
/// how many commands it counts for.
std::size_t Replay::upload(CUstream stream) {
  const std::span<const std::byte> bytes = table_->bytes();
  const std::size_t start = table_->timelines() * sizeof(abi::Timeline);
  std::size_t commands = 0;
  if (!std::exchange(memory_is_current_, true)) {
    if (memory_ != 0) TIDELINE_CUDA(cuMemFreeAsync, std::exchange(memory_, 0), stream);
    TIDELINE_CUDA(cuMemAllocAsync, &memory_, start + bytes.size(), stream);
    TIDELINE_CUDA(cuMemsetD32Async, memory_, 0, start / 4, stream);
    commands += 3;
  }
  const std::vector<Table::Range> changes = table_->take_changes();
  std::size_t room = 0;
  for (const auto& [begin, end] : changes) room += 1 + (end - begin) / kBytesPerCommand;
  if (room > kMostUploadCommands) {
    const std::size_t begin = changes.front().begin, end = changes.back().end;
    executors_->staging().send(bytes.subspan(begin, end - begin), memory_ + start + begin, stream);
    return commands + kMostUploadCommands;
  }
  for (const auto& [begin, end] : changes) {
    TIDELINE_CUDA(cuMemcpyHtoDAsync, memory_ + start + begin, &bytes[begin], end - begin, stream);
  }
  return commands + room;
}

backend::Replayed Replay::launch(CUstream stream, const backend::Rounds& rounds) {
  const std::size_t commands = upload(stream);
  auto* const timelines = reinterpret_cast<abi::Timeline*>(memory_);
  const abi::Order order{
      .table = reinterpret_cast<unsigned char*>(timelines + table_->timelines()),
      .timelines = timelines,
      .flag = reinterpret_cast<const unsigned char*>(rounds.flag.data()),
      .flag_bytes = rounds.flag.size(),
      .wait_limit = static_cast<unsigned long>(options_.wait_limit.count()),
      .rounds = static_cast<unsigned>(std::min<std::size_t>(rounds.most, INT32_MAX)),
      .rounds_run = rounds.rounds_run,
      .overflow = reinterpret_cast<abi::Overflow*>(rounds.overflow)};
  executor_->launch(stream, table_->lanes(), block(), order);
  return {commands + 2, order.rounds};
}

}  // namespace tideline::cuda::resident
