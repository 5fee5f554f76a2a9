#include "tests/runtime/random/check.h"

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <future>
#include <map>
#include <memory>
#include <stdexcept>
#include <thread>
#include <vector>

#include "tests/runtime/random/serial.h"
#include "tests/support/environment.h"

namespace tideline::test {
namespace {

using Kind = Step::Kind;

struct Shape {
  Word rows, columns, reads, write_step;
};

template <class Builder>
using Handle = std::conditional_t<std::is_same_v<Builder, TaskBuilder>, Task, Node>;

bool runs_calls(const DeviceContext* device) { return device->spec().backend <= Backend::kSim; }

/// One program on a runtime.
class Run {
 public:
  Run(Runtime& runtime, const Kernel& kernel, const RandomOptions& options, RandomProgram program,
      std::vector<Buffer<Word>> buffers)
      : runtime_(runtime),
        kernel_(kernel),
        options_(options),
        program_(std::move(program)),
        buffers_(std::move(buffers)),
        tasks_(program_.steps.size()),
        outcomes_(program_.steps.size()),
        stops_(program_.steps.size()),
        is_seen_(program_.steps.size()) {
    if (options.wrapped) {
      memory_.resize(program_.buffer_sizes[kWrappedBuffer]);
      buffers_[kWrappedBuffer] = runtime.wrap(memory_);
    }
    for (const RandomGraph& graph : program_.graphs) plans_.push_back(record(graph));
  }

  std::string check() {
    for (std::size_t index = 0; index < program_.steps.size(); ++index) perform(index);
    if (!options_.dynamic) buffers_.clear();  // Otherwise parents may still need them.
    plans_.clear();
    for (std::size_t index = 0; index < tasks_.size(); ++index) {
      if (index == tasks_.size() / 2) wait_all();
      if (tasks_[index]) outcomes_[index].succeeded = succeeds([&] { tasks_[index].wait(); });
    }
    if (has_returned_early_) return "wait_all() returned before a task had ended";

    const std::vector<Outcome> expected = run_serially(program_, stops_);
    for (std::size_t index = 0; index < expected.size(); ++index) {
      const std::string step = "step " + std::to_string(index);
      Outcome& outcome = outcomes_[index];
      for (const std::size_t i : expected[index].failed)
        outcome.values[i] = expected[index].values[i];
      const bool has_read = program_.steps[index].kind == Kind::kDownload && outcome.succeeded;
      if (has_read && options_.reads != nullptr) ++*options_.reads;
      if (options_.has_faults && !has_read) continue;
      if (program_.steps[index].kind != Kind::kUpload && !program_.steps[index].is_in_run &&
          !program_.steps[index].is_child && outcome.succeeded != expected[index].succeeded) {
        return step + (outcome.succeeded ? " should have failed" : " failed: " + last_error_);
      }
      if (outcome.ran != expected[index].ran) return step + (outcome.ran ? " ran" : " did not run");
      if (outcome.values != expected[index].values) return step + " read wrong values";
    }
    return {};
  }

 private:
  /// A graph's plan, with what its runs may bind.
  struct Recording {
    Param<Word> salt = {};
    Param<std::size_t> shift = {};
    Param<std::size_t> first = {};  // The index of the run's first step.
    Plan plan = {};
  };

  template <class Action>
  bool succeeds(Action action) {
    try {
      action();
      return true;
    } catch (const Error& error) {
      last_error_ = error.what();
      return false;
    }
  }

  void wait_all() {
    gate_->signal(gates_);
    const bool may_fail = options_.hostile || options_.has_faults;
    may_fail ? void(succeeds([&] { runtime_.wait_all(); })) : runtime_.wait_all();
    for (const Task& task : tasks_) has_returned_early_ |= task && !task.done();
  }

  /// Calls `action` with the slice or the tile.
  template <class Action>
  auto with(const RandomView& view, Action action) const {
    const Buffer<Word>& buffer = buffers_[view.buffer];
    if (view.is_window) {
      return action(
          buffer.slice(view.offset, view.size() + kMostShift).window(open_.shift, view.size()));
    }
    if (view.stride == 0) return action(buffer.slice(view.offset, view.size()));
    return action(buffer.tile(view.offset, view.rows, view.columns, view.stride));
  }

