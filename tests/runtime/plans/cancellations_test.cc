// Random runs and tasks that are all held, and then cancelled in any order, against a serial model.

#include <algorithm>
#include <array>
#include <atomic>
#include <deque>
#include <random>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#include <tideline/tideline.h>

#include "tests/support/environment.h"
#include "tests/support/errors.h"

namespace tideline {
namespace {

class HeldPrograms : public testing::TestWithParam<unsigned> {
 protected:
  static constexpr std::size_t kBuffers = 3;
  static constexpr std::size_t kElements = 8;
  static constexpr std::size_t kMostShift = 3;
  static constexpr std::size_t kMostTasks = 4;

  struct View {
    std::size_t buffer, offset, count;
    AccessMode mode;
    bool is_window;
  };
  /// A call; or a fill of its one view, which goes through a device's queue.
  struct Recipe {
    bool is_fill, always;
    std::size_t device;
    std::vector<View> views = {};
  };
  struct Recording {
    std::vector<Recipe> tasks = {};
    Param<std::size_t> shift = {};
    Param<std::size_t> step = {};
    Plan plan = {};
  };
  /// A run, or an eager task.
  struct Step {
    std::vector<Recipe> tasks;
    std::size_t shift = 0;
    const Step* after = nullptr;
    std::size_t thrower = kMostTasks;
    bool is_cancelled = false;
    Task handle;
    bool was_done_early = false;
    std::array<std::atomic<int>, kMostTasks> calls = {};
    unsigned fate = 0;
  };
  /// The bits of a fate.
  static constexpr unsigned kFailed = 1;
  static constexpr unsigned kCancelled = 2;

  std::size_t below(std::size_t bound) { return random_() % bound; }

  Recipe any_recipe(bool has_windows) {
    Recipe recipe{below(4) == 0, below(7) == 0, below(3)};
    for (std::size_t buffer = below(kBuffers), left = recipe.is_fill ? 1 : below(3); left-- != 0;) {
      const std::size_t count = 1 + below(4);
      recipe.views.push_back({++buffer % kBuffers, below(kElements - kMostShift - count + 1), count,
                              recipe.is_fill ? AccessMode::kWrite : AccessMode(below(3)),
                              has_windows && below(2) == 0});
    }
    return recipe;
  }

  template <class Builder, class Shift, class Index>
  auto add(Builder task, const Recipe& recipe, std::size_t position, const Shift& shift,
           const Index& step) {
    task.on(*rt_->devices()[recipe.device]).uses(read(held_));
    if (recipe.always) task.always();
    for (const auto& [buffer, offset, count, mode, is_window] : recipe.views) {
      const Buffer<int> view =
          is_window ? buffers_[buffer].slice(offset, count + kMostShift).window(shift, count)
                    : buffers_[buffer].slice(offset, count);
      if (recipe.is_fill) return task.fill(view, 1);
      task.uses(Access{detail::Internals::view(view), mode});
    }
    return task.call(
        [this, position](std::size_t index) {
          ++steps_[index].calls[position];
          if (steps_[index].thrower == position) throw std::runtime_error("on purpose");
        },
        step);
  }

  Recording record(bool has_windows) {
    const Graph graph = rt_->graph();
    Recording recording{{}, graph.param(std::size_t{0}, kMostShift), graph.param(std::size_t{0})};
    for (std::size_t position = 0, count = 1 + below(kMostTasks); position < count; ++position) {
      add(graph.task(), recording.tasks.emplace_back(any_recipe(has_windows)), position,
          recording.shift, recording.step);
    }
    recording.plan = graph.compile({.max_in_flight = 1 + below(3), .check = true});
    return recording;
  }

  void submit(std::size_t index, const Recording* recording) {
    Step& step = steps_[index];
    TaskBuilder task = rt_->task(std::to_string(index));
    if (index != 0 && below(6) == 0) task.after((step.after = &steps_[below(index)])->handle);
    if (below(8) == 0) task.after(gate_->at(2));
    step.tasks = recording != nullptr ? recording->tasks : std::vector{any_recipe(false)};
    if (const std::size_t position = below(30); position < step.tasks.size())
      step.thrower = step.tasks[position].is_fill ? kMostTasks : position;
    if (recording == nullptr) {
      step.handle = add(task, step.tasks[0], 0, std::size_t{0}, index);
      return;
    }
    const auto has_window = [](const Recipe& recipe) {
      return std::ranges::any_of(recipe.views, &View::is_window);
    };
    std::vector<Substitution> bindings;
    if (std::ranges::any_of(step.tasks, has_window))
      bindings.push_back(bind(recording->shift, step.shift = below(kMostShift + 1)));
    if (!std::ranges::all_of(step.tasks, &Recipe::is_fill))
      bindings.push_back(bind(recording->step, index));
    step.handle = task.run(recording->plan, bindings);
  }

