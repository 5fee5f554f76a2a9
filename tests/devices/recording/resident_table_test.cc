// What a resident kernel is made from and what it reads, checked with no GPU.

#include <bit>
#include <cstring>
#include <map>
#include <random>

#include "devices/backends/cuda/resident/segments.h"
#include "devices/backends/cuda/resident/table.h"
#include "devices/compiler/compiler.h"
#include "devices/compiler/format/protocol.h"
#include "scheduler/planning/checker.h"
#include "tests/support/errors.h"

namespace tideline::test {
namespace {

namespace resident = cuda::resident;
namespace abi = resident::abi;
using Ids = std::vector<std::uint32_t>;

class PretendKernel final : public backend::Function {
 public:
  PretendKernel(const std::string& name, const Image& source) {
    compiler::CompiledProgram program =
        compiler::compile_to_ptx(source, 75, /*checks_bounds=*/false);
    info_ = {.name = name, .module = std::make_shared<std::string>(std::move(program.module))};
  }
};

/// Each task is one launch, whose arguments are its `salt`.
struct PretendGraph final : backend::CommandGraph {
  struct Task {
    Ids waits = {};
    std::size_t groups = 1;
    std::uint64_t salt = 0;
    const PretendKernel* kernel = nullptr;
  };

  std::size_t size() const override { return tasks.size(); }
  std::span<const std::uint32_t> waits(std::size_t task) const override {
    return tasks[task].waits;
  }
  void write(std::size_t task, backend::CommandSink& sink) const override {
    const auto& [waits, groups, salt, kernel] = tasks[task];
    sink.launch(kernel != nullptr ? *kernel : usual, {{groups}, {32}},
                std::as_bytes(std::span(&salt, 1)));
  }