  Access access(const RandomView& view, bool hides_writes) const {
    const bool hides = hides_writes && view.mode == AccessMode::kReadWrite;
    if (view.is_snapshot)
      return with(view, [](const auto& typed) -> Access { return read(typed, snapshot); });
    return {with(view, [](const auto& typed) { return detail::Internals::view(typed); }),
            hides ? AccessMode::kRead : view.mode};
  }

  void perform(std::size_t index) {
    const Step& step = program_.steps[index];
    if (step.is_in_run || step.is_child) return;
    if (step.is_task()) {
      submit_and_stop(index);
    } else if (step.kind == Kind::kUpload) {
      with(step.views[0], [&](const auto& view) { runtime_.upload(view, upload_values(step)); });
    } else if (step.kind == Kind::kDownload) {
      gate_->signal(gates_);
      outcomes_[index].succeeded = succeeds([&] {
        outcomes_[index].values =
            with(step.views[0], [&](const auto& view) { return runtime_.download(view); });
      });
    } else if (step.kind == Kind::kPeek || step.kind == Kind::kPoke) {
      touch_in_place(step, index);
    } else if (step.kind == Kind::kOpenGate) {
      gate_->signal(std::min(gates_, gate_->value() + 1));
    } else {
      wait_all();
    }
  }

  void submit_and_stop(std::size_t index) {
    const Step& step = program_.steps[index];
    Task task = submit(step, index);
    if (step.is_withdrawn && task.withdraw()) stops_[index] = Stop::kWithdrawn;
    if (step.is_cancelled && task.cancel()) {
      stops_[index] = Stop::kCancelled;
      for (const std::size_t earlier : step.after) {
        if (program_.steps[earlier].is_in_run) stops_[earlier] = Stop::kCancelled;
      }
    }
    if (step.keeps_handle) tasks_[index] = std::move(task);
  }

  /// Whether `view` may share an element with `other`, which may be a window.
  static bool is_near(const RandomView& view, const RandomView& other) {
    const std::size_t slack = other.is_window ? kMostShift : 0;
    return view.buffer == other.buffer && view.size() != 0 && other.size() != 0 &&
           view.offset <= other.position(other.size() - 1) + slack &&
           other.offset <= view.position(view.size() - 1) + slack;
  }

  /// Sees a task end, in one of the ways that the program has for that.
  void see_end(std::size_t index) {
    while (program_.steps[index].is_in_run) ++index;
    if (!tasks_[index] || is_seen_[index]) return;
    is_seen_[index] = true;
    if (ends_.contains(index)) {
      succeeds([&] { ends_[index]->wait(1); });
    } else if (index % 3 == 1) {
      while (!tasks_[index].done()) std::this_thread::yield();
    } else {
      succeeds([&] { tasks_[index].wait(); });
    }
  }

  void touch_in_place(const Step& step, std::size_t index) {
    const RandomView& view = step.views[0];
    gate_->signal(gates_);
    for (std::size_t earlier = index; earlier-- != 0;) {
      const auto matters = [&](const RandomView& other) {
        return is_near(view, other) &&
               (step.kind == Kind::kPoke || other.mode != AccessMode::kRead);
      };
      if (std::ranges::any_of(program_.steps[earlier].views, matters)) see_end(earlier);
    }
    const std::vector<Word> values = upload_values(step);
    for (std::size_t i = 0; i < view.size(); ++i) {
      Word& word = memory_[view.position(i)];
      step.kind == Kind::kPoke ? void(word = values[i]) : outcomes_[index].values.push_back(word);
    }
  }

  Task submit(const Step& step, std::size_t index) {
    TaskBuilder task = runtime_.task(std::to_string(index));
    for (const std::size_t earlier : step.after) task.after(tasks_[earlier]);
    if (step.is_gated) task.after(gate_->at(++gates_));
    if (options_.wrapped && index % 3 == 0)
      task.signals((ends_[index] = make_host_signal())->at(1));
    if (step.condition) {
      const bool runs_if_set = step.condition->runs_if_set;
      with(step.condition->flag,
           [&](const auto& flag) { runs_if_set ? task.when(flag) : task.unless(flag); });
    }
    for (const RandomView& view : step.delegated) task.delegates(access(view, false));
    if (step.kind == Kind::kRun) return run(task, step, index);
    return add(task, step, index, [](std::size_t own) { return own; });
  }

