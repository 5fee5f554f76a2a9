#include "devices/backends/cpu/queue.h"

#include <chrono>
#include <deque>
#include <mutex>
#include <utility>
#include <variant>
#include <vector>

#include <tideline/timeline_signal.h>

#include "devices/hal/host_memory.h"
#include "devices/hal/launch.h"

namespace tideline::cpu {
namespace {

class Event final : public backend::Event {
 public:
  explicit Event(TimePoint point) : point_(std::move(point)) {}

  const TimePoint& point() const { return point_; }
  bool query() override { return point_.signal->wait(point_.value, std::chrono::seconds(0)); }
  void wait() override { point_.signal->wait(point_.value); }

 private:
  TimePoint point_;
};

class Timestamp final : public backend::Timestamp {
 public:
  using Clock = std::chrono::steady_clock;

  /// The command that takes the reading.
  std::function<void()> reader() const {
    return [time = time_] { *time = Clock::now(); };
  }

  std::chrono::nanoseconds since(const backend::Timestamp& earlier) const override {
    return *time_ - *static_cast<const Timestamp&>(earlier).time_;
  }

 private:
  const std::shared_ptr<Clock::time_point> time_ = std::make_shared<Clock::time_point>();
};

/// Runs commands one at a time, in order. It is queued as a job only while a command is ready to
/// run.
class Strand final : public Job, public std::enable_shared_from_this<Strand> {
 public:
  /// Something to do, or a point to wait for.
  using Command = std::variant<std::function<void()>, TimePoint>;

  Strand(std::shared_ptr<backend::HostExecutor> executor, QueuePriority priority)
      : Job(static_cast<int>(priority)), executor_(std::move(executor)) {}

  backend::HostExecutor& executor() const { return *executor_; }

  /// A signal that reaches a value for each event, and fails with the first command that throws.
  TimelineSignal& progress() const { return *progress_; }

  void push(Command command) {
    std::unique_lock lock(mutex_);
    commands_.push_back(std::move(command));
    if (self_) return;
    self_ = shared_from_this();
    lock.unlock();
    executor_->submit(*this);
  }

 private:
  void run() noexcept override {
    std::shared_ptr<Strand> last_use;
    for (;;) {
      std::unique_lock lock(mutex_);
      if (failed_) commands_.clear();
      if (commands_.empty()) return self_.swap(last_use);
      const Command command = std::move(commands_.front());
      commands_.pop_front();
      lock.unlock();

      if (const auto* point = std::get_if<TimePoint>(&command)) {
        if (point->signal->value() >= point->value) continue;
        return point->signal->when_reached(point->value, [this](const std::exception_ptr& error) {
          if (error) fail(error);
          executor_->submit(*this);
        });
      }
      try {
        std::get<0>(command)();
      } catch (...) {
        fail(std::current_exception());
      }
    }
  }

  void fail(const std::exception_ptr& error) {
    failed_ = true;
    progress_->fail(error);
  }

  const std::shared_ptr<backend::HostExecutor> executor_;
  const std::shared_ptr<TimelineSignal> progress_ = make_host_signal();
  bool failed_ = false;

  std::mutex mutex_;
  std::deque<Command> commands_;
  std::shared_ptr<Strand> self_;  // Keeps the strand alive while it is queued, runs or waits.
};

class Queue final : public backend::Queue {
 public:
  Queue(std::shared_ptr<backend::HostExecutor> executor, QueuePriority priority, QueueHooks hooks)
      : strand_(std::make_shared<Strand>(std::move(executor), priority)),
        hooks_(std::move(hooks)) {}

  void launch(const backend::Function& function, const Grid& grid,
              std::span<const std::byte> arguments) override {
    push_work(function.info().name, grid.groups.count() * grid.group_size.count(),
              [&executor = strand_->executor(), &function, grid,
               packed = ArgumentBlock(arguments)] { executor.run(function, grid, packed.data()); });
  }

  void copy(const StridedCopy& copy) override {
    push_work({}, 0, [this, copy] {
      host_memory::copy(copy);
      if (hooks_.after_copy) hooks_.after_copy(copy);
    });
  }

  void fill(void* to, std::size_t bytes, std::span<const std::byte> pattern) override {
    push_work({}, 0, [=, kept = std::vector(pattern.begin(), pattern.end())] {
      host_memory::fill(to, bytes, kept);
    });
  }

  std::size_t max_fill_pattern() const override { return 128; }

  std::unique_ptr<backend::Event> record() override {
    TimelineSignal& progress = strand_->progress();
    strand_->push([&progress, value = ++events_] { progress.signal(value); });
    return std::make_unique<Event>(progress.at(events_));
  }

  void wait(backend::Event& event) override { strand_->push(static_cast<Event&>(event).point()); }

  std::unique_ptr<backend::Timestamp> timestamp() override {
    auto timestamp = std::make_unique<Timestamp>();
    strand_->push(timestamp->reader());
    return timestamp;
  }

  void quiesce() noexcept override {
    try {
      record()->wait();
    } catch (...) {
      return;  // A strand that has failed runs nothing more.
    }
  }

  void with_native(const std::function<void(void*)>& function) override { function(nullptr); }

 private:
  void push_work(std::string_view kernel, std::size_t work_items, std::function<void()> work) {
    if (auto before = hooks_.on_command ? hooks_.on_command(kernel, work_items) : nullptr) {
      strand_->push(std::move(before));
    }
    strand_->push(std::move(work));
  }

  const std::shared_ptr<Strand> strand_;
  const QueueHooks hooks_;
  std::uint64_t events_ = 0;
};

}  // namespace

std::unique_ptr<backend::Queue> make_queue(std::shared_ptr<backend::HostExecutor> executor,
                                           QueuePriority priority, QueueHooks hooks) {
  return std::make_unique<Queue>(std::move(executor), priority, std::move(hooks));
}

}  // namespace tideline::cpu
