// Cases that each need a process of their own.

#include <cstdint>

#include "tests/mpi/ranks.h"

namespace tideline::mpi::test {
namespace {

class Finalizer : public testing::Environment {
  void TearDown() override {
    int is_finalized = 0;
    MPI_Finalized(&is_finalized);
    if (is_finalized == 0) MPI_Finalize();
  }
};

// NOLINTNEXTLINE(bugprone-throwing-static-initialization): `main` is that of all tests.
[[maybe_unused]] const auto* const kFinalizer = testing::AddGlobalTestEnvironment(new Finalizer);

TEST(Process, NeedsMpiWithAllThreads) {
  Runtime rt({.devices = "cpu"});
  EXPECT_ERROR(kUnavailable, Communicator{rt}, "not initialised");
  EXPECT_ERROR(kUnavailable, local_devices(), "not initialised");
  start_mpi(MPI_THREAD_FUNNELED);
  EXPECT_ERROR(kUnavailable, Communicator{rt}, "MPI_THREAD_FUNNELED", "MPI_THREAD_MULTIPLE");
  MPI_Finalize();
  EXPECT_ERROR(kUnavailable, Communicator{rt}, "finalised");
}

TEST(Process, FinalizeFailsWhatHasNotStarted) {
  start_mpi();
  Runtime rt({.devices = "cpu"});
  const Communicator comm(rt);
  const auto gate = make_host_signal();
  const Buffer<int> data = rt.buffer<int>(1);
  if (comm.rank() == 0) {
    const Task send = comm.send(rt.task().after(gate->at(1)), data, 1);
    MPI_Finalize();
    gate->signal(1);
    EXPECT_ERROR(kTaskFailed, send.wait(), "message 0 to rank 1 came after the end");
  } else {
    EXPECT_ERROR(kTaskFailed, comm.receive(rt.task(), data, 0).wait(), "rank 0", "MPI_Finalize");
    EXPECT_ERROR(kTaskFailed, comm.broadcast(rt.task(), data, 0).wait(), "rank 0", "MPI_Finalize");
    MPI_Finalize();
  }
}

TEST(Process, FinalizeFailsTheCollectiveCallsOfOtherRanks) {
  start_mpi();
  Runtime rt({.devices = "cpu"});
  const Communicator comm(rt);
  // Tideline first sees this communicator after rank 1 has left.
  MPI_Comm reversed = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, 0, -comm.rank(), &reversed);
  MPI_Comm others = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, comm.rank() == 1 ? MPI_UNDEFINED : 0, 0, &others);
  if (comm.rank() != 1) {
    const char* const why = "rank 1 has called MPI_Finalize";
    EXPECT_ERROR(kUnavailable, merge_traces({}), "merge_traces", why);
    EXPECT_ERROR(kUnavailable, local_devices(), "local_devices", why);
    EXPECT_ERROR(kUnavailable, Communicator{rt}, "Communicator", why);
    EXPECT_ERROR(kUnavailable, merge_traces({}, reversed), "rank 2 has called MPI_Finalize");

    const Communicator rest(rt, others);
    const Buffer<int> count = rt.buffer(std::vector{1});
    rest.all_reduce(rt.task(), count, Reduction::kSum);
    EXPECT_EQ(rt.download(count)[0], 3);
    EXPECT_NO_THROW(merge_traces({}, others));
  }
  MPI_Finalize();
}

TEST(Process, FinalizeIsNoticedWithoutACommunicator) {
  start_mpi();
  if (local_devices("sim") == "cpu,sim:1") {
    EXPECT_ERROR(kUnavailable, merge_traces({}), "rank 0 has called MPI_Finalize");
  }
  MPI_Finalize();
}

TEST(Process, MovesMoreThanTwoGiB) {
  start_mpi();
  Runtime rt({.devices = local_devices("sim")});
  const Communicator comm(rt);
  constexpr std::size_t kCount = (std::size_t{1} << 28) + 12'345;
  const Buffer<std::uint64_t> data = rt.buffer<std::uint64_t>(kCount, uninitialized);
  const auto expect_multiples_of = [&](std::uint64_t factor) {
    const auto check = [factor](std::span<const std::uint64_t> got) {
      std::uint64_t expected = 0;
      for (const std::uint64_t *at = got.data(), *end = at + kCount; at != end; ++at) {
        expected += factor;
        if (*at != expected) FAIL() << "element " << at - got.data() << " is " << *at;
      }
    };
    rt.task().call(check, read(data)).wait();
  };
  if (comm.rank() == 0) {
    const auto count_up = [](std::span<std::uint64_t> all) {
      std::iota(all.data(), all.data() + kCount, std::uint64_t{1});
    };
    rt.task().on(*rt.devices().back()).call(count_up, write(data));
    comm.send(rt.task(), data, 1);
  } else {
    comm.receive(rt.task(), data, 0);
    expect_multiples_of(1);
  }
  comm.all_reduce(rt.task(), data, Reduction::kSum);
  if (comm.rank() == 0) {
    expect_multiples_of(2);
  } else {
    rt.task().fill(data, 0);
  }
  comm.broadcast(rt.task(), data, 0);
  if (comm.rank() == 1) expect_multiples_of(2);
  rt.wait_all();
}

}  // namespace

void start_mpi(int thread_level) {
  int is_initialized = 0;
  MPI_Initialized(&is_initialized);
  if (is_initialized != 0) return;
  int provided = 0;
  MPI_Init_thread(nullptr, nullptr, thread_level, &provided);
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  if (rank == 0) return;
  testing::TestEventListeners& listeners = testing::UnitTest::GetInstance()->listeners();
  delete listeners.Release(listeners.default_xml_generator());
}

}  // namespace tideline::mpi::test
