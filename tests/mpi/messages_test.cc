// What arrives, and in which order.

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cfenv>
#include <cmath>
#include <csignal>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <limits>
#include <map>
#include <random>

#include "tests/mpi/ranks.h"

namespace tideline::mpi::test {
namespace {

using testing::Each;
using testing::ElementsAre;

using Messages = Ranks;
using Collectives = Ranks;
using Plans = Ranks;
using Traces = Ranks;

TEST_F(Messages, CarrySlicesOfAnySizeFromDeviceToDevice) {
  // 992 integers are the most that travel in a control message.
  for (const std::size_t count : {0, 1, 992, 993, 100'000}) {
    const Buffer<int> out = rt.buffer<int>(count + 2).slice(1, count);
    const Buffer<int> in = rt.buffer<int>(count + 2);
    const Buffer<int> result = rt.buffer<int>(count + 2);
    rt.task().on(sim).copy(rt.buffer(values(rank, count)), out);
    rt.task().on(sim).fill(in, 7);
    comm->send(rt.task(), out, next);
    rt.task().on(sim).fill(out, -1);
    comm->receive(rt.task(), in.slice(1, count), previous);
    rt.task().on(sim).copy(in, result);

    std::vector<int> expected = values(previous, count);
    expected.insert(expected.begin(), 7);
    expected.push_back(7);
    EXPECT_EQ(rt.download(result), expected);
  }
}

TEST_F(Messages, MatchBytesWithAnyTypeAndTypesThatHoldTheSameNumbers) {
  const auto check = [&]<class Sent, class Received>(Sent, Received) {
    using Bytes = std::array<unsigned char, 8>;
    constexpr Bytes kBytes = {1, 2, 3, 4, 5, 6, 7, 8};
    using In = std::array<Received, 8 / sizeof(Received)>;
    const auto out = std::bit_cast<std::array<Sent, 8 / sizeof(Sent)>>(kBytes);
    const Buffer<Sent> sent = rt.buffer(std::vector(out.begin(), out.end()));
    const auto expect_arrived = [&](const Buffer<Received>& buffer) {
      In in;
      std::ranges::copy(rt.download(buffer), in.begin());
      EXPECT_EQ(std::bit_cast<Bytes>(in), kBytes);
    };
    const Buffer<Received> message = rt.buffer<Received>(In().size());
    comm->send(rt.task(), sent, next);
    comm->receive(rt.task(), message, previous);
    expect_arrived(message);

    const Buffer<Received> told = rt.buffer<Received>(In().size());
    rank == 0 ? comm->broadcast(rt.task(), sent, 0) : comm->broadcast(rt.task(), told, 0);
    if (rank != 0) expect_arrived(told);
  };
  struct Record {
    int first, second;
  };
  enum class Colour : std::int16_t {};
  check(double{}, std::byte{});
  check(char{}, float{});
  check(std::uint8_t{}, Record{});
  check(Record{}, Record{});
  check(0L, 0LL);
  check(Colour{}, std::int16_t{});
  check(std::array<float, 2>{}, float{});
}

TEST_F(Messages, MatchAsSubmittedWhicheverIsReadyFirst) {
  constexpr int kCount = 60;
  const auto length = [](int message) { return message % 3 == 0 ? kLong : kShort; };
  std::vector<std::shared_ptr<TimelineSignal>> gates;
  const auto gated = [&] { return rt.task().after(gates.emplace_back(make_host_signal())->at(1)); };
  std::vector<Buffer<int>> got;
  for (int message = 0; message < kCount; ++message) {
    comm->send(gated(), rt.buffer(values(rank * kCount + message, length(message))), next);
    comm->receive(gated(), got.emplace_back(rt.buffer<int>(length(message))), previous);
  }
  std::ranges::shuffle(gates, std::mt19937(rank));
  for (const auto& signal : gates) signal->signal(1);
  for (int message = 0; message < kCount; ++message)
    EXPECT_EQ(rt.download(got[message]), values(previous * kCount + message, length(message)));
}

TEST_F(Messages, HoldUpNeitherLaterOnesNorTheOnlyWorker) {
  const Buffer<int> late = one(0);
  comm->send(rt.task().after(gate->at(1)), one(1), next);
  const Task receive = comm->receive(rt.task("late"), late, previous);
  await_explanation("on cpu waits for message 0 from " + rank_name(previous));
  const Buffer<int> early = one(0);
  comm->send(rt.task(), one(2), next);
  comm->receive(rt.task(), early, previous);
  EXPECT_THAT(rt.download(early), ElementsAre(2));
  EXPECT_FALSE(receive.done());
  barrier();
  gate->signal(1);
  EXPECT_THAT(rt.download(late), ElementsAre(1));
}

TEST_F(Messages, HoldUpNoneBetweenOthersWhileARankIsAwayFromMpi) {
  if (size < 3) GTEST_SKIP() << "it needs three ranks";
  int* is_done = nullptr;
  MPI_Win window = MPI_WIN_NULL;
  MPI_Aint bytes = sizeof(int);
  int unit = 1;
  MPI_Win_allocate_shared(bytes, unit, MPI_INFO_NULL, MPI_COMM_WORLD, static_cast<void*>(&is_done),
                          &window);
  *is_done = 0;
  MPI_Win_shared_query(window, 0, &bytes, &unit, static_cast<void*>(&is_done));
  barrier();

  // Rank 0 receives none of the control messages for these until the other ranks are done.
  const Buffer<int> many = rt.buffer<int>(3000);
  for (std::size_t i = 0; rank == 1 && i < many.size(); ++i)
    comm->receive(rt.task(), many.slice(i, 1), 0);
  if (rank == 1) {
    rt.task().call([] {}).wait();
    comm->send(rt.task(), rt.buffer<int>(kLong), 2);
  } else if (rank == 2) {
    comm->receive(rt.task(), rt.buffer<int>(kLong), 1).wait();
    std::atomic_ref(*is_done).store(1);
  } else if (rank == 0) {
    while (std::atomic_ref(*is_done).load() == 0) std::this_thread::yield();
    for (std::size_t i = 0; i < many.size(); ++i) comm->send(rt.task(), one(1), 1);
  }
  EXPECT_THAT(rt.download(many), Each(rank == 1 ? 1 : 0));
  MPI_Win_free(&window);
}

TEST_F(Messages, ArriveInTheirPlacesWhenManyLongOnesAreReadyAtOnce) {
  constexpr std::size_t kCount = 300;
  constexpr std::size_t kLength = 1000;
  const Buffer<int> out = rt.buffer(values(rank, kCount * kLength));
  const Buffer<int> in = rt.buffer<int>(out.size());
  for (std::size_t at = 0; at < out.size(); at += kLength)
    comm->send(rt.task(), out.slice(at, kLength), next);
  for (std::size_t at = 0; at < in.size(); at += kLength)
    comm->receive(rt.task(), in.slice(at, kLength), previous);
  comm.reset();
  EXPECT_EQ(rt.download(in), values(previous, in.size()));
}

TEST_F(Messages, SayWhichRankASendWaitsFor) {
  comm->send(rt.task(), one(1), next);
  await_explanation("waits for " + rank_name(next) + " to receive message 0");
  barrier();
  comm->receive(rt.task(), one(0), previous).wait();
}

TEST_F(Messages, LeaveTheApplicationsCommunicatorAlone) {
  int stray = -1;
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Irecv(&stray, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &request);
  expect_in_step();
  MPI_Send(&rank, 1, MPI_INT, next, 0, MPI_COMM_WORLD);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  EXPECT_EQ(stray, previous);
}

TEST_F(Messages, UseTheRanksOfTheirOwnCommunicator) {
  MPI_Comm half = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, rank % 2, -rank, &half);
  const Communicator reversed(rt, half, {.chunk_bytes = std::size_t{512} << rank});
  MPI_Comm_free(&half);
  const Buffer<int> data = rt.buffer(values(rank, kLong));
  reversed.broadcast(rt.task(), data, 0);
  EXPECT_EQ(rt.download(data), values(rank + (last - rank) / 2 * 2, kLong));
  expect_in_step();
}

/// The directories in /proc of the threads that poll MPI.
std::vector<std::filesystem::path> polling_threads() {
  std::vector<std::filesystem::path> threads;
  for (const auto& thread : std::filesystem::directory_iterator("/proc/self/task")) {
    std::string name;
    std::ifstream(thread.path() / "comm") >> name;
    if (name == "tideline-mpi") threads.push_back(thread.path());
  }
  return threads;
}

/// The time on a CPU of those threads, as the kernel counts it.
std::chrono::nanoseconds polling_time() {
  std::chrono::nanoseconds total{};
  for (const std::filesystem::path& thread : polling_threads()) {
    std::int64_t nanoseconds = 0;
    std::ifstream(thread / "schedstat") >> nanoseconds;
    total += std::chrono::nanoseconds(nanoseconds);
  }
  return total;
}

TEST_F(Messages, LeaveAsynchronousSignalsToTheApplicationsThreads) {
  for (bool has_looked = false; !has_looked; std::this_thread::yield()) {
    for (const std::filesystem::path& thread : polling_threads()) {
      std::ifstream status(thread / "status");
      for (std::string word; status >> word && word != "SigBlk:";) continue;
      std::uint64_t blocked = 0;
      // The thread of an earlier communicator may have ended since.
      if (!(status >> std::hex >> blocked)) continue;
      has_looked = true;
      for (const int signal : {SIGINT, SIGTERM, SIGUSR1}) EXPECT_EQ(blocked >> (signal - 1) & 1, 1);
    }
  }
}

TEST_F(Messages, CostNoCpuWhenNoneIsPending) {
  // A cancelled receive is pending until its sender has heard of the cancellation.
  const Task receive = comm->receive(rt.task(), one(0), previous);
  await_explanation("waits for message");
  receive.cancel();
  EXPECT_ERROR(kCancelled, receive.wait(), "cancelled");
  barrier();
  comm->all_reduce(rt.task(), one(0), Reduction::kSum).wait();
  comm->send(rt.task().after(gate->at(1)), one(0), next).cancel();
  expect_in_step();
  if (polling_time().count() == 0) GTEST_SKIP() << "the kernel keeps no schedstat";
  // A thread that polled at its slowest would run five times in each of these pauses.
  for (std::chrono::nanoseconds before{}; std::exchange(before, polling_time()) != before;)
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  barrier();
}

TEST_F(Collectives, BroadcastFromEachRoot) {
  for (int root = 0; root < size; ++root) {
    for (const std::size_t count : {std::size_t{0}, kShort, kLong}) {
      const Buffer<int> data = rt.buffer<int>(count);
      rt.task().on(sim).copy(rt.buffer(values(rank, count)), data);
      comm->broadcast(rt.task(), data, root);
      EXPECT_EQ(rt.download(data), values(root, count));
    }
  }
}

TEST_F(Collectives, ReduceEachTypeInEachWay) {
  const auto check = [&]<class T>(T) {
    // Rank 0's value is -1, which is the greatest value of an unsigned type.
    const auto of = [](int which) { return static_cast<T>(which == 0 ? -1 : which + 1); };
    std::vector<T> expected(4, of(0));
    for (int other = 1; other < size; ++other) {
      expected = {static_cast<T>(expected[0] + of(other)), static_cast<T>(expected[1] * of(other)),
                  std::min(expected[2], of(other)), std::max(expected[3], of(other))};
    }
    const Buffer<T> data = rt.buffer(std::vector(4, of(rank)));
    for (const Reduction reduction :
         {Reduction::kSum, Reduction::kProduct, Reduction::kMin, Reduction::kMax}) {
      comm->all_reduce(rt.task(), data.slice(static_cast<std::size_t>(reduction), 1), reduction);
    }
    EXPECT_EQ(rt.download(data), expected);
  };
  check(std::int8_t{});
  check(std::uint16_t{});
  check(std::uint64_t{});
  check(float{});
  check(double{});
}

TEST_F(Collectives, GiveNanAsTheMinimumOrMaximumIfAnyRankHasOne) {
  const auto check = [&]<class T>(T, Reduction reduction, bool is_recorded) {
    // Each rank has a NaN at its own index, and a negative zero `size` further on. The rest is long
    // enough for vector instructions.
    std::vector<T> mine(2 * size + 67, static_cast<T>(rank));
    mine[rank] = std::numeric_limits<T>::quiet_NaN();
    std::fill_n(mine.begin() + size, size, T{0});
    mine[size + rank] = -T{0};
    const Buffer<T> data = rt.buffer(mine);
    if (is_recorded) {
      const Graph graph = rt.graph();
      comm->all_reduce(graph.task(), data, reduction);
      graph.compile().run();
    } else {
      comm->all_reduce(rt.task(), data, reduction);
    }
    const std::vector<T> result = rt.download(data);
    const bool is_min = reduction == Reduction::kMin;
    for (int i = 0; i < size; ++i) {
      EXPECT_TRUE(std::isnan(result[i])) << i;
      EXPECT_EQ(std::signbit(result[size + i]), is_min || size == 1) << i;
    }
    EXPECT_THAT(std::span(result).subspan(2 * size), Each(static_cast<T>(is_min ? 0 : last)));
  };
  for (const Reduction reduction : {Reduction::kMin, Reduction::kMax}) {
    for (const bool is_recorded : {false, true}) {
      check(float{}, reduction, is_recorded);
      check(double{}, reduction, is_recorded);
    }
  }
}

TEST_F(Collectives, RoundToNearestWhateverModeTheCommunicatorWasMadeIn) {
  std::fesetround(FE_UPWARD);
  const Communicator upward(rt);
  std::fesetround(FE_TONEAREST);
  // With so many bytes pending, the communicator's own thread does the sum.
  const Buffer<float> data = rt.buffer(std::vector(100'000, rank == 0 ? 1.0f : 1e-20f));
  upward.all_reduce(rt.task(), data, Reduction::kSum);
  EXPECT_EQ(std::ranges::count(rt.download(data), 1.0f), data.size());
}

TEST_F(Collectives, WrapEachIntegerThatOverflows) {
  const auto check = [&]<class T>(T) {
    constexpr T kLarge = std::numeric_limits<T>::max() - 2;
    // Long enough for vector instructions, with a remainder.
    const Buffer<T> sum = rt.buffer(std::vector(203, kLarge));
    const Buffer<T> product = rt.buffer(std::vector(203, kLarge));
    comm->all_reduce(rt.task(), sum, Reduction::kSum);
    comm->all_reduce(rt.task(), product, Reduction::kProduct);
    std::uint64_t power = 1;
    for (int i = 0; i < size; ++i) power *= kLarge;
    EXPECT_THAT(rt.download(sum), Each(static_cast<T>(std::uint64_t{kLarge} * size)));
    EXPECT_THAT(rt.download(product), Each(static_cast<T>(power)));
  };
  check(std::int8_t{});
  check(std::uint8_t{});
  check(std::int16_t{});
  check(std::uint16_t{});
  check(std::int32_t{});
  check(std::uint64_t{});
}

TEST_F(Collectives, ReduceInChunksOfWholeElements) {
  const Buffer<int> data = rt.buffer(values(rank, kLong));
  comm->all_reduce(rt.task(), data, Reduction::kMax);
  EXPECT_EQ(rt.download(data), values(last, kLong));
}

TEST_F(Collectives, StartAsSubmittedWhicheverIsReadyFirst) {
  const Buffer<int> sum = one(1);
  const Buffer<int> told = one(rank);
  comm->all_reduce(rt.task().after(gate->at(rank == 0 ? 1 : 0)), sum, Reduction::kSum);
  comm->broadcast(rt.task(), told, last);
  await_explanation("waits for the collectives before collective 1 (a broadcast)");
  if (rank != 0) await_explanation("waits for every rank to start collective 0 (an all-reduce)");
  barrier();
  gate->signal(1);
  EXPECT_THAT(rt.download(sum), ElementsAre(size));
  EXPECT_THAT(rt.download(told), ElementsAre(last));
}

TEST_F(Plans, MatchEagerTasksAcrossRunsRoundsAndInnerGraphs) {
  const Buffer<int> counter = one(0);
  const Graph inner = rt.graph();
  inner.task().on(sim).call([](std::span<int> value) { ++value[0]; }, read_write(counter));
  comm->send(inner.task(), counter, next);
  const Graph graph = rt.graph();
  graph.task().run(inner);
  graph.task().run(inner);
  const Plan plan = graph.compile({.max_in_flight = 2, .check = true});

  rt.task().after(gate->at(1)).run(plan);
  comm->send(rt.task(), one(-1), next);
  plan.repeat(2).run();
  comm->send(rt.task(), one(-2), next);
  plan.run(bind(counter, one(10)));

  const Buffer<int> got = rt.buffer<int>(10);
  for (std::size_t i = 0; i < got.size(); ++i) comm->receive(rt.task(), got.slice(i, 1), previous);
  EXPECT_THAT(rt.download(got.slice(7, 1)), ElementsAre(-2));
  gate->signal(1);
  EXPECT_THAT(rt.download(got), ElementsAre(1, 2, -1, 3, 4, 5, 6, -2, 11, 12));
}

TEST_F(Plans, SendAWindowThatEachRunChooses) {
  const Graph graph = rt.graph();
  const Param<std::size_t> count = graph.param(kShort, kLong);
  const Buffer<int> got = rt.buffer<int>(kLong);
  comm->send(graph.task(), rt.buffer(values(rank, kLong)).window(0, count), next);
  comm->receive(graph.task(), got.window(0, count), previous);
  const Plan plan = graph.compile();
  plan.run();
  EXPECT_EQ(rt.download(got.slice(0, kShort)), values(previous, kShort));
  EXPECT_THAT(rt.download(got.slice(kShort, kLong - kShort)), Each(0));
  plan.run(bind(count, kLong));
  EXPECT_EQ(rt.download(got), values(previous, kLong));
}

TEST_F(Plans, RepeatUntilAllRanksAgreeToStop) {
  const Buffer<int> token = one(rank);
  const Buffer<int> rounds = one(0);
  const Buffer<int> stop = one(0);
  const Graph graph = rt.graph();
  const Buffer<int> got = graph.scratch<int>(1);
  comm->send(graph.task(), token, next);
  comm->receive(graph.task(), got, previous);
  graph.task().on(sim).copy(got, token);
  graph.task().call([this](auto count, auto flag) { flag[0] = ++count[0] > 4 + rank ? 1 : 0; },
                    read_write(rounds), write(stop));
  comm->all_reduce(graph.task(), stop, Reduction::kMin);
  graph.compile().repeat_until(stop, 1'000'000'000).run();
  expect_in_step();
  EXPECT_THAT(rt.download(rounds), ElementsAre(4 + size));
  EXPECT_THAT(rt.download(token), ElementsAre((rank + 4 * last) % size));
}

TEST_F(Traces, MergeOnRankZeroInTheOrderOfEvents) {
  rt.start_trace();
  const Buffer<int> token = one(0);
  if (rank != 0) comm->receive(rt.task(), token, previous);
  rt.task("work").call([](std::span<int> value) { ++value[0]; }, read_write(token));
  if (rank != last) comm->send(rt.task(), token, next);
  rt.wait_all();
  const Trace trace = merge_traces(rt.stop_trace());

  std::map<Trace::Time, std::string> processes;
  for (const Trace::Span& span : trace.spans) {
    if (span.name == "work") processes[span.start] = trace.tracks[span.track].process;
  }
  EXPECT_EQ(std::ssize(processes), rank == 0 ? size : 1);
  for (int expected = rank; const auto& [start, process] : processes)
    EXPECT_EQ(process, rank_name(expected++));
}

}  // namespace
}  // namespace tideline::mpi::test
