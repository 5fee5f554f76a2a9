#include "scheduler/replay/piece_commands.h"

#include <algorithm>

#include "base/threading/cache_line.h"
#include "scheduler/execution/prelude.h"
#include "scheduler/replay/bindings.h"

namespace tideline::scheduler {
namespace {

/// The most rounds that a device runs before the loop can notice a cancellation.
constexpr std::size_t kMostRoundsAtOnce = 1024;

/// A dummy base address for recording a piece before its first run. It is never accessed.
constexpr std::uintptr_t kDummyAddress = 1 << 20;

/// The tag of an overflow is the address of its block.
void explain_overflow(const backend::Overflow& overflow) {
  const Block& block = *reinterpret_cast<const Block*>(overflow.tag);
  try {
    check_count(overflow.count, block.most_count);
  } catch (const Error& error) {
    raise(error.code(), "{}: {}", block.label, error.what());
  }
}

}  // namespace

using planning::kNone;
using planning::Operand;

PieceCommands::PieceCommands(const Plan& plan, planning::PieceId piece,
                             const std::shared_ptr<const BindingTable>& table,
                             std::span<const Binding> places)
    : plan_(plan),
      graph_(plan.graph()),
      layout_(plan.layout()),
      piece_(layout_.pieces[piece]),
      joint_(piece_.joint.get()),
      table_(table),
      places_(places) {}

template <class Predicate>
bool PieceCommands::has_operand(std::size_t task, Predicate predicate) const {
  if (node(task) == kNone) {
    return std::ranges::any_of(joint_->steps[task].transfers, [&](const auto& transfer) {
      return predicate(Operand{.region = transfer.region, .resource = transfer.resource});
    });
  }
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
      cache.flag_writers = writers_of(flag);
      cache.flag = flag;
    }
    rounds = {.flag = locate_flag(flag), .flag_writers = cache.flag_writers};
    if (rounds.flag.empty()) {
      budget = nullptr;
    } else if (std::shared_ptr<std::byte>& copy = budget->flag_copy().memory; !copy) {
      copy = encoder.device().memory().take(RoundBudget::FlagCopy::kFlagOffset + rounds.flag.size(),
                                            kCacheLine, MemoryKind::kHost);
    }
    if (budget != nullptr) {
      rounds.rounds_run = budget->flag_copy().rounds_run();
      rounds.done = budget->taken() - 1;
    }
  }
  if (budget != nullptr && budget->round_param() == kNone)
    rounds.most += budget->take(kMostRoundsAtOnce - 1);
  if (plan_.has_counts()) rounds.overflow = encoder.watch_overflow(explain_overflow);
  const std::size_t taken = cache.recording->replay(encoder, *this, rounds);
  if (budget != nullptr) budget->give_back(rounds.most - taken);
  if (joint_ != nullptr) count_transfers(rounds.flag.empty() ? taken : 1);
  if (rounds.flag.empty()) return;
  encoder.copy(
      {.from = rounds.flag.data(), .to = budget->flag_copy().flag(), .width = rounds.flag.size()});
  budget->flag_copy().sent_bytes = rounds.flag.size();
  budget->flag_copy().rounds = taken;
}

std::vector<std::uint32_t> PieceCommands::writers_of(const planning::Access& flag) const {
  return tasks_with_operand([&](const Operand& operand) {
    return operand.has_bytes() && operand.resource == flag.resource &&
           operand.mode != AccessMode::kRead && may_overlap(operand.region, flag.region);
  });
}

void PieceCommands::count_transfers(std::size_t rounds) const {
  for (const planning::JointPiece::Share& share : joint_->shares) {
    auto& counters = plan_.device(share.device).core().counters();
    counters.transfers.fetch_add(rounds * share.incoming_transfers, std::memory_order_relaxed);
    counters.transfer_bytes.fetch_add(rounds * share.incoming_bytes, std::memory_order_relaxed);
  }
}

/// Returns where a round leaves the flag's bytes, or an empty span unless one place has them all.
std::span<const std::byte> PieceCommands::locate_flag(const planning::Access& flag) const {
  const auto has_flag = [&](const auto& access) {
    return access.resource == flag.resource && holds(access.region, flag.region);
  };
  std::uint32_t share = 0;
  if (joint_ != nullptr) {
    const auto access = std::ranges::find_if(piece_.accesses, has_flag);
    if (access == piece_.accesses.end()) return {};
    share = joint_->access_shares[access - piece_.accesses.begin()];
  }
  const Places places = places_of(share);
  if (std::ranges::none_of(places.places, has_flag)) return {};
  return {places.locate(flag.resource, flag.region).data, flag.region.width};
}

