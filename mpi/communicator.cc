#include <chrono>
#include <climits>
#include <limits>
#include <span>
#include <utility>
#include <vector>

#include <fmt/format.h>

#include <tideline/graph.h>
#include <tideline/mpi.h>
#include <tideline/sequence.h>

#include "mpi/lifetime.h"
#include "mpi/rendezvous.h"

namespace tideline::mpi {
namespace {

using detail::Action;
using detail::Channel;
using detail::ElementType;
using detail::ProgressEngine;

DeviceContext& host_of(const Runtime& runtime) {
  for (DeviceContext* device : runtime.devices()) {
    if (device->spec().backend == Backend::kCpu) return *device;
  }
  throw Error(ErrorCode::kInvalidArgument,
              "messages go through the host's memory, and the runtime has no cpu device: add "
              "\"cpu\" to its devices, as local_devices() does");
}

std::size_t checked_chunk(std::size_t bytes) {
  // A chunk holds at least one element of an all-reduce, and MPI counts in an int.
  if (bytes >= sizeof(double) && bytes <= INT_MAX) return bytes;
  throw Error(ErrorCode::kInvalidArgument,
              fmt::format("chunk_bytes is {}, and must be from 8 to {}", bytes, INT_MAX));
}

void check_thread_level() {
  int level = MPI_THREAD_SINGLE;
  MPI_Query_thread(&level);
  if (level == MPI_THREAD_MULTIPLE) return;
  const char* const name = level == MPI_THREAD_SERIALIZED ? "SERIALIZED"
                           : level == MPI_THREAD_FUNNELED ? "FUNNELED"
                                                          : "SINGLE";
  throw Error(ErrorCode::kUnavailable,
              fmt::format("Tideline calls MPI from its own threads, and MPI has MPI_THREAD_{}: ask "
                          "MPI_Init_thread for MPI_THREAD_MULTIPLE",
                          name));
}

std::shared_ptr<ProgressEngine> make_engine(MPI_Comm communicator, std::size_t chunk_bytes) {
  // The checks come first: after the rendezvous, other ranks rely on this rank.
  detail::check_usable(communicator);
  check_thread_level();
  detail::rendezvous(communicator, detail::CollectiveCall::kCommunicator);
  auto engine = std::make_shared<ProgressEngine>(communicator, chunk_bytes);
  detail::keep_until_over(engine);
  return engine;
}

/// The body of a communicating task. It defers the task's end until the action has ended.
void start(ProgressEngine& engine, const Action& action, const ElementType& type,
           std::span<std::byte> data) {
  detail::Operation operation{action, this_task::number(), data.data(), data.size(), type};
  operation.completion = this_task::defer(operation.first_wait());
  operation.completion.waits_for_peer();
  engine.start(std::move(operation));
}

}  // namespace

class Communicator::State {
 public:
  State(Runtime& runtime, MPI_Comm communicator, const CommunicatorOptions& options)
      : host_(host_of(runtime)),
        engine_(make_engine(communicator, checked_chunk(options.chunk_bytes))) {
    for (std::size_t index = 0; index < Channel::count(engine_->ranks()); ++index) {
      sequences_.push_back(std::make_shared<Sequence>(
          [engine = engine_, index](std::uint64_t first, std::uint64_t end,
                                    const std::exception_ptr& error) {
            engine->abandon(
                {Channel::at(index), {first, end}, detail::cause_of(error, engine->rank())});
          }));
    }
  }

  ~State() {
    const detail::CauseRef cause = detail::make_cause(
        engine_->rank(), "it destroyed its communicator, and had submitted no match");
    for (std::size_t index = 0; index < sequences_.size(); ++index)
      engine_->abandon(
          {Channel::at(index), detail::numbers_from(sequences_[index]->next()), cause});
  }

  State(const State&) = delete;
  State& operator=(const State&) = delete;

  const ProgressEngine& engine() const { return *engine_; }

  auto submit(detail::Builder auto& task, const Action& action, const ElementType& type,
              Access data) const {
    check(action);
    // The priority is the highest: the body only starts the action, and another rank may be
    // waiting.
    return task.on(host_)
        .priority(std::numeric_limits<int>::max())
        .cost(std::chrono::microseconds(5))
        .numbered(sequences_[Channel{action.kind, action.rank}.index()])
        .call([engine = engine_, action,
               type](std::span<std::byte> bytes) { start(*engine, action, type, bytes); },
              TypedAccess<std::span<std::byte>>{std::move(data)});
  }

 private:
  void check(const Action& action) const {
    if (action.rank < 0 || action.rank >= engine_->ranks()) {
      throw Error(ErrorCode::kInvalidArgument,
                  fmt::format("there is no rank {}: the communicator has 0 to {}", action.rank,
                              engine_->ranks() - 1));
    }
    if (action.reduction > Reduction::kMax) {
      throw Error(ErrorCode::kInvalidArgument,
                  fmt::format("there is no reduction {}", static_cast<int>(action.reduction)));
    }
  }

  DeviceContext& host_;
  const std::shared_ptr<ProgressEngine> engine_;
  std::vector<std::shared_ptr<Sequence>> sequences_;  // By channel.
};

Communicator::Communicator(Runtime& runtime, MPI_Comm communicator,
                           const CommunicatorOptions& options)
    : state_(std::make_unique<State>(runtime, communicator, options)) {}

Communicator::~Communicator() = default;

int Communicator::rank() const { return state_->engine().rank(); }

int Communicator::size() const { return state_->engine().ranks(); }

Task Communicator::submit(TaskBuilder& task, const Action& action, const std::type_info& type,
                          Access data) const {
  return state_->submit(task, action, ElementType(type), std::move(data));
}

Node Communicator::submit(NodeBuilder& task, const Action& action, const std::type_info& type,
                          Access data) const {
  return state_->submit(task, action, ElementType(type), std::move(data));
}

}  // namespace tideline::mpi