  Task run(const TaskBuilder& task, const Step& step, std::size_t index) const {
    const auto& [salt, shift, first, plan] = plans_[step.run.graph];
    const std::vector<Step>& steps = program_.graphs[step.run.graph].steps;
    // Binding what the graph does not use is an error.
    const auto has_view = [&](auto predicate) {
      return std::ranges::any_of(
          steps, [&](const Step& each) { return std::ranges::any_of(each.views, predicate); });
    };
    std::vector<Substitution> bindings;
    if (step.salt != 0 && std::ranges::any_of(steps, &Step::takes_salt))
      bindings.push_back(bind(salt, step.salt));
    if (step.run.shift != 0 && has_view(&RandomView::is_window))
      bindings.push_back(bind(shift, step.run.shift));
    if (std::ranges::count(steps, Kind::kCall, &Step::kind) != 0)
      bindings.push_back(bind(first, index - steps.size() * step.run.rounds));
    if (step.run.takes_spare && has_view([](const RandomView& view) { return view.buffer == 0; }))
      bindings.push_back(bind(buffers_[0], buffers_[kSpareBuffer]));
    return task.run(step.run.rounds == 1 ? plan : plan.repeat(step.run.rounds), bindings);
  }

  Recording record(const RandomGraph& recipe) {
    Graph graph = runtime_.graph();
    open_ = {graph.param(Word{0}), graph.param(std::size_t{0}, kMostShift),
             graph.param(std::size_t{0})};
    buffers_.resize(kFirstScratch);
    while (buffers_.size() < program_.buffer_sizes.size())
      buffers_.push_back(graph.scratch<Word>(program_.buffer_sizes[buffers_.size()]));
    std::vector<Node> nodes;
    for (const Step& step : recipe.steps) {
      NodeBuilder task = graph.task(std::to_string(nodes.size()));
      for (const std::size_t earlier : step.after) task.after(nodes[earlier]);
      const auto find = [this, own = nodes.size(), round = recipe.steps.size()](std::size_t first) {
        while (outcomes_[first + own].ran) first += round;
        return first + own;
      };
      nodes.push_back(add(task, step, open_.first, find));
    }
    if (recipe.is_nested) {
      const Graph inner = std::exchange(graph, runtime_.graph());
      graph.task().run(inner);
    }
    PlanOptions options = options_.plan;
    options.max_in_flight = recipe.max_in_flight;
    options.policy = static_cast<Policy>(recipe.policy);
    options.check = true;
    open_.plan = graph.compile(options);
    return std::exchange(open_, {});
  }

  /// A call gets the index of its step from `find(key)`.
  template <class Builder, class Key, class Find>
  Handle<Builder> add(Builder& task, const Step& step, const Key& key, Find find) {
    std::vector<DeviceContext*> devices;
    for (DeviceContext* device : runtime_.devices()) {
      if (step.kind != Kind::kCall || runs_calls(device)) devices.push_back(device);
    }
    if (const std::size_t choice = step.device % (devices.size() + 1); choice < devices.size()) {
      task.on(*devices[choice]);
    }
    task.priority(step.priority);

    if (step.kind == Kind::kLaunch) {
      return task.launch(kernel_, {.group_size = {1}}, kernel_arguments(step));
    }
    if (step.kind == Kind::kCall) {
      Args args;
      for (const RandomView& view : step.views) args.add(access(view, options_.hide_writes));
      return task.call(
          [this, find](const BoundArgs& bound) {
            call(find(bound.value<std::size_t>(bound.size() - 1)), bound);
          },
          args.add(key));
    }
    return with(step.views[0], [&](const auto& first) {
      if (step.kind == Kind::kFill) return task.fill(first, step.salt);
      return with(step.views[1], [&](const auto& second) { return task.copy(first, second); });
    });
  }

  Args kernel_arguments(const Step& step) const {
    Args args;
    step.takes_salt ? args.add(open_.salt) : args.add(step.salt);
    args.add(step.delay);
    for (const RandomView& view : step.views) {
      args.add(access(view, /*hides_writes=*/false));  // A launch would be refused.
      if (view.stride == 0) args.add(std::uint64_t{0});
      args.add(Shape{static_cast<Word>(view.rows), static_cast<Word>(view.columns), reads(view),
                     view.mode == AccessMode::kRead ? 0U
                     : view.is_partial              ? 2U
                                                    : 1U});
    }
    return args;
  }

