#include "devices/backends/level_zero/commands.h"

#include <tuple>
#include <utility>

namespace tideline::level_zero {
namespace {

class CapturingSink final : public backend::CommandSink {
 public:
  explicit CapturingSink(std::size_t max_fill_pattern) : max_fill_pattern_(max_fill_pattern) {}

  std::optional<TaskCommands> take() {
    return met_native_ ? std::nullopt : std::optional(std::move(commands_));
  }

  void launch(const backend::Function& function, const Grid& grid,
              std::span<const std::byte> arguments) override {
    const auto& own = static_cast<const Function&>(function);
    own.for_each_part(grid, arguments, [&](const Grid& part, const std::byte* packed) {
      commands_.emplace_back(LaunchCommand{&own, part, {packed, packed + arguments.size()}});
    });
  }
  void copy(const StridedCopy& copy) override { commands_.emplace_back(CopyCommand{copy}); }
  void fill(void* to, std::size_t bytes, std::span<const std::byte> pattern) override {
    commands_.emplace_back(FillCommand{to, bytes, {pattern.begin(), pattern.end()}});
  }
  std::size_t max_fill_pattern() const override { return max_fill_pattern_; }
  void with_native(const std::function<void(void*)>&) override { met_native_ = true; }

 private:
  const std::size_t max_fill_pattern_;
  TaskCommands commands_;
  bool met_native_ = false;
};

}  // namespace

bool operator==(const CopyCommand& a, const CopyCommand& b) {
  const auto fields = [](const StridedCopy& copy) {
    return std::tie(copy.from, copy.from_pitch, copy.to, copy.to_pitch, copy.width, copy.rows);
  };
  return fields(a.copy) == fields(b.copy);
}

bool operator==(const LaunchCommand& a, const LaunchCommand& b) {
  return a.function == b.function && a.grid.groups == b.grid.groups &&
         a.grid.group_size == b.grid.group_size && a.arguments == b.arguments;
}

std::optional<TaskCommands> capture(const backend::CommandGraph& graph, std::size_t task,
                                    std::size_t max_fill_pattern) {
  CapturingSink sink(max_fill_pattern);
  graph.write(task, sink);
  return sink.take();
}

}  // namespace tideline::level_zero
