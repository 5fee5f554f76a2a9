#include "mpi/progress_engine.h"

#include <algorithm>
#include <chrono>
#include <string>
#include <system_error>
#include <utility>

#include <pthread.h>

#include "base/threading/thread_start_scope.h"

namespace tideline::mpi::detail {
namespace {

using namespace std::chrono_literals;

// MPI has no way to sleep until a message comes. So the thread polls for `kSpinTime` after each
// event, and then pauses for a fraction of the time since that event, which bounds the delay that
// it adds.
constexpr Protocol::Clock::duration kSpinTime = 1ms;
constexpr int kPausesInAWait = 16;
constexpr Protocol::Clock::duration kLongestPause = 4ms;

/// MPI may copy or reduce data within any call. With more bytes than this pending, workers leave
/// all MPI calls to the engine's thread.
constexpr std::size_t kMostBytesForWorkers = 256 << 10;

}  // namespace

ProgressEngine::ProgressEngine(MPI_Comm communicator, std::size_t chunk_bytes)
    : protocol_(std::make_unique<Protocol>(communicator, chunk_bytes)) {
  MPI_Comm_rank(communicator, &rank_);
  MPI_Comm_size(communicator, &ranks_);
  // MPI reduces on the thread, so it needs the default floating-point mode too.
  const ThreadStartScope scope;
  try {
    thread_ = std::thread([this] { run(); });
  } catch (const std::system_error& error) {
    throw Error(ErrorCode::kUnavailable,
                std::string("cannot start a thread for MPI: ") + error.what());
  }
}

void ProgressEngine::start(Operation operation) {
  const bool is_light = (pending_bytes_ += operation.bytes) <= kMostBytesForWorkers;
  const OperationRef shared(new Operation(std::move(operation)), [this](Operation* ended) {
    pending_bytes_ -= ended->bytes;
    delete ended;
  });
  if (!post(shared)) return shared->fail_as_late();
  // Polling here saves waking the engine's thread, which is slow if all CPUs are computing.
  if (is_light) {
    const std::unique_lock protocol_lock(protocol_mutex_, std::try_to_lock);
    if (protocol_lock && protocol_ && advance() == Protocol::State::kIdle) return;
  }
  wake();
}

void ProgressEngine::abandon(Abandoned abandoned) {
  if (post(std::move(abandoned))) wake();
}

void ProgressEngine::abandon_all(const char* why) {
  const CauseRef cause = make_cause(rank_, why);
  for (std::size_t index = 0; index < Channel::count(ranks_); ++index)
    abandon({Channel::at(index), numbers_from(0), cause});
}

bool ProgressEngine::is_over() {
  const std::lock_guard lock(mutex_);
  return is_over_;
}

/// Queues a command. Returns false if the engine is over.
bool ProgressEngine::post(Command command) {
  const std::lock_guard lock(mutex_);
  if (!is_over_) commands_.push_back(std::move(command));
  return !is_over_;
}

void ProgressEngine::wake() {
  std::unique_lock lock(mutex_);
  is_woken_ = true;
  lock.unlock();
  woken_.notify_one();
}

/// `protocol_mutex_` must be held.
Protocol::State ProgressEngine::advance() {
  {
    const std::lock_guard lock(mutex_);
    taken_.swap(commands_);
  }
  for (const Command& command : taken_)
    std::visit([&](const auto& what) { protocol_->accept(what); }, command);
  taken_.clear();
  return protocol_->poll();
}

void ProgressEngine::run() {
  using enum Protocol::State;
  pthread_setname_np(pthread_self(), "tideline-mpi");
  for (;;) {
    std::unique_lock protocol_lock(protocol_mutex_);
    const Protocol::State state = advance();
    const auto quiet = Protocol::Clock::now() - protocol_->last_event();
    protocol_lock.unlock();

    std::unique_lock lock(mutex_);
    if (std::exchange(is_woken_, false) || !commands_.empty()) continue;
    if (state == kOver) {
      is_over_ = true;
      break;
    }
    const auto is_woken = [&] { return is_woken_; };
    if (state == kIdle) {
      woken_.wait(lock, is_woken);
    } else if (state == kWaiting && quiet > kSpinTime) {
      woken_.wait_for(lock, std::min(quiet / kPausesInAWait, kLongestPause), is_woken);
    } else {
      lock.unlock();
      std::this_thread::yield();
    }
  }
  const std::lock_guard protocol_lock(protocol_mutex_);
  protocol_.reset();
}

}  // namespace tideline::mpi::detail