  /// Returns whether a cancellation has reached each of its tasks.
  bool check_tasks(Step& step) {
    bool all_cancelled = true;
    for (std::size_t position = 0; position < step.tasks.size(); ++position) {
      const Recipe& recipe = step.tasks[position];
      const auto for_each_element = [&](AccessMode except, auto visit) {
        for (const auto& [buffer, offset, count, mode, is_window] : recipe.views) {
          for (std::size_t i = 0; mode != except && i < count; ++i)
            visit(fates_[buffer][offset + (is_window ? step.shift : 0) + i], mode);
        }
      };
      unsigned fate = step.after != nullptr ? step.after->fate : 0;
      for_each_element(AccessMode::kWrite, [&](unsigned element, AccessMode) { fate |= element; });
      fate = (recipe.always ? 0 : fate) | (step.is_cancelled ? kCancelled : 0);
      EXPECT_EQ(step.calls[position], fate == 0 && !recipe.is_fill ? 1 : 0) << "task " << position;
      if (fate == 0 && step.thrower == position) fate = kFailed;
      // Only a `write` makes failed elements readable. Their readers wait for this task first.
      for_each_element(AccessMode::kRead, [&](unsigned& element, AccessMode mode) {
        const bool stays_failed = fate == 0 && element != 0 && mode == AccessMode::kReadWrite;
        element = stays_failed ? kFailed : fate;
      });
      all_cancelled &= (fate & kCancelled) != 0;
      step.fate |= fate;
    }
    // A run that goes on in part tells its followers only at its end.
    if (step.fate != 0 && !all_cancelled) step.fate = kFailed;
    return all_cancelled;
  }

  template <class Action>
  static bool throws(Action action) {
    try {
      action();
      return false;
    } catch (const Error&) {
      return true;
    }
  }

  void check_program(unsigned seed);

  std::mt19937 random_;
  std::deque<Step> steps_;
  std::array<std::array<unsigned, kElements>, kBuffers> fates_ = {};
  std::unique_ptr<Runtime> rt_;
  std::vector<Buffer<int>> buffers_;
  Buffer<int> held_;
  std::shared_ptr<TimelineSignal> gate_;
};

void HeldPrograms::check_program(unsigned seed) {
  SCOPED_TRACE("seed " + std::to_string(seed));
  random_.seed(seed);
  steps_ = std::deque<Step>(5 + below(25));
  fates_ = {};
  buffers_.clear();
  while (buffers_.size() < kBuffers) buffers_.push_back(rt_->buffer<int>(kElements));
  gate_ = make_host_signal();
  held_ = rt_->buffer<int>(1);
  rt_->task().after(gate_->at(1)).call([](auto) {}, write(held_));

  const bool has_windows = below(2) == 0;
  const Recording recordings[] = {record(has_windows), record(has_windows)};
  std::vector<Task> doomed;
  for (std::size_t index = 0; index < steps_.size(); ++index) {
    submit(index, below(3) != 0 ? &recordings[below(2)] : nullptr);
    steps_[index].is_cancelled = below(7) == 0;
    if (steps_[index].is_cancelled) doomed.push_back(steps_[index].handle);
    if (!doomed.empty() && below(8) == 0) doomed[below(doomed.size())].cancel();
  }
  std::ranges::shuffle(doomed, random_);
  const auto cancel_every_other = [&](std::size_t first) {
    for (std::size_t i = first; i < doomed.size(); i += 2) doomed[i].cancel();
  };
  std::thread other(cancel_every_other, 1);
  cancel_every_other(0);
  other.join();
  for (Step& step : steps_) step.was_done_early = step.handle.done();
  if (below(2) == 0) {
    EXPECT_THAT(rt_->explain(), testing::Not(testing::HasSubstr("cycle")));
  }
  gate_->signal(1);
  gate_->signal(2);
  throws([&] { rt_->wait_all(); });

  for (std::size_t index = 0; index < steps_.size(); ++index) {
    SCOPED_TRACE("step " + std::to_string(index));
    Step& step = steps_[index];
    EXPECT_TRUE(step.handle.done());
    if (check_tasks(step)) {
      EXPECT_TRUE(step.was_done_early);
    }
    const bool is_run = step.handle.device() == nullptr;
    if (is_run && step.fate == 0 && step.after != nullptr && step.after->fate != 0)
      step.fate = kFailed;
    EXPECT_EQ(throws([&] { step.handle.wait(); }), step.fate != 0);
  }
  for (std::size_t i = 0; i < kBuffers * kElements; ++i) {
    const Buffer<int> element = buffers_[i / kElements].slice(i % kElements, 1);
    EXPECT_EQ(throws([&] { rt_->download(element); }), fates_[i / kElements][i % kElements] != 0)
        << "element " << i;
  }
}

TEST_P(HeldPrograms, SkipExactlyWhatNeedsACancelledTaskAndSaySoAtOnce) {
  rt_ = std::make_unique<Runtime>(RuntimeOptions{.devices = "cpu,sim:0-1", .threads = GetParam()});
  const unsigned first = test::from_environment("TIDELINE_TEST_SEED", 1U);
  // These are far smaller than the other random programs.
  const unsigned count = 20 * test::from_environment("TIDELINE_TEST_PROGRAMS", 10U);
  for (unsigned seed = first; seed < first + count && !HasFailure(); ++seed) check_program(seed);
}

INSTANTIATE_TEST_SUITE_P(Threads, HeldPrograms, testing::Values(1U, 3U));

}  // namespace
}  // namespace tideline
