#pragma once

#include <chrono>
#include <cstddef>
#include <memory>
#include <numeric>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include <tideline/mpi.h>
#include <tideline/tideline.h>

#include "tests/support/errors.h"

namespace tideline::mpi::test {

/// Initialises MPI, unless that was done. Only rank 0 then writes a report.
void start_mpi(int thread_level = MPI_THREAD_MULTIPLE);

/// Ranks in a ring, which every case can use whatever their number. One rank is its own neighbour.
class Ranks : public testing::Test {
 protected:
  /// So small that a message of `kLong` has many chunks, and no multiple of an element's size.
  static constexpr std::size_t kChunkBytes = 1001;
  static constexpr std::size_t kShort = 3;  ///< Integers that fit in a control message.
  static constexpr std::size_t kLong = 5000;

  static void SetUpTestSuite() { start_mpi(); }

  /// The values that rank `from` sends.
  static std::vector<int> values(int from, std::size_t count) {
    std::vector<int> result(count);
    std::iota(result.begin(), result.end(), 100'000 * (from + 1));
    return result;
  }
  static std::string rank_name(int which) { return "rank " + std::to_string(which); }
  static void barrier() { MPI_Barrier(MPI_COMM_WORLD); }

  Buffer<int> one(int value) { return rt.buffer(std::vector{value}); }

  /// Makes `data` the output of a task that fails.
  void spoil(const Buffer<int>& data) {
    const Task task =
        rt.task("producer")
            .call([](std::span<int>) { throw std::runtime_error("boom"); }, write(data));
    EXPECT_ERROR(kTaskFailed, task.wait(), "boom");
  }

  /// Returns once `explain` has `text`.
  void await_explanation(std::string_view text) const {
    while (rt.explain().find(text) == std::string::npos) std::this_thread::yield();
  }

  /// Shows that the ranks still agree on their numbers.
  void expect_in_step() {
    const Buffer<int> got = one(-1);
    const Buffer<int> count = one(1);
    comm->send(rt.task(), one(rank), next);
    comm->receive(rt.task(), got, previous);
    comm->all_reduce(rt.task(), count, Reduction::kSum);
    EXPECT_EQ(rt.download(got)[0], previous);
    EXPECT_EQ(rt.download(count)[0], size);
    rt.wait_all();
  }

  Runtime rt{{.devices = local_devices("sim"), .threads = 1}};
  DeviceContext& sim = *rt.devices().back();
  std::unique_ptr<Communicator> comm =
      std::make_unique<Communicator>(rt, MPI_COMM_WORLD, CommunicatorOptions{kChunkBytes});
  const int rank = comm->rank();
  const int size = comm->size();
  const int last = size - 1;
  const int next = (rank + 1) % size;
  const int previous = (rank + last) % size;
  const std::shared_ptr<TimelineSignal> gate = make_host_signal();
};

}  // namespace tideline::mpi::test

#define SKIP_ALONE() \
  if (size == 1) GTEST_SKIP() << "it needs two ranks"
