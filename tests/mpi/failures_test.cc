// What goes wrong on one rank is an error on those that wait for it, and never a hang.

#include <cstddef>

#include "tests/mpi/ranks.h"

namespace tideline::mpi::test {
namespace {

using Failures = Ranks;
using Shutdown = Ranks;

TEST_F(Failures, MisuseThrowsAtTheCallAndTakesNoNumber) {
  EXPECT_ERROR(kInvalidArgument, comm->send(rt.task(), one(0), size), "no " + rank_name(size));
  EXPECT_ERROR(kInvalidArgument, comm->receive(rt.task(), one(0), MPI_ANY_SOURCE), "no rank");
  EXPECT_ERROR(kInvalidArgument, comm->broadcast(rt.graph().task(), one(0), size), "no rank");
  EXPECT_ERROR(kInvalidArgument, comm->all_reduce(rt.task(), one(0), Reduction{4}), "no reduction");
  Runtime other({.devices = "sim:0"});
  EXPECT_ERROR(kInvalidArgument, comm->send(rt.task(), other.buffer<int>(1), next), "runtime");
  EXPECT_ERROR(kInvalidArgument, Communicator{other}, "no cpu device");
  EXPECT_ERROR(kInvalidArgument, Communicator(rt, MPI_COMM_NULL), "MPI_COMM_NULL");
  for (const std::size_t bytes : {std::size_t{7}, std::size_t{1} << 31})
    EXPECT_ERROR(kInvalidArgument, Communicator(rt, MPI_COMM_WORLD, {bytes}), "chunk_bytes");
  EXPECT_ERROR(kInvalidArgument, local_devices("gpu"), "\"gpu\" is no kind");
  EXPECT_EQ(sim.name(), "sim:" + std::to_string(rank));
  expect_in_step();
}

TEST_F(Failures, ASizeMismatchFailsBothEnds) {
  for (const auto& [sent, room] : {std::pair(kShort, kLong), std::pair(kLong, kShort)}) {
    const Task send = comm->send(rt.task(), rt.buffer<int>(sent), next);
    const Task receive = comm->receive(rt.task(), rt.buffer<int>(room), previous);
    const std::string sends = "sends " + std::to_string(4 * sent) + " bytes";
    const std::string receives = "receives " + std::to_string(4 * room);
    EXPECT_ERROR(kTaskFailed, receive.wait(), "from " + rank_name(previous), sends, receives);
    EXPECT_ERROR(kTaskFailed, send.wait(), "to " + rank_name(next), sends, receives);
  }
  expect_in_step();
}

struct Point {
  float x, y;
};

struct Pair {
  int from, to;
};

template <int Tag>
struct Tagged {
  struct AnElementWithAVeryLongName {};
};

TEST_F(Failures, ATypeMismatchFailsBothEndsAndNamesBothTypes) {
  const auto check = [&](const auto& out, const char* sent, const auto& in, const char* received) {
    const Task send = comm->send(rt.task(), out, next);
    const Task receive = comm->receive(rt.task(), in, previous);
    EXPECT_ERROR(kTaskFailed, receive.wait(), sent, received);
    EXPECT_ERROR(kTaskFailed, send.wait(), sent, received);
  };
  check(rt.buffer<double>(2), "of float64", rt.buffer<float>(4), "of float32");
  check(rt.buffer<double>(2), "16 bytes of float64", rt.buffer<float>(2), "8 bytes of float32");
  check(rt.buffer<int>(kLong), "of int32", rt.buffer<float>(kLong), "of float32");
  check(rt.buffer<int>(1), "of int32", rt.buffer<unsigned>(1), "of uint32");
  check(rt.buffer<Point>(1), "Point", rt.buffer<double>(1), "of float64");
  check(rt.buffer<Point>(1), "Point", rt.buffer<Pair>(1), "Pair");
  // These names are too long for a message, and differ only in the part that it leaves out.
  check(rt.buffer<Tagged<1>::AnElementWithAVeryLongName>(1), " ... ",
        rt.buffer<Tagged<2>::AnElementWithAVeryLongName>(1), "VeryLongName");
  expect_in_step();
}

TEST_F(Failures, ATypeMismatchFailsRecordedTasksToo) {
  const Graph sender = rt.graph();
  comm->send(sender.task(), rt.buffer<double>(2), next);
  const Graph receiver = rt.graph();
  comm->receive(receiver.task(), receiver.scratch<float>(4), previous);
  for (const Task& run : {sender.compile().run(), receiver.compile().run()})
    EXPECT_ERROR(kTaskFailed, run.wait(), "float64", "float32");
  SKIP_ALONE();
  const Graph graph = rt.graph();
  rank == 0 ? comm->broadcast(graph.task(), one(1), 0)
            : comm->broadcast(graph.task(), rt.buffer<float>(1), 0);
  EXPECT_ERROR(kTaskFailed, graph.compile().run().wait(), "int32", "float32");
}

TEST_F(Failures, ABroadcastIntoAnotherTypeFailsOnEveryRank) {
  SKIP_ALONE();
  for (const int root : {0, last}) {
    for (const std::size_t count : {1, 2}) {
      // With more than two ranks, the bytes of those in between do not hide the difference.
      const Task task = rank == 0      ? comm->broadcast(rt.task(), one(1), root)
                        : rank == last ? comm->broadcast(rt.task(), rt.buffer<float>(count), root)
                                       : comm->broadcast(rt.task(), rt.buffer<std::byte>(4), root);
      EXPECT_ERROR(kTaskFailed, task.wait(), "of int32", "of float32", "rank 0", rank_name(last));
    }
  }
  expect_in_step();
}

TEST_F(Failures, RanksThatMakeDifferentCollectiveCallsAllThrow) {
  SKIP_ALONE();
  EXPECT_ERROR(kInvalidArgument, rank == last ? void(merge_traces({})) : void(local_devices()),
               "rank 0 calls local_devices", rank_name(last) + " calls merge_traces");
  expect_in_step();
}

TEST_F(Failures, AFailedProducerIsTheCauseAllRoundTheRing) {
  const Buffer<int> data = rt.buffer<int>(kLong);
  if (rank == 0) {
    spoil(data);
  } else {
    comm->receive(rt.task(), data, previous);
  }
  comm->send(rt.task(), data, next);
  if (rank == 0) comm->receive(rt.task(), data, previous);
  EXPECT_ERROR(kTaskFailed, rt.download(data),
               "message 0 from " + rank_name(previous) + " failed because of rank 0: task",
               "\"producer\"", "boom");
  expect_in_step();
}

TEST_F(Failures, ALongCauseKeepsBothOfItsEnds) {
  const Task failed =
      rt.task().call([] { throw std::runtime_error("first" + std::string(10'000, '.') + "last"); });
  comm->send(rt.task().after(failed), one(0), next);
  EXPECT_ERROR(kTaskFailed, comm->receive(rt.task(), one(0), previous).wait(), "first", "last");
  EXPECT_THROW(failed.wait(), Error);
}

TEST_F(Failures, ATaskThatIsCancelledBeforeItsStartFailsItsPeer) {
  EXPECT_TRUE(comm->send(rt.task("held").after(gate->at(1)), one(0), next).cancel());
  EXPECT_ERROR(kTaskFailed, comm->receive(rt.task(), one(0), previous).wait(), "held", "cancelled");
  EXPECT_TRUE(comm->receive(rt.task("held").after(gate->at(1)), one(0), previous).cancel());
  EXPECT_ERROR(kTaskFailed, comm->send(rt.task(), one(0), next).wait(), "held", "cancelled");
  expect_in_step();
}

TEST_F(Failures, ASendThatWaitsCanBeCancelled) {
  const Task send = comm->send(rt.task(), one(0), next);
  await_explanation("to receive message 0");
  EXPECT_FALSE(send.cancel());
  EXPECT_ERROR(kCancelled, send.wait(), "cancelled");
  barrier();
  EXPECT_ERROR(kTaskFailed, comm->receive(rt.task(), one(0), previous).wait(), "cancelled");
  expect_in_step();
}

TEST_F(Failures, AReceiveThatWaitsCanBeCancelled) {
  for (const std::size_t count : {kLong, kShort}) {
    if (previous == 0) {
      const Task receive = comm->receive(rt.task(), rt.buffer<int>(count), 0);
      await_explanation("waits for message");
      EXPECT_FALSE(receive.cancel());
      EXPECT_ERROR(kCancelled, receive.wait(), "cancelled");
    }
    barrier();
    // An idle rank has not yet heard of the cancellation, so it mostly sends its data, which is
    // then dropped.
    try {
      if (rank == 0) comm->send(rt.task(), rt.buffer(values(rank, count)), next).wait();
    } catch (const Error& error) {
      EXPECT_THAT(error.what(), testing::HasSubstr("its task was cancelled"));
    }
  }
  const Buffer<int> got = rt.buffer<int>(kLong);
  comm->send(rt.task(), rt.buffer(values(-rank, kLong)), next);
  comm->receive(rt.task(), got, previous);
  EXPECT_EQ(rt.download(got), values(-previous, kLong));
}

TEST_F(Failures, ASendEndsThoughTheRankThatCancelledItsReceiveHasNothingLeftToDo) {
  SKIP_ALONE();
  // In one chunk, the message is too long for MPI to send without the receiver.
  const Communicator unchunked(rt);
  const Buffer<int> data = rt.buffer<int>(1 << 18);
  if (rank == 1) {
    const Task receive = unchunked.receive(rt.task(), data, 0);
    await_explanation("waits for message");
    receive.cancel();
    EXPECT_ERROR(kCancelled, receive.wait(), "cancelled");
  }
  barrier();
  try {
    if (rank == 0) unchunked.send(rt.task(), data, 1).wait();
  } catch (const Error& error) {
    EXPECT_THAT(error.what(), testing::HasSubstr("its task was cancelled"));
  }
  barrier();
}

TEST_F(Failures, CollectivesThatDifferFailOnEveryRank) {
  SKIP_ALONE();
  const bool differs = rank == last;
  EXPECT_ERROR(kTaskFailed,
               comm->all_reduce(rt.task(), rt.buffer<int>(differs ? 3 : 2), Reduction::kSum).wait(),
               "rank 0: it asks for the sum of 2 x int32",
               rank_name(last) + " for the sum of 3 x int32");
  EXPECT_ERROR(kTaskFailed, comm->broadcast(rt.task(), one(0), differs ? 1 : 0).wait(),
               "4 bytes from rank 0", "4 bytes from rank 1");
  const Task task = differs ? comm->all_reduce(rt.task(), rt.buffer<float>(1), Reduction::kMax)
                            : comm->broadcast(rt.task(), one(0), 0);
  EXPECT_ERROR(kTaskFailed, task.wait(), "collective 2", "broadcast", "maximum of 1 x float32");
  expect_in_step();
}

TEST_F(Failures, ASkippedCollectiveFailsOnEveryRank) {
  const Buffer<int> data = one(1);
  if (rank == last) spoil(data);
  EXPECT_ERROR(kTaskFailed, comm->all_reduce(rt.task(), data, Reduction::kSum).wait(),
               rank == last ? "skipped" : "because of " + rank_name(last), "boom");
  expect_in_step();
}

TEST_F(Failures, ACancelledCollectiveGoesOnOnlyIfItsRankHasAgreed) {
  SKIP_ALONE();
  if (rank != 0) barrier();
  const Buffer<int> data = rt.buffer(values(-rank, kLong));
  const Task agreed = comm->all_reduce(rt.task(), data, Reduction::kMax);
  const Task behind = comm->broadcast(rt.task(), one(0), 0);
  if (rank == 0) {
    await_explanation("every rank to start collective 0");
    await_explanation("before collective 1");
    for (const Task& task : {agreed, behind}) {
      task.cancel();
      EXPECT_ERROR(kCancelled, task.wait(), "cancelled");
    }
    rt.task().fill(data, 0).wait();
    barrier();
  } else {
    EXPECT_EQ(rt.download(data), values(0, kLong));
    EXPECT_ERROR(kTaskFailed, behind.wait(), "rank 0: its task was cancelled");
  }
  expect_in_step();
}

TEST_F(Failures, ARunThatIsCancelledOrSkippedFailsItsPeers) {
  const Graph graph = rt.graph();
  comm->send(graph.task(), one(0), next);
  const Plan plan = graph.compile();
  rt.task().after(gate->at(1)).run(plan).cancel();
  EXPECT_ERROR(kTaskFailed, comm->receive(rt.task(), one(0), previous).wait(), "cancelled");

  const Task failed = rt.task().call([] { throw std::runtime_error("boom"); });
  const Task run = rt.task().after(failed).run(plan.repeat(3));
  for (int round = 0; round < 3; ++round)
    EXPECT_ERROR(kTaskFailed, comm->receive(rt.task(), one(0), previous).wait(), "boom");
  EXPECT_THROW(run.wait(), Error);
  expect_in_step();
}

TEST_F(Failures, ARepetitionThatFailsOnOneRankStopsOnAll) {
  const Buffer<int> rounds = one(0);
  const Graph graph = rt.graph();
  graph.task().call(
      [this](std::span<int> count) {
        if (++count[0] == 3 && rank == 0) throw std::runtime_error("boom");
      },
      read_write(rounds));
  comm->send(graph.task(), one(0), next);
  comm->receive(graph.task(), one(0), previous);
  comm->all_reduce(graph.task(), one(0), Reduction::kSum);
  EXPECT_ERROR(kTaskFailed, graph.compile().repeat(1'000'000).run().wait(), "boom");
  try {
    rt.wait_all();
  } catch (const Error& error) {
    EXPECT_THAT(error.what(), testing::HasSubstr("boom"));
  }
  const Buffer<int> count = one(1);
  comm->all_reduce(rt.task(), count, Reduction::kSum);
  EXPECT_EQ(rt.download(count)[0], size);
}

TEST_F(Shutdown, TasksOutliveTheirCommunicator) {
  const Buffer<int> got = one(-1);
  const Buffer<int> count = one(1);
  const Graph graph = rt.graph();
  comm->send(graph.task(), one(0), next);
  comm->send(rt.task().after(gate->at(1)), one(rank), next);
  comm->receive(rt.task(), got, previous);
  comm->all_reduce(rt.task().after(gate->at(1)), count, Reduction::kSum);
  comm.reset();
  EXPECT_ERROR(kTaskFailed, graph.compile().run().wait(), "after the end of its communicator");
  gate->signal(1);
  EXPECT_EQ(rt.download(got)[0], previous);
  EXPECT_EQ(rt.download(count)[0], size);
}

TEST_F(Shutdown, ARankThatLeavesFailsWhatWaitsForIt) {
  SKIP_ALONE();
  if (rank == 0) return;
  for (const Task& task : {comm->receive(rt.task(), one(0), 0), comm->send(rt.task(), one(0), 0),
                           comm->broadcast(rt.task(), one(0), 1),
                           comm->all_reduce(rt.task(), one(0), Reduction::kSum)}) {
    EXPECT_ERROR(kTaskFailed, task.wait(), "rank 0: it destroyed its communicator");
  }
}

TEST_F(Shutdown, AMessageThatWaitsKeepsNoGateFromBeingCancelled) {
  std::vector<Task> tasks;
  {
    Runtime brief({.devices = "cpu", .max_pending = 2});
    const Communicator local(brief);
    const auto heard = make_host_signal();
    for (int i = 0; i < 3; ++i)
      tasks.push_back(local.receive(brief.task(), brief.buffer<int>(1), previous));
    // This task waits for a signal too, but must not be cancelled, because a pending task raises
    // that signal.
    tasks.push_back(brief.task().after(heard->at(1)).call([] {}));
    brief.task().after(tasks[0]).always().signals(heard->at(1)).call([] {});
    local.send(brief.task().after(gate->at(1)), brief.buffer<int>(1), next);
  }
  EXPECT_ERROR(kTaskFailed, tasks[0].wait(), rank_name(previous), "runtime was destroyed");
  EXPECT_ERROR(kTaskFailed, tasks[2].wait(), "destroyed its communicator");
  EXPECT_NO_THROW(tasks[3].wait());
}

TEST_F(Shutdown, AMessageThatWaitsKeepsNoCycleOfGatesFromBeingCancelled) {
  Task receive;
  {
    Runtime brief({.devices = "cpu"});
    const Communicator local(brief);
    receive = local.receive(brief.task(), brief.buffer<int>(1), previous);
    local.send(brief.task().after(gate->at(1)).signals(gate->at(2)), brief.buffer<int>(1), next);
  }
  EXPECT_ERROR(kTaskFailed, receive.wait(), rank_name(previous), "runtime was destroyed");
}

TEST_F(Shutdown, ATaskThatItsRuntimeCancelsFailsItsPeer) {
  SKIP_ALONE();
  Runtime brief({.devices = "cpu"});
  const Communicator local(brief);
  const Buffer<int> data = brief.buffer<int>(1);
  if (rank == 0) local.send(brief.task().after(gate->at(1)), data, 1);
  if (rank != 1) return;
  EXPECT_ERROR(kTaskFailed, local.receive(brief.task(), data, 0).wait(), "runtime was destroyed");
}

}  // namespace
}  // namespace tideline::mpi::test