Binding PieceCommands::Places::locate(planning::ResourceId resource, const Region& region) const {
  const std::size_t index = planning::find_place(places, resource, region);
  return locate_within(places[index].region, addresses[index], region);
}

PieceCommands::Places PieceCommands::places_of(std::uint32_t share) const {
  if (joint_ == nullptr) return {piece_.places, places_};
  const std::size_t first = joint_->shares[share].first_place;
  const std::size_t count = joint_->shares[share].places;
  return {std::span(piece_.places).subspan(first, count), places_.subspan(first, count)};
}

DeviceCore* PieceCommands::peer(std::size_t task) const {
  if (joint_ == nullptr || joint_->steps[task].share == 0) return nullptr;
  return &plan_.device(joint_->shares[joint_->steps[task].share].device).core();
}

void PieceCommands::encode(std::size_t task, Encoder& encoder) const {
  const Places own = places_of(joint_ != nullptr ? joint_->steps[task].share : 0);
  if (node(task) == kNone) {
    SmallVector<StridedCopy, 4> copies;
    for (const auto& [source, resource, region] : joint_->steps[task].transfers) {
      const Binding from = places_of(source).locate(resource, region);
      const Binding to = own.locate(resource, region);
      copies.push_back({from.data, from.pitch, to.data, to.pitch, to.width, to.rows});
    }
    return joint_->steps[task].transfers.front().is_small() ? encoder.copy_together(copies)
                                                            : encoder.copy(copies[0]);
  }
  if (graph_.nodes[node(task)].is_block) return encode_block(task, own, encoder);
  Bindings bindings;
  bind_in_places(graph_, *table_, node(task), own.places, own.addresses, bindings);
  try {
    graph_.nodes[node(task)].body->encode(encoder, bindings.data());
  } catch (...) {
    const std::exception_ptr error = std::current_exception();
    throw TaskRefusal(
        {code_of(error), str_format("{}: {}", graph_.label(node(task)), describe(error)), error},
        static_cast<std::uint32_t>(task), encoder);
  }
}

void PieceCommands::encode_block(std::size_t task, const Places& own, Encoder& encoder) const {
  const InnerPlan& inner = plan_.inner_plan(node(task));
  const Block& block = inner.block();
  const std::span<const std::uint32_t> ids = graph_.operands_of[node(task)];
  std::vector<Binding> places;
  places.reserve(inner.extents(ids).size());
  for (const std::uint32_t id : inner.extents(ids))
    places.push_back(own.locate(graph_.operands[id].resource, graph_.operands[id].region));
  const std::shared_ptr<const BindingTable> table = inner.table_for(graph_, node(task), *table_);
  const PieceCommands body(*inner.plan(), 0, table, places);

  bool writes_its_input = false;
  const auto take_input = [&](std::size_t index) -> std::span<const std::byte> {
    const Operand& input = graph_.operands[ids[index]];
    writes_its_input |= has_operand(task, [&](const Operand& other) {
      return other.has_bytes() && other.resource == input.resource && is_writing(other.mode) &&
             may_overlap(other.region, input.region);
    });
    const Region& region = table_->region_of(input);
    if (region.empty()) return {};
    const std::size_t place = planning::find_place(own.places, input.resource, input.region);
    return {locate_within(own.places[place].region, own.addresses[place], region).data,
            region.width};
  };
  SmallVector<backend::Control::Condition, 4> conditions;
  for (const bool runs_if_set : block.runs_if_set)
    conditions.push_back({take_input(block.first_flag() + conditions.size()), runs_if_set});
  backend::Control control{conditions, static_cast<std::uint32_t>(block.rounds)};

  std::vector<std::uint32_t> counted_tasks;
  if (block.count_param != kNone) {
    counted_tasks = body.tasks_with_operand(
        [&](const Operand& operand) { return operand.param == block.count_param; });
    control.count = take_input(block.first_access() - 1).data();
    control.most_count = static_cast<std::uint32_t>(block.most_count);
    control.counted_tasks = counted_tasks;
    control.tag = reinterpret_cast<std::uintptr_t>(&block);
  }
  std::vector<std::uint32_t> flag_writers;
  if (block.stop_flag) {
    control.stop_flag = body.locate_flag(*block.stop_flag);
    flag_writers = body.writers_of(*block.stop_flag);
  }
  if (writes_its_input) flag_writers = body.tasks_with_operand([](const Operand&) { return true; });
  control.flag_writers = flag_writers;
  encoder.nest(body, control);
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
