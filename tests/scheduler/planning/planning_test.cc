// Plans for pretend devices.

#include <map>
#include <memory>
#include <random>
#include <vector>

#include "scheduler/planning/accesses.h"
#include "scheduler/planning/checker.h"
#include "scheduler/planning/compiled_graph.h"
#include "tests/support/errors.h"
#include "tests/support/sanitized.h"

namespace tideline::planning {
namespace {

constexpr std::size_t kResourceSize = 64 * 16;

Machine host_and_two_gpus() {
  Machine machine{{{.name = "cpu", .runs_host_code = true, .speed = {.processors = 3}}}};
  for (const MemorySet memory : {2, 4}) {
    machine.devices.push_back(
        {.name = "gpu", .memory = memory, .capacity = 1 << 30, .speed = {.to_host = {1e-6, 1e10}}});
  }
  return machine;
}

std::shared_ptr<Graph> random_graph(std::mt19937& random, const std::vector<DeviceId>& devices) {
  const auto below = [&](std::size_t bound) {
    return static_cast<std::uint32_t>(random() % bound);
  };
  auto graph = std::make_shared<Graph>();
  graph->resources.assign(3, {.size = kResourceSize});
  graph->resources.resize(6, {.size = kResourceSize, .is_scratch = true});
  for (NodeId node = 0; node < 40; ++node) {
    std::vector<Operand> operands;
    for (std::size_t count = 1 + below(2); operands.size() < count;) {
      const std::size_t rows = below(2) == 0 ? 1 : 2 + below(4);
      const Region region{below(8) * 64 + below(4) * 8, 8 + 8 * below(4), rows,
                          rows == 1 ? 0U : 64U};
      // Each scratch resource lives for a part of the graph, so that they can share memory.
      // Its uses discard, as a zero fill would have waits that only delay it.
      const bool is_scratch = below(4) == 0;
      operands.push_back(
          {.region = region,
           .resource = is_scratch ? 3 + node / 14 : below(3),
           .mode = is_scratch ? AccessMode::kDiscard : static_cast<AccessMode>(below(4))});
    }
    const std::vector<DeviceId> one = {devices[below(devices.size())]};
    const ChoiceId choice = graph->add_choice(below(2) == 0 ? devices : one);
    graph->add({.seconds = 1e-5F * static_cast<float>(below(10)), .choice = choice},
               std::to_string(node), operands);
    if (node != 0 && below(6) == 0) graph->edges.emplace_back(below(node), node);
  }
  return graph;
}

CsrLists without_item(CsrLists lists, std::size_t item) {
  lists.items.erase(lists.items.begin() + static_cast<std::ptrdiff_t>(item));
  for (std::uint32_t& offset : lists.offsets) offset -= offset > item ? 1 : 0;
  return lists;
}

/// What `accesses`, in their order, do to each byte of the resources that are not scratch.
auto modes_by_byte(const std::vector<Access>& accesses) {
  std::map<std::pair<ResourceId, std::size_t>, AccessMode> modes;
  for (const auto& [resource, region, mode] : accesses) {
    for (std::size_t i = 0; resource < 3 && i < region.bytes(); ++i) {
      const std::size_t byte = region.offset + i / region.width * region.pitch + i % region.width;
      AccessMode& all = modes.try_emplace({resource, byte}, mode).first->second;
      if (all == AccessMode::kRead && mode != AccessMode::kRead) all = AccessMode::kReadWrite;
    }
  }
  return modes;
}

TEST(Planning, APlanReadsJustTheBytesWhoseFirstAccessDoes) {
  for (unsigned seed = 0; seed < 10; ++seed) {
    std::mt19937 random(seed);
    const std::shared_ptr<Graph> graph = random_graph(random, {0, 1, 2});
    std::vector<Access> all;
    for (NodeId node = 0; node < graph->size(); ++node) {
      graph->for_each_access(node, [&](const Operand& operand) {
        all.push_back({operand.resource, operand.region, operand.planned_mode()});
      });
    }
    const CompiledGraph plan(graph, host_and_two_gpus(), {});
    std::vector<Access> boundary;
    for (const auto& [access, memory] : plan.layout().boundary)
      boundary.push_back({access.resource, access.region, access.mode});
    // The boundary only orders, and for that a discard is a write like any other.
    for (Access& access : all) {
      if (access.mode == AccessMode::kDiscard) access.mode = AccessMode::kWrite;
    }
    EXPECT_EQ(modes_by_byte(boundary), modes_by_byte(all)) << seed;
    EXPECT_EQ(modes_by_byte(combine(all, graph->resources)), modes_by_byte(all)) << seed;
  }
}

/// So the waits are enough, and none is spare.
TEST(Checker, AcceptsEachPlanAndRejectsItWithAnyOneWaitRemoved) {
  std::size_t removed = 0;
  constexpr unsigned kSeeds = test::kSanitized ? 12 : 60;
  for (unsigned seed = 0; seed < kSeeds; ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    std::mt19937 random(seed);
    const std::vector<std::vector<DeviceId>> devices = {{0}, {1}, {0, 1, 2}};
    const CompiledGraph plan(random_graph(random, devices[seed % 3]), host_and_two_gpus(),
                             {.policy = static_cast<Policy>(seed % 4), .check = true});
    for (CsrLists Layout::* waits : {&Layout::waits, &Layout::piece_waits}) {
      for (std::size_t item = 0; item < (plan.layout().*waits).items.size(); ++item, ++removed) {
        Layout damaged = plan.layout();
        damaged.*waits = without_item(damaged.*waits, item);
        EXPECT_ERROR(kInvalidArgument, check(plan.graph(), damaged), "nothing makes", "wait for");
      }
    }
  }
  EXPECT_GT(removed, 17 * kSeeds);
}

Machine with_joint_gpus(Machine machine) {
  machine.devices[1].joint_group = machine.devices[2].joint_group = 0;
  return machine;
}

TEST(Checker, AcceptsEachJointPieceAndRejectsItWithoutAWaitOrATransfer) {
  std::size_t transfers = 0;
  constexpr unsigned kSeeds = test::kSanitized ? 6 : 40;
  for (unsigned seed = 0; seed < kSeeds; ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    std::mt19937 random(seed);
    const CompiledGraph plan(random_graph(random, {1, 2}), with_joint_gpus(host_and_two_gpus()),
                             {.check = true});
    ASSERT_EQ(plan.layout().pieces.size(), 1);
    const JointPiece& joint = *plan.layout().pieces[0].joint;
    const auto check_with = [&](const JointPiece& damaged) {
      Layout layout = plan.layout();
      layout.pieces[0].joint = std::make_shared<JointPiece>(damaged);
      check(plan.graph(), layout);
    };
    for (std::size_t step = 0; step < joint.steps.size(); ++step) {
      if (joint.steps[step].transfers.empty()) continue;
      ++transfers;
      JointPiece damaged = joint;
      damaged.steps[step].transfers.pop_back();
      EXPECT_ERROR(kInvalidArgument, check_with(damaged), "stale");
      // The step's reader comes next, and its first wait is for the latest step.
      damaged = joint;
      damaged.waits = without_item(joint.waits, joint.waits.offsets[step + 1]);
      EXPECT_ERROR(kInvalidArgument, check_with(damaged), "nothing makes");
    }
  }
  EXPECT_GT(transfers, 2 * kSeeds);
}

/// Otherwise the tasks would find stale bytes if the piece were withdrawn after its claims.
TEST(Planning, AJointPieceKeepsAnInputWhoseScratchBlockItOverwrites) {
  auto graph = std::make_shared<Graph>();
  graph->resources.assign(2, {.size = 8, .is_scratch = true});
  graph->resources.push_back({.size = 8});
  const auto add = [&](DeviceId device, const std::vector<std::pair<ResourceId, AccessMode>>& uses,
                       bool is_alone = false) {
    std::vector<Operand> operands;
    operands.reserve(uses.size());
    for (const auto& [resource, mode] : uses)
      operands.push_back({.region = scheduler::linear(0, 8), .resource = resource, .mode = mode});
    graph->add({.choice = graph->add_choice({&device, 1}), .is_recordable = !is_alone}, "",
               operands);
  };
  add(1, {{0, AccessMode::kDiscard}});
  add(2, {{0, AccessMode::kReadWrite}}, /*is_alone=*/true);
  add(2, {{0, AccessMode::kRead}, {2, AccessMode::kDiscard}});
  add(1, {{2, AccessMode::kRead}, {1, AccessMode::kDiscard}});
  const CompiledGraph plan(graph, with_joint_gpus(host_and_two_gpus()), {.check = true});
  ASSERT_EQ(plan.layout().scratch.blocks.size(), 1);
  const Piece& piece = plan.layout().pieces.back();
  ASSERT_NE(piece.joint, nullptr);
  EXPECT_EQ(std::ranges::find(piece.accesses, 1, &Operand::resource)->mode, AccessMode::kWrite);
}

TEST(Planning, ViewsThatWouldTakeQuadraticTimeKeepTheDevicesApart) {
  const auto pieces_of = [](std::size_t count) {
    auto graph = std::make_shared<Graph>();
    graph->resources.push_back({.size = count});
    for (std::size_t node = 0; node < count; ++node) {
      const Operand operands[] = {
          {.region = scheduler::linear(0, count), .resource = 0},
          {.region = scheduler::linear(node, 1), .resource = 0, .mode = AccessMode::kDiscard}};
      graph->add({.choice = graph->add_choice(std::vector<DeviceId>{node % 2 == 0 ? 1U : 2U})}, "",
                 operands);
    }
    return CompiledGraph(graph, with_joint_gpus(host_and_two_gpus()), {}).layout().pieces.size();
  };
  EXPECT_EQ(pieces_of(20), 1);
  EXPECT_GE(pieces_of(1000), 1000);
}

class TwoTasks : public testing::Test {
 protected:
  /// Both write a resource of their own, or the same one.
  CompiledGraph plan(ResourceId second_resource, bool is_scratch) {
    const auto graph = std::make_shared<Graph>();
    graph->resources.assign(2, {.size = 8, .is_scratch = is_scratch});
    const DeviceId gpu = 1;
    for (const ResourceId resource : {ResourceId{0}, second_resource}) {
      const Operand operand{.region = {0, 8}, .resource = resource, .mode = AccessMode::kDiscard};
      graph->add({.choice = graph->add_choice({&gpu, 1})}, graph->size() == 0 ? "a" : "b",
                 {&operand, 1});
    }
    return {graph, host_and_two_gpus(), {.check = true}};
  }
};

TEST_F(TwoTasks, TheCheckerRejectsAWaitThatCouldNeverEnd) {
  const CompiledGraph chain = plan(0, false);
  Layout layout = chain.layout();
  layout.waits = {{0, 1, 2}, {1, 0}};
  EXPECT_ERROR(kInvalidArgument, check(chain.graph(), layout), "would wait for ever");
}

TEST_F(TwoTasks, TheCheckerRejectsSharedScratchThatIsLiveTwice) {
  const CompiledGraph apart = plan(1, true);
  EXPECT_EQ(apart.layout().scratch.blocks.size(), 2);
  Layout layout = apart.layout();
  layout.scratch.of_resource = {0, 0};
  EXPECT_ERROR(kInvalidArgument, check(apart.graph(), layout), "\"b\"", "wait for task \"a\"");
}

TEST_F(TwoTasks, TheCheckerRejectsATaskThatIsLeftOut) {
  const CompiledGraph apart = plan(1, false);
  Layout layout = apart.layout();
  layout.pieces[0].lanes.back() = 1;
  EXPECT_ERROR(kInvalidArgument, check(apart.graph(), layout), "never runs");
}

TEST(Dependencies, SlidingReadsLeaveFewReadersToLookUp) {
  constexpr std::size_t kReads = 2000;
  Graph graph;
  graph.resources.push_back({.size = 2 * kReads});
  for (std::size_t step = 0; step < kReads; ++step) {
    const Operand read{
        .region = scheduler::linear(step, kReads), .resource = 0, .mode = AccessMode::kRead};
    graph.add({.choice = graph.add_choice(std::vector<DeviceId>{0})}, "", {&read, 1});
  }
  EXPECT_LT(find_dependencies(graph).exit_readers.items.size(), 100 * kReads);
}

}  // namespace
}  // namespace tideline::planning
