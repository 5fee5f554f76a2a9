#include <deque>
#include <memory>

#include <oneapi/tbb/flow_graph.h>
#include <oneapi/tbb/task_arena.h>

#include "benchmarks/peers/peers.h"

namespace tideline::benchmarks {
namespace {

namespace flow = tbb::flow;

/// A dependency graph of `continue_node`s.
template <class Policy>
class FlowGraph {
 public:
  FlowGraph(const TaskGraph& graph, std::size_t threads)
      : cells_(graph), arena_(static_cast<int>(threads)) {
    arena_.execute([&] { graph_.reset(); });  // This attaches it to the arena.
    for (const std::vector<std::uint32_t>& earlier : graph.edges()) {
      Node& node = nodes_.emplace_back(
          graph_, [this, &task = graph.tasks()[nodes_.size()]](const flow::continue_msg&) noexcept {
            cells_.perform(task);
          });
      for (const std::uint32_t other : earlier) flow::make_edge(nodes_[other], node);
      if (earlier.empty()) sources_.push_back(&node);
    }
  }

  double run() {
    return cells_.time_and_check([&] {
      arena_.execute([&] {
        for (Node* source : sources_) source->try_put({});
        graph_.wait_for_all();
      });
    });
  }

 private:
  using Node = flow::continue_node<flow::continue_msg, Policy>;

  Cells cells_;
  tbb::task_arena arena_;
  flow::graph graph_;
  std::deque<Node> nodes_;
  std::vector<Node*> sources_;
};

}  // namespace

Round flow_graph_replay(const TaskGraph& graph, std::size_t threads) {
  return
      [peer = std::make_shared<FlowGraph<flow::queueing>>(graph, threads)] { return peer->run(); };
}

Round lightweight_flow_graph_replay(const TaskGraph& graph, std::size_t threads) {
  return [peer = std::make_shared<FlowGraph<flow::lightweight>>(graph, threads)] {
    return peer->run();
  };
}

}  // namespace tideline::benchmarks