  void call(std::size_t index, const BoundArgs& bound) {
    const Step& step = program_.steps[index];
    outcomes_[index].ran = true;
    if (step.delay != 0) std::this_thread::sleep_for(std::chrono::microseconds(step.delay));
    if (step.throws) throw std::runtime_error("on purpose");
    for (std::size_t child = index + 1; child <= index + step.descendants;
         child += 1 + program_.steps[child].descendants)
      submit_and_stop(child);
    std::vector<Rows> rows;
    for (std::size_t i = 0; i < step.views.size(); ++i) {
      if (step.views[i].stride == 0) {
        rows.push_back({const_cast<Word*>(bound.span<const Word>(i).data()), 0});
      } else {
        const TileSpan<const Word> tile = bound.tile<const Word>(i);
        rows.push_back({const_cast<Word*>(tile.data()), tile.stride()});
      }
    }
    mix(step, rows);
  }

  Runtime& runtime_;
  const Kernel& kernel_;
  const RandomOptions& options_;
  const RandomProgram program_;
  std::vector<Word> memory_;
  std::vector<Buffer<Word>> buffers_;

  std::vector<Recording> plans_;
  Recording open_;  // The one that is being recorded.
  std::vector<Task> tasks_;
  std::vector<Outcome> outcomes_;
  std::vector<Stop> stops_;
  std::vector<bool> is_seen_;
  std::map<std::size_t, std::shared_ptr<TimelineSignal>> ends_;
  std::string last_error_;
  bool has_returned_early_ = false;
  const std::shared_ptr<TimelineSignal> gate_ = make_host_signal();
  std::uint64_t gates_ = 0;
};

std::string check_seed(Runtime& runtime, const Kernel& kernel, const RandomOptions& options,
                       std::uint64_t seed) {
  std::mt19937_64 random(seed);
  // One is large enough that a device takes only parts of it.
  const std::size_t first_size = 1000 + random() % 200;
  const std::size_t sizes[] = {first_size, 1000 + random() % 3000, 20'000 + random() % 20'000,
                               first_size};
  std::vector<Buffer<Word>> shared;
  for (const std::size_t size : sizes)
    shared.push_back(runtime.buffer<Word>(size * options.submitters));
  const ProgramOptions shape{.steps = options.steps,
                             .has_calls = std::ranges::any_of(runtime.devices(), runs_calls),
                             .is_hostile = options.hostile,
                             .has_faults = options.has_faults,
                             .has_graphs = options.recorded,
                             .has_joint_pieces = options.joint,
                             .has_wrapped_memory = options.wrapped,
                             .is_dynamic = options.dynamic,
                             .has_bursts = options.bursts};

  std::vector<std::future<std::string>> results;
  for (std::size_t thread = 0; thread < options.submitters; ++thread) {
    RandomProgram program = make_program(random, sizes, shape);
    std::vector<Buffer<Word>> own;
    own.reserve(shared.size());
    for (std::size_t i = 0; i < shared.size(); ++i)
      own.push_back(shared[i].slice(thread * sizes[i], sizes[i]));
    results.push_back(std::async(
        std::launch::async, &Run::check,
        std::make_unique<Run>(runtime, kernel, options, std::move(program), std::move(own))));
  }
  shared.clear();

  std::string problem;
  for (std::future<std::string>& result : results) {
    while (result.wait_for(std::chrono::seconds(60)) != std::future_status::ready) {
      std::fprintf(stderr, "seed %lu is stuck:\n%s", seed, runtime.explain().c_str());
    }
    problem += result.get();
  }
  return problem;
}

}  // namespace

std::string check_random_programs(const RandomOptions& options) {
  const std::uint64_t first = from_environment<std::uint64_t>("TIDELINE_TEST_SEED", 1);
  const std::uint64_t count = options.hide_writes
                                  ? options.programs
                                  : from_environment("TIDELINE_TEST_PROGRAMS", options.programs);
  std::printf("%lu programs from seed %lu\n", count, first);
  std::unique_ptr<Runtime> runtime;
  Kernel kernel;
  for (std::uint64_t seed = first; seed < first + count; ++seed) {
    // A device that is lost stays so.
    if (!runtime || options.has_faults) {
      runtime = std::make_unique<Runtime>(options.runtime);
      kernel = runtime->compile(kMixSource).kernel("mix_views");
    }
    const std::string problem = check_seed(*runtime, kernel, options, seed);
    if (!problem.empty()) return "seed " + std::to_string(seed) + ": " + problem;
  }
  return {};
}

}  // namespace tideline::test
