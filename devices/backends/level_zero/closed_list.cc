#include "devices/backends/level_zero/closed_list.h"

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

#include "devices/backends/level_zero/kernels/functions.h"
#include "devices/backends/level_zero/loader/status.h"

namespace tideline::level_zero {
namespace {

/// Groups the tasks by their distance from a root. The tasks of one level are independent.
std::vector<std::vector<std::size_t>> levels_of(const backend::CommandGraph& graph) {
  std::vector<std::vector<std::size_t>> levels;
  std::vector<std::size_t> depths(graph.size());
  for (std::size_t task = 0; task < graph.size(); ++task) {
    std::size_t& depth = depths[task];
    for (const std::uint32_t earlier : graph.waits(task)) {
      depth = std::max(depth, depths[earlier] + 1);
    }
    if (depth == levels.size()) levels.emplace_back();
    levels[depth].push_back(task);
  }
  return levels;
}

OwnedList create_list(const Context& context, const Hardware& hardware, const QueueGroup& group) {
  auto description = typed<ze_command_list_desc_t>(ZE_STRUCTURE_TYPE_COMMAND_LIST_DESC);
  description.commandQueueGroupOrdinal = group.ordinal;
  return TIDELINE_ZE_CREATE(OwnedList, zeCommandListCreate, context.handle(), hardware.handle,
                            &description);
}

}  // namespace

/// The list is not in order, so barriers separate the levels, and the commands within a task.
class ClosedList::Writer final : public backend::CommandSink {
 public:
  explicit Writer(ClosedList& owner) : owner_(owner) {}

  void write_level(const backend::CommandGraph& graph, std::span<const std::size_t> tasks) {
    needs_barrier_ = owner_.commands_ != 0;
    for (const std::size_t task : tasks) {
      task_has_begun_ = false;
      graph.write(task, *this);
    }
  }
  bool met_native() const { return met_native_; }

  void launch(const backend::Function& function, const Grid& grid,
              std::span<const std::byte> arguments) override {
    static_cast<const Function&>(function).append_to(next(), grid, arguments);
  }
  void copy(const StridedCopy& copy) override { append_copy(next(), copy); }
  void fill(void* to, std::size_t bytes, std::span<const std::byte> pattern) override {
    append_fill(next(), to, bytes, pattern, owner_.patterns_);
  }
  std::size_t max_fill_pattern() const override { return owner_.group_.max_fill_pattern; }
  void with_native(const std::function<void(void*)>&) override { met_native_ = true; }

 private:
  ze_command_list_handle_t next() {
    ze_command_list_handle_t list = owner_.list_.get();
    if (needs_barrier_ || task_has_begun_) {
      TIDELINE_ZE_CALL(zeCommandListAppendBarrier, list, nullptr, 0, nullptr);
    }
    needs_barrier_ = false;
    task_has_begun_ = true;
    ++owner_.commands_;
    return list;
  }

  ClosedList& owner_;
  bool needs_barrier_ = false;
  bool task_has_begun_ = false;
  bool met_native_ = false;
};

ClosedList::ClosedList(std::shared_ptr<Context> context, const Hardware& hardware,
                       const QueueGroup& group)
    : context_(std::move(context)),
      group_(group),
      start_(context_, nullptr),
      end_(context_, nullptr),
      resumed_(context_, nullptr),
      list_(create_list(*context_, hardware, group)) {}

ClosedList::~ClosedList() {
  // The list signals `end_` a moment before it ends.
  if (state_ == State::kRunning) api().zeFenceHostSynchronize(fence_.get(), UINT64_MAX);
}

bool ClosedList::is_idle() {
  if (state_ == State::kRunning && resumed_.query() &&
      is_ready(api().zeFenceQueryStatus(fence_.get()), "zeFenceQueryStatus")) {
    state_ = State::kIdle;
  }
  return state_ == State::kIdle;
}

bool ClosedList::record(const backend::CommandGraph& graph) {
  TIDELINE_ZE_CALL(zeCommandListReset, list_.get());
  patterns_.clear();
  commands_ = 0;
  ze_event_handle_t start = start_.handle();
  TIDELINE_ZE_CALL(zeCommandListAppendWaitOnEvents, list_.get(), 1, &start);
  Writer writer(*this);
  for (const auto& tasks : levels_of(graph)) writer.write_level(graph, tasks);
  end_.append_to(list_.get());
  TIDELINE_ZE_CALL(zeCommandListClose, list_.get());
  return !writer.met_native();
}

void ClosedList::reset_for(const std::shared_ptr<CommandQueue>& replay_queue) {
  for (const Event* event : {&start_, &end_, &resumed_}) {
    TIDELINE_ZE_CALL(zeEventHostReset, event->handle());
  }
  if (replay_queue == replay_queue_) return TIDELINE_ZE_CALL(zeFenceReset, fence_.get());
  const auto description = typed<ze_fence_desc_t>(ZE_STRUCTURE_TYPE_FENCE_DESC);
  fence_ = TIDELINE_ZE_CREATE(OwnedFence, zeFenceCreate, replay_queue->handle.get(), &description);
  replay_queue_ = replay_queue;
}

// Each signal is submitted before the wait for it, so this cannot deadlock on a shared engine.
void ClosedList::run(Queue& queue) {
  reset_for(queue.replay_queue());
  ze_command_list_handle_t immediate = queue.handles().list;
  ze_command_list_handle_t list = list_.get();
  state_ = State::kBroken;
  start_.append_to(immediate);
  TIDELINE_ZE_CALL(zeCommandQueueExecuteCommandLists, replay_queue_->handle.get(), 1, &list,
                   fence_.get());
  try {
    queue.wait(end_);
    resumed_.append_to(immediate);
  } catch (const Error&) {
    // Wait here, or the list could still run after the queue has reported its work as ended.
    api().zeFenceHostSynchronize(fence_.get(), UINT64_MAX);
    throw;
  }
  state_ = State::kRunning;
}

}  // namespace tideline::level_zero
