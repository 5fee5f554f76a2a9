#include "scheduler/replay/piece_contents.h"

#include <algorithm>
#include <cstdint>
#include <functional>
#include <map>
#include <string_view>
#include <utility>

#include "base/errors.h"
#include "base/label.h"
#include "devices/compiler/format/kernel_description.h"
#include "scheduler/execution/bodies/launch.h"
#include "scheduler/machine/workload.h"

namespace tideline::scheduler {
namespace {

using planning::NodeId;

/// Each traced run repeats the list, so it must be short.
constexpr std::size_t kMostNames = 32;

/// Some tasks of a piece.
struct Tally {
  void add(const Tally& other) {
    if (count == 0 || other.longest_seconds > longest_seconds) {
      longest = other.longest;
      longest_name = other.longest_name;
      longest_seconds = other.longest_seconds;
    }
    count += other.count;
    seconds += other.seconds;
  }

  std::size_t count = 0;
  double seconds = 0;
  NodeId longest = 0;
  std::string_view longest_name = {};
  double longest_seconds = 0;
};
using Tallies = std::map<std::string_view, Tally>;

const LaunchBody* launch_of(Body* body, const Device& device) {
  if (const auto* choice = dynamic_cast<const LaunchChoice*>(body))
    body = &choice->on(device.core());
  return dynamic_cast<const LaunchBody*>(body);
}

double expected_seconds(const planning::Graph& graph, NodeId id, const LaunchBody* launch,
                        const Device& device) {
  const planning::Node& node = graph.nodes[id];
  if (node.workload != nullptr) {
    const Prediction prediction = node.workload->on(device);
    if (prediction.basis != Basis::kGuessed) return prediction.seconds;
  }
  if (node.seconds >= 0) return node.seconds;
  double bytes = 0;
  for (const std::uint32_t operand : graph.operands_of[id])
    bytes += static_cast<double>(graph.operands[operand].region.bytes());
  if (launch != nullptr) {
    // A kernel computes besides, and may loop over its data.
    constexpr double kLeastBytes = 4096;
    const auto& portable = launch->kernel().portable;
    bytes = (bytes + kLeastBytes) * (portable && portable->is_brief ? 2 : 16);
  }
  return bytes * 1e-9 / device.speed().width;
}

/// Names that differ only from the first digit on, as gemm(1,2) and gemm(3,4), have one stem.
std::string_view stem_of(std::string_view name) {
  const std::size_t digit = name.find_first_of("0123456789");
  if (digit == std::string_view::npos) return name;
  const std::string_view stem = name.substr(0, digit);
  return stem.substr(0, stem.find_last_not_of(" ([_#:.-") + 1);
}

}  // namespace

PieceContents PieceContents::of(const planning::Graph& graph, const planning::Layout& layout,
                                planning::PieceId piece, const Devices& devices) {
  const planning::Piece& nodes = layout.pieces[piece];
  Tallies by_name;
  for (std::uint32_t position = nodes.begin; position < nodes.end; ++position) {
    const NodeId id = layout.order[position];
    const Device& device = *devices[layout.device_of(id)];
    const LaunchBody* const launch = launch_of(graph.nodes[id].body, device);
    std::string_view name = graph.name(id);
    if (name.empty() && launch != nullptr) name = launch->kernel().name;
    const double seconds = expected_seconds(graph, id, launch, device);
    by_name[name].add({1, seconds, id, name, seconds});
  }
  Tallies by_stem;
  for (const auto& [name, tally] : by_name) by_stem[stem_of(name)].add(tally);

  const Tallies& listed = by_name.size() <= kMostNames ? by_name : by_stem;
  std::vector<std::pair<std::string_view, Tally>> ranked(listed.begin(), listed.end());
  std::ranges::stable_sort(ranked, std::greater(), [&](const auto& entry) {
    return std::pair(by_stem.at(stem_of(entry.first)).seconds, entry.second.seconds);
  });
  ranked.resize(std::min(ranked.size(), kMostNames));

  const Tally& first = ranked.front().second;
  PieceContents contents{
      str_format("{} and {} more of a plan",
                 task_label(first.longest_name, graph.nodes[first.longest].location),
                 nodes.size() - 1),
      {}};
  contents.tasks.reserve(ranked.size());
  for (const auto& [name, tally] : ranked)
    contents.tasks.push_back({std::string(name.empty() ? "task" : name), tally.count});
  return contents;
}

}  // namespace tideline::scheduler