  PretendKernel usual{"k", portable("kernel void k(ulong salt) {}")};
  std::vector<Task> tasks;
};

PretendGraph random_pretend_graph(std::mt19937& random) {
  PretendGraph command_graph;
  const std::size_t size = 1 + random() % 400;
  const std::size_t reach = 1 + random() % size;
  for (std::uint32_t task = 0; task < size; ++task) {
    Ids waits(task == 0 ? 0 : random() % (random() % 50 == 0 ? 600 : 4));
    for (std::uint32_t& earlier : waits) {
      earlier =
          task - 1 - static_cast<std::uint32_t>(random() % std::min<std::size_t>(task, reach));
    }
    command_graph.tasks.push_back({waits, random() % 4 == 0 ? random() % 9 : 1, random()});
  }
  return command_graph;
}

template <class T>
T read_at(std::span<const std::byte> bytes, std::size_t offset) {
  T value;
  std::memcpy(&value, &bytes[offset], sizeof(T));
  return value;
}

/// Reads `bytes` as the kernel does, into a plan with a node for each step, and has the plan
/// checker prove that all steps of each task follow all steps of its predecessors.
void check_table(const PretendGraph& command_graph, const resident::Table& table,
                 std::span<const std::byte> bytes) {
  planning::Graph graph;
  planning::Layout layout;
  layout.pieces = {{.lanes = {0}}};
  layout.piece_waits.close();
  std::map<std::size_t, planning::NodeId> node_at;
  std::map<unsigned, Ids> raisers;
  std::vector<std::vector<abi::Wait>> waits;
  for (std::size_t lane = 0; lane < table.lanes(); ++lane) {
    for (abi::Page page = read_at<abi::Lane>(bytes, lane * sizeof(abi::Lane)).first;
         page.bytes != 0; page = read_at<abi::Page>(bytes, page.offset)) {
      ASSERT_LE(page.bytes, abi::kMostPageBytes);
      ASSERT_EQ(page.offset % abi::kAlignment, 0);
      for (std::size_t at = page.offset + sizeof(abi::Page); at < page.offset + page.bytes;) {
        const auto step = read_at<abi::Step>(bytes, at);
        layout.order.push_back(node_at[at] = graph.add({}, "step", {}));
        raisers[step.timeline].push_back(node_at[at]);
        waits.emplace_back(step.head.waits);
        for (std::size_t i = 0; i < step.head.waits; ++i) {
          waits.back()[i] = read_at<abi::Wait>(bytes, at + sizeof(step) + i * sizeof(abi::Wait));
        }
        at += step.head.bytes;
      }
    }
    layout.pieces[0].lanes.push_back(layout.pieces[0].end = static_cast<unsigned>(graph.size()));
  }
  for (planning::NodeId node = 0; node < graph.size(); ++node) {
    // No lane steals work here, so the order within a lane counts as a wait.
    if (!std::ranges::binary_search(layout.pieces[0].lanes, node)) {
      layout.waits.items.push_back(node - 1);
    }
    for (const auto& [timeline, shares] : waits[node]) {
      ASSERT_LT(timeline, table.timelines());
      ASSERT_EQ(shares, raisers[timeline].size());
      for (const planning::NodeId raiser : raisers[timeline]) layout.waits.items.push_back(raiser);
    }
    layout.waits.close();
  }

  for (std::size_t task = 0; task < command_graph.size(); ++task) {
    unsigned share = 0;
    for (const std::uint32_t at : table.steps_of(task)) {
      const auto step = read_at<abi::Step>(bytes, at);
      ASSERT_EQ(step.share, share++);
      ASSERT_EQ(step.shares, table.steps_of(task).size());
      ASSERT_EQ(step.shape.groups[0], command_graph.tasks[task].groups);
      ASSERT_EQ(read_at<std::uint64_t>(bytes, at + abi::arguments_offset(step.head.waits)),
                command_graph.tasks[task].salt);
      for (const std::uint32_t earlier : command_graph.waits(task)) {
        for (const std::uint32_t other : table.steps_of(earlier)) {
          graph.edges.emplace_back(node_at.at(other), node_at.at(at));
        }
      }
    }
    ASSERT_NE(share, 0);
  }
  planning::check(graph, layout);
}

TEST(ResidentTable, PassesThePlanCheckerAlsoAfterChanges) {
  for (unsigned seed = 0; seed < 40; ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    std::mt19937 random(seed);
    PretendGraph command_graph = random_pretend_graph(random);
    resident::Launches launches(command_graph);
    const std::size_t most = std::array{1, 3, 24, 512}[seed % 4];
    resident::Table table(launches, resident::assign_lanes(command_graph, launches, most), {});
    ASSERT_LE(table.lanes(), most);

    std::vector<std::byte> on_device(table.bytes().size());
    for (std::size_t round = 0; round < 2; ++round) {
      for (const auto& [begin, end] : table.take_changes()) {
        ASSERT_GE(begin, round * table.lanes() * sizeof(abi::Lane));
        std::memcpy(&on_device[begin], &table.bytes()[begin], end - begin);
      }
      check_table(command_graph, table, on_device);
      for (std::size_t task = random() % 9; task < command_graph.size();
           task += 1 + random() % 99) {
        command_graph.tasks[task].groups /= 2;
        command_graph.tasks[task].salt = random();
        ASSERT_TRUE(launches.update(command_graph, task));
        table.update(launches, task);
      }
    }
  }
}

TEST(ResidentTable, FailsTheCheckerWhenAnEdgeIsMissing) {
  PretendGraph command_graph;
  command_graph.tasks = {{}, {}, {{0}}};
  const resident::Launches launches(command_graph);
  const resident::Table table(launches, resident::assign_lanes(command_graph, launches, 8), {});
  command_graph.tasks[2].waits = {0, 1};
  EXPECT_ERROR(kInvalidArgument, check_table(command_graph, table, table.bytes()), "nothing makes");
}

TEST(ResidentTable, HoldsTheFlagsWritersUntilAllLanesHaveReadIt) {
  PretendGraph command_graph;
  command_graph.tasks = {{}, {{}, 2}};
  const resident::Launches launches(command_graph);
  const resident::Table table(launches, resident::assign_lanes(command_graph, launches, 8), Ids{0});
  const std::uint32_t writer = table.steps_of(0)[0];
  ASSERT_EQ(read_at<abi::Step>(table.bytes(), writer).head.waits, 1);
  const auto wait = read_at<abi::Wait>(table.bytes(), writer + sizeof(abi::Step));
  EXPECT_EQ(wait.timeline, abi::kRoundBegan);
  EXPECT_EQ(wait.shares, 3);
}

TEST(ResidentLanes, AreAsFewAsTheGraphIsWide) {
  PretendGraph command_graph;  // Layers that fan out to 12 tasks of 2 groups, and back in.
  command_graph.tasks = {{}};
  for (std::uint32_t root = 0; root < 100; root += 13) {
    Ids shards;
    for (std::uint32_t shard = root + 1; shard <= root + 12; ++shard) {
      command_graph.tasks.push_back({{root}, 2});
      shards.push_back(shard);
    }
    command_graph.tasks.push_back({shards});
  }
  resident::Launches launches(command_graph);
  EXPECT_EQ(resident::assign_lanes(command_graph, launches, 512).count, 24);
  EXPECT_FALSE(resident::assign_lanes(command_graph, launches, 24).is_crowded);
  EXPECT_TRUE(resident::assign_lanes(command_graph, launches, 23).is_crowded);

  command_graph.tasks[1].groups = 3;
  EXPECT_FALSE(launches.update(command_graph, 1)) << "it has outgrown its lanes";
  EXPECT_EQ(resident::assign_lanes(command_graph, launches, 512).count, 25);
}

/// `width` chains that never meet.
PretendGraph pretend_chains(std::uint32_t width, std::uint32_t tasks, std::size_t groups) {
  PretendGraph command_graph;
  for (std::uint32_t task = 0; task < tasks; ++task) {
    command_graph.tasks.push_back({task < width ? Ids{} : Ids{task - width}, groups});
  }
  return command_graph;
}

TEST(ResidentLanes, GainUnlessFewChainsCrossThemAtEachStep) {
  const auto gain = [](const PretendGraph& command_graph) {
    return resident::expected_gain(
               resident::assign_lanes(command_graph, resident::Launches(command_graph), 132))
        .count();
  };
  EXPECT_GT(gain(pretend_chains(1, 1000, 1)), 0);
  EXPECT_GT(gain(pretend_chains(500, 1000, 1)), 0);
  EXPECT_LT(gain(pretend_chains(1, 1000, 32)), 0);
  EXPECT_LT(gain(pretend_chains(2, 1000, 32)), 0);
  EXPECT_GT(gain(pretend_chains(4, 1000, 32)), 0);
}

TEST(ResidentTable, DividesEveryLocalIdExactly) {
  unsigned wrong = 0;
  for (unsigned size = 1; size <= 1024; ++size) {
    for (unsigned id = 0; id < 1024; ++id)
      wrong += abi::Reciprocal::of(size).divide(id) != id / size ? 1 : 0;
  }
  EXPECT_EQ(wrong, 0);
}

/// The expected result, computed from the definition, for up to 64 tasks.
std::vector<resident::Segment> segments_of_one_group(const PretendGraph& command_graph) {
  std::vector<std::uint64_t> ancestors(command_graph.size());
  for (std::size_t task = 0; task < command_graph.size(); ++task) {
    for (const std::uint32_t earlier : command_graph.waits(task))
      ancestors[task] |= ancestors[earlier] | std::uint64_t{1} << earlier;
  }
  const auto is_cut = [&](std::uint32_t at) {
    return std::ranges::all_of(std::span(ancestors).subspan(at),
                               [&](std::uint64_t set) { return std::countr_one(set) >= int(at); });
  };
  std::vector<resident::Segment> segments;
  for (std::uint32_t begin = 0, end = 0; begin < command_graph.size(); begin = end + 1) {
    for (end = begin; end < command_graph.size() && command_graph.tasks[end].groups == 1;) ++end;
    resident::Segment segment{begin, end};
    while (segment.size() != 0 && !is_cut(segment.begin)) ++segment.begin;
    while (segment.size() != 0 && !is_cut(segment.end)) --segment.end;
    if (segment.size() > 1) segments.push_back(segment);
  }
  return segments;
}

TEST(ResidentSegments, EndOnlyWhereNothingRunsBesideThem) {
  std::size_t found = 0;
  for (unsigned seed = 0; seed < 300; ++seed) {
    std::mt19937 random(seed);
    PretendGraph command_graph;
    const std::size_t size = 1 + random() % 60;
    for (std::uint32_t task = 0; task < size; ++task) {
      Ids waits(task == 0 || random() % 100 == 0 ? 0 : 1 + random() % 6);
      for (std::uint32_t& earlier : waits)
        earlier = task - 1 - static_cast<std::uint32_t>(random() % std::min(task, 3U));
      command_graph.tasks.push_back({waits, random() % 8 == 0 ? 2U : 1U});
    }
    const std::vector<resident::Segment> segments = resident::find_segments(command_graph, 1);
    ASSERT_TRUE(segments == segments_of_one_group(command_graph)) << "seed " << seed;
    found += segments.size();
  }
  EXPECT_GT(found, 100);
}

TEST(ResidentSegments, AreTheLongestFewAndKeepTheirOwnEdges) {
  PretendGraph command_graph = pretend_chains(1, 1000, 1);
  for (std::size_t task = 0; task < 500; task += 4) command_graph.tasks[task].groups = 2;
  const std::vector<resident::Segment> segments = resident::find_segments(command_graph, 1);
  ASSERT_EQ(segments.size(), resident::kMostSegments);
  ASSERT_TRUE(segments.back() == (resident::Segment{497, 1000}));

  const resident::SegmentView view(command_graph, segments.back());
  EXPECT_THAT(view.waits(0), testing::IsEmpty());
  EXPECT_THAT(view.waits(2), testing::ElementsAre(1));
  EXPECT_EQ(view.select(Ids{496, 497, 999}), (Ids{0, 502}));
}

TEST(ResidentSource, CompilesKernelsWhoseNamesAndMacrosClash) {
  const Image first = portable(R"(
    #define N 1
    #undef INT_MAX
    #define INT_MAX 3
    typedef struct { char c; double d; } Pair;
    int helper(void) { return N; }
    kernel void main(global const float* restrict in, global float* restrict out, Pair pair) {
      local float terms[64];
      terms[get_local_id(0)] = sin(in[get_global_linear_id()]) + pair.d;
      barrier(CLK_LOCAL_MEM_FENCE);
      out[get_group_id(1)] = terms[helper()];
    }
    kernel void new(void) {})");
  const Image second = portable(R"(
    #ifdef N
    #error the other source has left a macro behind
    #endif
    _Static_assert(INT_MAX > 3 && M == 2, "");
    int helper(void) { return M; }
    #define DEFINE(name) kernel __attribute__((reqd_work_group_size(8, 1, 1))) \
      void name(volatile global int* x, local int* y) { atomic_add(x, y[helper()]); }
    DEFINE(main))",
                                {.defines = {{"M", "2"}}});
  const PretendKernel kernels[] = {{"main", first}, {"new", first}, {"main", second}};
  PretendGraph command_graph;
  for (const PretendKernel& kernel : kernels) command_graph.tasks.push_back({.kernel = &kernel});

  // The sources come in either order.
  std::vector<compiler::EmbeddedKernel> embedded = resident::Launches(command_graph).kernels();
  for (const int architecture : {75, 90}) {
    EXPECT_THAT(compiler::compile_resident(embedded, 256, architecture),
                testing::HasSubstr(std::string(compiler::kResidentEntry)));
    std::ranges::reverse(embedded);
  }
}

}  // namespace
}  // namespace tideline::test
