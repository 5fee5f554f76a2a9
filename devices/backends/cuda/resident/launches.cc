#include "devices/backends/cuda/resident/launches.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <set>
#include <utility>

#include "base/arithmetic.h"
#include "base/errors.h"
#include "devices/compiler/format/resident_abi.h"
#include "devices/hal/portable.h"

namespace tideline::cuda::resident {
namespace {

using tideline_resident::Branch;
using tideline_resident::Move;

/// A count is mostly far below its bound, and each further lane makes every wait longer. So a
/// counted launch gets few lanes, unless its bound is so high that they could take very long.
constexpr std::size_t kCountedLanes = 32;
constexpr std::size_t kMostCountedGroups = 32 * kCountedLanes;

Launch end_of_branch(Launch::Role role, const Branch& branch) {
  const auto bytes = std::as_bytes(std::span(&branch, 1));
  return {.arguments = {bytes.begin(), bytes.end()}, .role = role};
}

Branch branch_for(std::span<const backend::Control::Condition> conditions, std::uint32_t rounds) {
  static_assert(backend::Control::kMostConditions == tideline_resident::kMostFlags);
  Branch branch{};
  branch.rounds = rounds;
  for (const auto& [flag, runs_if_set] : conditions) {
    branch.flags[branch.flag_count++] = {reinterpret_cast<const unsigned char*>(flag.data()),
                                         static_cast<unsigned>(flag.size()), runs_if_set ? 1U : 0U};
  }
  return branch;
}

/// Stands for the kernel that every resident kernel has, which copies and fills.
const backend::FunctionInfo& mover() {
  static const auto* const info =
      new backend::FunctionInfo{.name = "move", .argument_bytes = sizeof(Move)};
  return *info;
}

Grid grid_for(const Move& move) {
  constexpr std::size_t kThreads = 128;
  constexpr std::size_t kWordsPerGroup = 4 * kThreads;
  constexpr std::size_t kMostGroups = 2 * kMostLanes;  // Of each axis; the kernel strides.
  const std::size_t words = move.width / move.word;
  const std::size_t rows_per_group = words <= kThreads ? 4 : 1;
  return {{std::min(divide_up(words, kWordsPerGroup), kMostGroups),
           std::min(divide_up(move.rows, rows_per_group), kMostGroups)},
          {kThreads}};
}

compiler::EmbeddedKernel embedded(const backend::FunctionInfo* kernel) {
  return {*kernel->module, kernel->name};
}

}  // namespace

class Launches::Reader final : public backend::CommandSink {
 public:
  void launch(const backend::Function& function, const Grid& grid,
              std::span<const std::byte> arguments) override {
    const backend::FunctionInfo& info = function.info();
    if (!info.module) {
      obstacle =
          str_format("kernel \"{}\" was not compiled from portable source at run time", info.name);
    } else if (arguments.size() > kMostArgumentBytes) {
      obstacle =
          str_format("kernel \"{}\" has over {} bytes of arguments", info.name, kMostArgumentBytes);
    } else if (grid.groups.count() > INT32_MAX) {
      obstacle = str_format("kernel \"{}\" has over {} groups", info.name, INT32_MAX);
    } else {
      add(info, grid, arguments);
      launches.back().is_brief = info.portable && info.portable->is_brief &&
                                 info.portable->is_whole_launch(arguments.data()) &&
                                 grid.groups.count() == 1 &&
                                 grid.group_size.count() == grid.group_size.x;
    }
  }

  void copy(const StridedCopy& copy) override {
    add({copy.from, copy.from_pitch, copy.to, copy.to_pitch, copy.width, copy.rows});
  }

  void fill(void* to, std::size_t bytes, std::span<const std::byte> pattern) override {
    Move move{.to = to, .width = bytes, .rows = 1};
    for (std::size_t at = 0; at < sizeof(move.pattern); at += pattern.size()) {
      std::memcpy(reinterpret_cast<std::byte*>(&move.pattern) + at, pattern.data(), pattern.size());
    }
    add(move);
  }

  std::size_t max_fill_pattern() const override { return sizeof(Move::pattern); }

  void skip_launch(const backend::Function& function, const Grid& grid,
                   std::span<const std::byte> arguments) override {
    launch(function, grid, arguments);
  }
  void skip_copy() override { add({}); }
  void skip_fill() override { add({}); }
  void with_native(const std::function<void(void*)>&) override { obstacle = "a task is native"; }

