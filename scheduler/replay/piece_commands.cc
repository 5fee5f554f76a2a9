#include "scheduler/replay/piece_commands.h"

#include <algorithm>

#include "base/threading/cache_line.h"
#include "scheduler/replay/bindings.h"

namespace tideline::scheduler {
namespace {

/// The most rounds that a device runs before the loop can notice a cancellation.
constexpr std::size_t kMostRoundsAtOnce = 1024;

/// A dummy base address for recording a piece before its first run. It is never accessed.
constexpr std::uintptr_t kDummyAddress = 1 << 20;

}  // namespace

using planning::kNone;
using planning::Operand;

PieceCommands::PieceCommands(const Plan& plan, planning::PieceId piece,
                             const std::shared_ptr<const BindingTable>& table,
                             std::span<const Binding> places)
    : graph_(plan.graph()),
      layout_(plan.layout()),
      piece_(layout_.pieces[piece]),
      table_(table),
      places_(places) {}

template <class Predicate>
bool PieceCommands::has_operand(std::size_t task, Predicate predicate) const {
  return std::ranges::any_of(graph_.operands_of[node(task)],
                             [&](std::uint32_t id) { return predicate(graph_.operands[id]); });
}

template <class Predicate>
std::vector<std::uint32_t> PieceCommands::tasks_with_operand(Predicate predicate) const {
  std::vector<std::uint32_t> tasks;
  for (std::uint32_t task = 0; task < size(); ++task) {
    if (has_operand(task, predicate)) tasks.push_back(task);
  }
  return tasks;
}

void PieceCommands::prepare(const Plan& plan, planning::PieceId piece,
                            const std::shared_ptr<const BindingTable>& table,
                            const ReplayOptions& options, PieceCache& cache) {
  std::vector<Binding> places;
  for (const auto& [resource, region, mode] : plan.layout().pieces[piece].places) {
    places.push_back({reinterpret_cast<std::byte*>(kDummyAddress + region.offset), region.pitch,
                      region.width, region.rows});
  }
  const PieceCommands commands(plan, piece, table, places);
  cache.variable_nodes = commands.tasks_with_operand(
      [](const Operand& operand) { return operand.param != kNone || operand.window != kNone; });
  cache.recording = std::make_unique<Recording>(options);
  cache.recording->prepare(plan.device_of(piece).core(), commands);
}

bool PieceCommands::update(Encoder& encoder, PieceCache& cache) const {
  const std::vector<std::uint32_t> changed =
      cache.table ? find_changes(cache) : std::vector<std::uint32_t>();
  cache.places.assign(places_.begin(), places_.end());
  if (cache.table != table_) cache.table = BindingTable::without_buffers(table_);
  return cache.recording->update(encoder, *this, changed);
}

void PieceCommands::replay(Encoder& encoder, PieceCache& cache, RoundBudget* budget) const {
  Rounds rounds;
  if (budget != nullptr && budget->flag()) {
    const planning::Access& flag = *budget->flag();
    if (cache.flag.resource != flag.resource || cache.flag.region != flag.region) {
      cache.flag_writers = tasks_with_operand([&](const Operand& operand) {
        return operand.has_bytes() && operand.resource == flag.resource &&
               operand.mode != AccessMode::kRead && may_overlap(operand.region, flag.region);
      });
      cache.flag = flag;
    }
    rounds = {.flag = locate_flag(flag), .flag_writers = cache.flag_writers};
    if (rounds.flag.empty()) {
      budget = nullptr;
    } else if (std::shared_ptr<std::byte>& copy = budget->flag_copy().memory; !copy) {
      copy = encoder.device().memory().take(rounds.flag.size(), kCacheLine, MemoryKind::kHost);
    }
  }
  if (budget != nullptr) rounds.most += budget->take(kMostRoundsAtOnce - 1);
  const std::size_t taken = cache.recording->replay(encoder, *this, rounds);
  if (budget != nullptr) budget->give_back(rounds.most - taken);
  if (rounds.flag.empty()) return;
  encoder.copy({.from = rounds.flag.data(),
                .to = budget->flag_copy().memory.get(),
                .width = rounds.flag.size()});
  budget->flag_copy().sent_bytes = rounds.flag.size();
}

/// Returns the flag's bytes on the device, or an empty span unless one place holds all of them.
std::span<const std::byte> PieceCommands::locate_flag(const planning::Access& flag) const {
  for (std::size_t index = 0; index < places_.size(); ++index) {
    const auto& [resource, region, mode] = piece_.places[index];
    if (resource != flag.resource || !holds(region, flag.region)) continue;
    return {locate_within(region, places_[index], flag.region).data, flag.region.width};
  }
  return {};
}

void PieceCommands::encode(std::size_t task, Encoder& encoder) const {
  Bindings bindings;
  bind_in_places(graph_, *table_, node(task), piece_.places, places_, bindings);
  try {
    graph_.nodes[node(task)].body->encode(encoder, bindings.data());
  } catch (...) {
    const std::exception_ptr error = std::current_exception();
    throw TaskRefusal(
        {code_of(error), str_format("{}: {}", graph_.label(node(task)), describe(error)), error},
        static_cast<std::uint32_t>(task), encoder);
  }
}

std::vector<std::uint32_t> PieceCommands::find_changes(const PieceCache& cache) const {
  std::vector<bool> has_moved;
  for (std::size_t index = 0; index < places_.size(); ++index) {
    if (places_[index].data == cache.places[index].data &&
        places_[index].pitch == cache.places[index].pitch)
      continue;
    has_moved.resize(graph_.resources.size());
    has_moved[piece_.places[index].resource] = true;
  }
  const BindingTable& table = *table_;
  const auto has_changed = [&](const Operand& operand) {
    if (operand.param != kNone)
      return !std::ranges::equal(table.value_of(operand.param),
                                 cache.table->value_of(operand.param));
    return table.region_of(operand) != cache.table->region_of(operand) ||
           (!has_moved.empty() && has_moved[operand.resource]);
  };
  if (!has_moved.empty()) return tasks_with_operand(has_changed);
  std::vector<std::uint32_t> changed;
  if (cache.table == table_) return changed;
  for (const std::uint32_t task : cache.variable_nodes) {
    if (has_operand(task, has_changed)) changed.push_back(task);
  }
  return changed;
}

}  // namespace tideline::scheduler
