// An application that uses oneTBB too.

#include <atomic>
#include <latch>
#include <new>
#include <thread>

#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/task.h>
#include <oneapi/tbb/task_group.h>
#include <sys/wait.h>

#include "tests/runtime/guest/support.h"
#include "tests/runtime/guest/tbb_loop.h"

namespace tideline::test {
namespace {

using Control = tbb::global_control;

void use(Runtime& rt) { expect_mixed_work_to_run(rt, compile_increment(rt)); }

enum class InArena { kCurrent, kNew };

/// Calls `body` on `threads` threads at once.
void on_tbb_threads(int threads, InArena arena, const std::function<void()>& body) {
  std::atomic<int> arrived = 0;
  const auto meet = [&] {
    for (++arrived; arrived < threads;) std::this_thread::yield();
    body();
  };
  tbb_loop(threads, meet, arena == InArena::kNew ? threads : 0);
}

TEST(Tbb, TheApplicationsSettingsStayItsOwn) {
  in_new_process([] {
    const std::size_t threads = Control::active_value(Control::max_allowed_parallelism);
    const std::size_t stack = Control::active_value(Control::thread_stack_size);
    const auto expect_untouched = [&] {
      EXPECT_EQ(Control::active_value(Control::max_allowed_parallelism), threads);
      EXPECT_EQ(Control::active_value(Control::thread_stack_size), stack);
      for (const std::size_t wanted : {1, 16, 200}) {
        const Control control(Control::max_allowed_parallelism, wanted);
        EXPECT_EQ(Control::active_value(Control::max_allowed_parallelism), wanted);
      }
    };
    {
      Runtime rt({.devices = "cpu,sim:0"});
      use(rt);
      expect_untouched();
    }
    expect_untouched();
  });
}

TEST(Tbb, TasksRunWhileAllOfItsWorkersWaitForThem) {
  in_new_process([] {
    constexpr int kThreads = 8;
    const Control control(Control::max_allowed_parallelism, kThreads);
    for (const std::size_t threads : {1, 2}) {
      Runtime rt({.devices = "cpu,sim:0", .threads = threads});
      const Kernel increment = compile_increment(rt);
      on_tbb_threads(kThreads, InArena::kNew, [&] { rt.task().call([] {}).wait(); });
      on_tbb_threads(kThreads, InArena::kNew, [&] {
        const auto x = rt.buffer<int>(kManyItems);
        for (DeviceContext* device : rt.devices())
          rt.task().on(*device).launch(increment, kManyGroups, read_write(x));
        EXPECT_THAT(rt.download(x), testing::Each(2));
      });
    }
  });
}

TEST(Tbb, AnAlgorithmInATaskGetsThePoolsThreadsAndMayWaitOnThem) {
  if (DeviceContext("cpu").properties().compute_units < 2) GTEST_SKIP() << "there is one CPU";
  in_new_process([] {
    Runtime rt({.devices = "cpu", .threads = 2});
    std::atomic<int> children = 0;
    rt.task().call([&] {
      const std::thread::id caller = std::this_thread::get_id();
      on_tbb_threads(2, InArena::kCurrent, [&] {
        if (std::this_thread::get_id() != caller) rt.task().call([&] { ++children; }).wait();
      });
    });
    rt.wait_all();
    EXPECT_EQ(children, 1);
  });
}

TEST(Tbb, TasksRunInTheChildOfAProcessThatUsedIt) {
#ifdef __SANITIZE_THREAD__
  GTEST_SKIP() << "ThreadSanitizer does not follow a fork of several threads";
#endif
  in_new_process([] {
    constexpr int kThreads = 8;
    const Control control(Control::max_allowed_parallelism, kThreads);
    // The workers are held in a task, so the fork finds none of them with a lock.
    std::latch held(kThreads);
    std::latch forked(1);
    const std::jthread user([&] {
      on_tbb_threads(kThreads, InArena::kNew, [&] {
        held.count_down();
        forked.wait();
      });
    });
    held.wait();
    const pid_t child = fork();
    if (child == 0) {
      alarm(50);
      {
        Runtime rt({.devices = "cpu,sim:0", .threads = 2});
        use(rt);
      }
      std::_Exit(testing::Test::HasFailure() ? 1 : 0);
    }
    forked.count_down();
    int status = -1;
    waitpid(child, &status, 0);
    EXPECT_EQ(status, 0);
  });
}

void cancel_context() {
  ASSERT_NE(tbb::task::current_context(), nullptr);
  tbb::task::current_context()->cancel_group_execution();
}

void expect_no_cancellation() {
  std::atomic<int> steps = 0;
  tbb_loop(100, [&] { ++steps; });
  EXPECT_EQ(steps, 100);
}

TEST(Tbb, CancellingTheCurrentContextStopsNoLaterWork) {
  in_new_process([] {
    for (const char* device : {"cpu", "sim:0"}) {
      Runtime rt({.devices = device, .threads = 2});
      const Kernel increment = compile_increment(rt);
      const Program program =
          rt.load({host_function("cancel", [](const Grid&) { cancel_context(); }),
                   host_function("check", [](const Grid&) { expect_no_cancellation(); })});
      const auto x = rt.buffer<int>(kManyItems);
      for (int round = 0; round < 20; ++round) {
        rt.task().uses(read_write(x)).call(cancel_context);
        rt.task().launch(increment, kManyGroups, read_write(x));
        rt.task().uses(read_write(x)).launch(program.kernel("cancel"), {});
        rt.task().uses(read_write(x)).launch(program.kernel("check"), {});
        rt.wait_all();
      }
      EXPECT_THAT(rt.download(x), testing::Each(20));
    }
  });
}

TEST(Tbb, ACallThatCancelsItsContextAffectsNoOtherCall) {
  Runtime rt({.devices = "cpu", .threads = 1});
  const auto x = rt.buffer<int>(1);
  const auto gate = make_host_signal();
  const Graph graph = rt.graph();
  const auto submit = [&](auto& target) {
    target.task().uses(read_write(x)).call(cancel_context);
    target.task().uses(read_write(x)).call(expect_no_cancellation);
  };
  // Behind the gate they all become ready in a chain, which one worker follows.
  rt.task().after(gate->at(1)).fill(x, 0);
  submit(rt);
  submit(graph);
  graph.compile().run();
  gate->signal(1);
  rt.wait_all();
}

TEST(Tbb, FinalizeWorksOnceTheRuntimeIsGone) {
  in_new_process([] {
    for (int round = 0; round < 20; ++round) {
      tbb::task_scheduler_handle handle(tbb::attach{});
      Buffer<int> survivor;
      {
        Runtime rt({.devices = "cpu,sim:0", .threads = 2});
        use(rt);
        for (DeviceContext* device : rt.devices()) {
          on_each_kind_of_worker(rt, *device, expect_no_cancellation);
          survivor = rt.buffer<int>(8);
          rt.task().on(*device).fill(survivor, 1);
        }
      }
      ASSERT_TRUE(tbb::finalize(handle, std::nothrow)) << "in round " << round;
    }
  });
}

}  // namespace
}  // namespace tideline::test
