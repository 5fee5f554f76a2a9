// What one task, or one run, must not leave behind for another.

#include <cfenv>
#include <cstdint>
#include <functional>
#include <future>
#include <limits>
#include <thread>
#include <vector>

#include <xmmintrin.h>

#include "tests/runtime/defaults/fixture.h"

namespace tideline::test {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr unsigned kFlushToZero = 0x8040;

void change_the_mode() {
  _mm_setcsr(_mm_getcsr() | kFlushToZero);
  std::fesetround(FE_UPWARD);
}

bool has_the_default_mode() {
  return (_mm_getcsr() & kFlushToZero) == 0 && std::fegetround() == FE_TONEAREST;
}

using FloatingPoint = OnDevices;

TEST_P(FloatingPoint, NoTaskChangesAnothersMode) {
  const Kernel halve =
      rt->compile("kernel void halve(global float* x) { x[get_global_id(0)] *= 0.5f; }")
          .kernel("halve");
  const Kernel meddle =
      rt->load(host_function("meddle", [](const Grid&) { change_the_mode(); })).kernel("meddle");
  for (const bool is_recorded : {false, true}) {
    const auto x = rt->buffer(std::vector<float>(64, 0x1p-100F));
    std::atomic<int> changed = 0;
    run(is_recorded, [&](auto& to) {
      for (int i = 0; i < 40; ++i) {
        auto task = to.task();
        task.on(*far).uses(read_write(x));
        if (i % 3 == 0) task.call(change_the_mode);
        if (i % 3 == 1) task.native([](NativeContext&) { change_the_mode(); });
        if (i % 3 == 2) task.launch(meddle, Grid{});
        to.task().on(*far).launch(halve, Grid{.groups = {8}, .group_size = {8}}, read_write(x));
        to.task().on(*far).uses(read(x)).call([&] { changed += has_the_default_mode() ? 0 : 1; });
      }
      return to.task().uses(read_write(x)).call([] {});
    });
    EXPECT_THAT(rt->download(x), Each(0x1p-140F));
    EXPECT_EQ(changed, 0);
  }
}

TEST_P(FloatingPoint, TasksStartInTheDefaultModeWhateverTheSubmitterHas) {
  std::atomic<int> changed = 0;
  const auto look = [&] { changed += has_the_default_mode() ? 0 : 1; };
  std::fesetround(FE_UPWARD);
  rt->task().on(*far).call(look).wait();
  std::fesetround(FE_TONEAREST);
  for (int i = 0; i < 20; ++i) rt->task().on(*far).call(look);
  rt->wait_all();
  EXPECT_EQ(changed, 0);
}

TEST_P(FloatingPoint, NorDoesTheDestructorOfACapture) {
  int changed = 0;
  for (int i = 0; i < 20; ++i) {
    const auto gate = make_host_signal();
    std::shared_ptr<void> meddler(nullptr, [](void*) { change_the_mode(); });
    const Task first = rt->task().on(*far).after(gate->at(1)).call([kept = std::move(meddler)] {});
    const Task next =
        rt->task().on(*far).after(first).call([&] { changed += has_the_default_mode() ? 0 : 1; });
    gate->signal(1);
    next.wait();
  }
  EXPECT_EQ(changed, 0);
}

TEST_P(FloatingPoint, PlanningDoesNotTrap) {
  const auto x = rt->buffer<int>(100);
  const Graph graph = rt->graph();
  for (const int value : {1, 2}) graph.task().fill(x, value);
  feenableexcept(FE_INVALID | FE_DIVBYZERO);
  const Plan plan = graph.compile();
  plan.layout();
  plan.run().wait();
  EXPECT_EQ(fedisableexcept(FE_ALL_EXCEPT), FE_INVALID | FE_DIVBYZERO);
  EXPECT_THAT(rt->download(x), Each(2));
}

INSTANTIATE_TEST_SUITE_P(, FloatingPoint, testing::Values("cpu", "sim:0"), name_of_devices);

using NativeFloatingPoint = OnDevices;

TEST_P(NativeFloatingPoint, AFunctionOnTheSubmittersThreadHasAModeOfItsOwn) {
  bool was_default = false;
  std::fesetround(FE_DOWNWARD);
  rt->task()
      .native([&](NativeContext&) {
        was_default = has_the_default_mode();
        change_the_mode();
      })
      .wait();
  EXPECT_EQ(std::fegetround(), FE_DOWNWARD);
  std::fesetround(FE_TONEAREST);
  EXPECT_TRUE(was_default);
  EXPECT_TRUE(has_the_default_mode());
}

INSTANTIATE_TEST_SUITE_P(, NativeFloatingPoint, testing::Values("ze:0", "cuda:0"), name_of_devices);

using Bodies = OnDevices;

TEST_P(Bodies, OneThatSawACancellationEndsAsCancelled) {
  for (const bool is_recorded : {false, true}) {
    const auto x = rt->buffer<int>(2);
    const auto y = rt->buffer<int>(2);
    const auto started = make_host_signal();
    const auto submit = [&](auto& to) {
      return to.task().on(*far).call(
          [&](std::span<int> out) {
            out[0] = 1;
            started->signal(1);
            while (!this_task::cancel_requested()) std::this_thread::yield();
          },
          write(x));
    };
    const Graph graph = rt->graph();
    submit(graph);
    graph.task().on(*far).call([] {});
    const Task task = is_recorded ? graph.compile().run() : submit(*rt);
    const Task reader = rt->task().copy(x, y);
    started->wait(1);
    task.cancel();
    EXPECT_ERROR(kCancelled, task.wait());
    EXPECT_ERROR(kCancelled, reader.wait());
    EXPECT_NO_THROW(rt->wait_all());
  }
}

TEST_P(Bodies, SoDoesOneWhoseCompletionSawIt) {
  std::promise<Completion> handed;
  const Task task = rt->task().on(*far).call([&] { handed.set_value(this_task::defer()); });
  Completion completion = handed.get_future().get();
  task.cancel();
  EXPECT_TRUE(completion.cancel_requested());
  completion.finish();
  EXPECT_ERROR(kCancelled, task.wait());
}

TEST_P(Bodies, EachRunHasItsOwnCopyOfAMutableOne) {
  const auto out = rt->buffer<int>(3);
  const Graph graph = rt->graph();
  const auto value = graph.param(0);
  const auto accumulate = [workspace = std::vector<int>(1)](std::span<int> to, int more) mutable {
    workspace[0] += more;
    std::this_thread::yield();
    to[0] = workspace[0];
  };
  graph.task().on(*far).call(accumulate, write(out.slice(0, 1)), value);
  graph.task().on(*far).call(std::function<void(std::span<int>, int)>(accumulate),
                             write(out.slice(1, 1)), value);
  graph.task().on(*far).native(
      [inner = accumulate](NativeContext&, auto to, int more) mutable { inner(to, more); },
      write(out.slice(2, 1)), value);
  const Plan plan = graph.compile({.max_in_flight = 2});
  std::vector<Buffer<int>> results;
  for (int i = 0; i < 200; ++i)
    plan.run(bind(value, i), bind(out, results.emplace_back(rt->buffer<int>(3))));
  for (int i = 0; i < 200; ++i) ASSERT_THAT(rt->download(results[i]), Each(i));
}

TEST_P(Bodies, ThatCopyLastsUntilADeferredEnd) {
  std::promise<std::pair<Completion, std::weak_ptr<int>>> handed;
  const Graph graph = rt->graph();
  const Node defers = graph.task().on(*far).call([&, own = std::shared_ptr<int>()]() mutable {
    own = std::make_shared<int>();
    handed.set_value({this_task::defer(), own});
  });

  graph.task().on(*far).after(defers).call([] {});
  const Task task = graph.compile().run();
  auto [completion, own] = handed.get_future().get();
  EXPECT_FALSE(task.wait(std::chrono::milliseconds(20)));
  EXPECT_FALSE(own.expired());
  completion.finish();
  rt->wait_all();
  EXPECT_TRUE(own.expired());
}

TEST_P(Bodies, CallsOfOneThatCannotBeCopiedTakeTurns) {
  std::atomic<int> inside = 0;
  std::atomic<int> overlaps = 0;
  const Graph graph = rt->graph();
  graph.task().on(*far).call([&, calls = std::make_unique<int>()]() mutable {
    overlaps += inside++;
    std::this_thread::sleep_for(std::chrono::microseconds(100));
    --inside;
  });
  const Plan plan = graph.compile({.max_in_flight = 4});
  for (int i = 0; i < 40; ++i) plan.run();
  rt->wait_all();
  EXPECT_EQ(overlaps, 0);
}

INSTANTIATE_TEST_SUITE_P(, Bodies, testing::Values("cpu", "sim:0"), name_of_devices);

TEST(Bindings, ThatWouldChangeTheValueAreRefused) {
  Runtime rt({.devices = "cpu"});
  const Graph graph = rt.graph();
  const auto count = graph.param(1, 4);
  const auto size = graph.param(std::size_t{0});
  const auto scale = graph.param(1.0F);
  enum Wide : std::int64_t { kWide = std::int64_t{1} << 40 };
  EXPECT_ERROR(kInvalidArgument, bind(count, (std::size_t{1} << 32) + 1), "4294967297");
  EXPECT_ERROR(kInvalidArgument, bind(count, 2.9), "2.89");
  EXPECT_ERROR(kInvalidArgument, bind(count, kWide), "1099511627776");
  EXPECT_ERROR(kInvalidArgument, bind(count, std::numeric_limits<double>::quiet_NaN()), "nan");
  EXPECT_ERROR(kInvalidArgument, bind(size, -1), "-1");
  EXPECT_ERROR(kInvalidArgument, bind(scale, 16'777'217), "16777217");
  EXPECT_ERROR(kInvalidArgument, bind(scale, 1e300));
  EXPECT_ERROR(kInvalidArgument, bind(scale, 1e-300));

  std::tuple<int, std::size_t, float> got;
  graph.task().call([&](int a, std::size_t b, float c) { got = {a, b, c}; }, count, size, scale);
  graph.compile().run(bind(count, 3.0), bind(size, 5), bind(scale, 0.1)).wait();
  EXPECT_EQ(got, std::tuple(3, 5, 0.1F));
}

TEST(Bindings, ANegativeOneDoesNotMoveAWindow) {
  Runtime rt({.devices = "cpu"});
  const Graph graph = rt.graph();
  const auto offset = graph.param(std::int8_t{0});
  graph.task().fill(rt.buffer<int>(300).window(offset, 1), 1);
  EXPECT_ERROR(kInvalidArgument, graph.compile().run(bind(offset, -1)), "negative");
}

TEST(Callbacks, OneThatThrowsStrandsNoOtherWaiter) {
  CapturedLog log;
  Runtime rt({.devices = "cpu"});
  const auto signal = make_host_signal();
  signal->when_reached(1, [](const std::exception_ptr&) { throw_boom(); });
  const Task task = rt.task().after(signal->at(1)).call([] {});
  EXPECT_NO_THROW(signal->signal(1));
  EXPECT_TRUE(task.wait(std::chrono::seconds(20)));
  EXPECT_THAT(log.messages(), ElementsAre(HasSubstr("boom")));
}

TEST(FailedWaits, AChainOfThemNamesOnlyTheFirstCause) {
  Runtime rt({.devices = "cpu"});
  Task last = rt.task("first").call(throw_boom);
  for (int i = 0; i < 300; ++i) {
    last = rt.task("link").call([earlier = last] { earlier.wait(); });
    EXPECT_THROW(last.wait(), Error);
  }
  try {
    last.wait();
  } catch (const Error& error) {
    EXPECT_THAT(error.what(), testing::MatchesRegex("task \"link\"[^\"]*task \"first\"[^\"]*boom"));
    EXPECT_THROW(std::rethrow_exception(error.cause()), std::domain_error);
  }
}

}  // namespace
}  // namespace tideline::test
