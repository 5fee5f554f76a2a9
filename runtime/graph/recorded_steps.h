#pragma once

#include <tideline/graph.h>

#include "runtime/graph/recorder.h"
#include "runtime/submission/expansion.h"

namespace tideline {

/// Records the steps of a task as consecutive tasks of its graph.
class NodeBuilder::Steps final : public StepSink {
 public:
  explicit Steps(const NodeBuilder& task) : step_(task) {}

  void begin(std::span<const scheduler::Use> uses, std::size_t awaited_steps) override;
  detail::View make_partial(std::size_t count, const scheduler::Reducer& reducer,
                            const detail::TaskSpec& spec, const std::string& name) override;
  void add(const detail::TaskSpec& spec, const detail::LaunchWork& work, Role role) override;
  void add(const detail::TaskSpec& spec, const detail::ClosureWork& work) override;

  /// After the last step: the node that stands for the task's work.
  Node node() const { return node_; }

 private:
  template <class Work>
  void add_work(const detail::TaskSpec& spec, const Work& work);
  /// A builder with no edges.
  NodeBuilder builder_for(const detail::TaskSpec& spec) const;

  NodeBuilder step_;  // It has the task's edges.
  detail::Recorder::Lock lock_;
  Node node_;
};

}  // namespace tideline