  void nest(const backend::CommandGraph& body, const backend::Control& control) override {
    Branch entry = branch_for(control.conditions, control.rounds);
    entry.count = reinterpret_cast<const unsigned*>(control.count);
    entry.most_count = control.most_count;
    entry.tag = control.tag;
    const std::size_t enter = launches.size();
    launches.emplace_back();
    std::vector<std::size_t> ends(body.size());
    for (std::size_t task = 0; task < body.size(); ++task) {
      const std::size_t first = launches.size();
      body.write(task, *this);
      if (launches.size() == first) launches.emplace_back();
      ends[task] = launches.size() - 1;
      Launch& launch = launches[first];
      std::vector<std::uint32_t>& follows = launch.follows.emplace();
      for (const std::uint32_t earlier : body.waits(task))
        follows.push_back(static_cast<std::uint32_t>(first - ends[earlier]));
      if (follows.empty()) follows.push_back(static_cast<std::uint32_t>(first - enter));
      launch.writes_flag = std::ranges::binary_search(control.flag_writers, task);
      if (std::ranges::binary_search(control.counted_tasks, task)) count(launch, entry);
    }
    launches[enter] = end_of_branch(Launch::Role::kEnter, entry);
    const backend::Control::Condition goes_on{control.stop_flag, /*runs_if_set=*/false};
    launches.push_back(
        end_of_branch(Launch::Role::kLeave, branch_for({&goes_on, 1}, control.rounds)));
  }

  std::vector<Launch> launches;
  std::string obstacle;

 private:
  static void count(Launch& launch, Branch& branch) {
    if (launch.kernel == nullptr || launch.grid.groups.count() == 0) return;
    const auto [work_items, groups, last_group] = size_offsets(*launch.kernel->portable);
    std::ranges::copy(std::array{work_items, groups, last_group}, branch.size_offsets);
    launch.is_counted = true;
    launch.is_brief = false;
    if (launch.grid.groups.count() <= kMostCountedGroups)
      launch.width = std::min(launch.width, kCountedLanes);
  }

  void add(const backend::FunctionInfo& kernel, const Grid& grid,
           std::span<const std::byte> arguments) {
    launches.push_back({&kernel,
                        grid,
                        {arguments.begin(), arguments.end()},
                        std::clamp<std::size_t>(grid.groups.count(), 1, kMostLanes + 1)});
  }

  void add(Move move) {
    // The largest power of two up to 8 that divides them all.
    const std::size_t bits = reinterpret_cast<std::uintptr_t>(move.from) | move.from_pitch |
                             reinterpret_cast<std::uintptr_t>(move.to) | move.to_pitch |
                             move.width | sizeof(move.pattern);
    move.word = bits & (~bits + 1);
    add(mover(), grid_for(move), std::as_bytes(std::span(&move, 1)));
  }
};

Launches::Launches(const backend::CommandGraph& command_graph) {
  std::set<const backend::FunctionInfo*> kernels;
  while (tasks_.size() < command_graph.size() && obstacle_.empty()) {
    for (const Launch& launch : tasks_.emplace_back(read(command_graph, tasks_.size()))) {
      if (launch.kernel != nullptr && launch.kernel != &mover()) kernels.insert(launch.kernel);
    }
  }
  kernels_.assign(kernels.begin(), kernels.end());
  std::ranges::sort(kernels_, {}, embedded);
}

std::vector<Launch> Launches::read(const backend::CommandGraph& command_graph, std::size_t task) {
  Reader reader;
  command_graph.write(task, reader);
  if (obstacle_.empty()) obstacle_ = std::move(reader.obstacle);
  for (const Launch& launch : reader.launches) {
    most_threads_ = std::max(most_threads_, launch.grid.group_size.count());
    most_local_bytes_ = std::max(most_local_bytes_, launch.grid.local_bytes);
    most_width_ = std::max(most_width_, launch.width);
  }
  if (reader.launches.empty()) reader.launches.emplace_back();
  return std::move(reader.launches);
}

bool Launches::update(const backend::CommandGraph& command_graph, std::size_t task) {
  const std::vector<Launch> before = std::exchange(tasks_[task], read(command_graph, task));
  bool fits = before.size() == tasks_[task].size();
  for (std::size_t i = 0; i < tasks_[task].size(); ++i) {
    Launch& launch = tasks_[task][i];
    if (i < before.size() && launch.kernel == before[i].kernel && launch.role == before[i].role &&
        launch.follows == before[i].follows) {
      fits &= launch.width <= before[i].width;
      launch.width = std::max(launch.width, before[i].width);
    } else {
      fits = false;
      if (launch.kernel != nullptr && index_of(*launch.kernel) == kernels_.size()) {
        obstacle_ = str_format("kernel \"{}\" is new", launch.kernel->name);
      }
    }
  }
  return fits;
}

std::vector<compiler::EmbeddedKernel> Launches::kernels() const {
  std::vector<compiler::EmbeddedKernel> result(kernels_.size());
  std::ranges::transform(kernels_, result.begin(), embedded);
  return result;
}

std::uint32_t Launches::index_of(const backend::FunctionInfo& kernel) const {
  if (&kernel == &mover()) return tideline_resident::kMoveKernel;
  return static_cast<std::uint32_t>(std::ranges::find(kernels_, &kernel) - kernels_.begin());
}

bool Launches::only_moves_data() const { return kernels_.empty(); }

}  // namespace tideline::cuda::resident
