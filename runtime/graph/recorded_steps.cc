#include "runtime/graph/recorded_steps.h"

#include "runtime/submission/checks.h"

namespace tideline {

void NodeBuilder::Steps::begin(std::span<const scheduler::Use>, std::size_t) {
  step_.recorder_->check(step_.nodes_);
  lock_ = step_.recorder_->lock();
}

detail::View NodeBuilder::Steps::make_partial(std::size_t count, const scheduler::Reducer& reducer,
                                              const detail::TaskSpec& spec,
                                              const std::string& name) {
  detail::View view =
      create_view(step_.recorder_->scheduler(), count, reducer.size,
                  {.alignment = reducer.size, .is_zeroed = false, .is_placeholder = true});
  view.buffer->set_name(name);
  step_.recorder_->recorded().own(view.buffer);
  // Scratch starts as zeros.
  if (const scheduler::FillPattern identity = reducer.identity();
      identity.storage != scheduler::FillPattern().storage)
    builder_for(spec).add(detail::FillWork{view, identity.bytes()});
  return view;
}

void NodeBuilder::Steps::add(const detail::TaskSpec& spec, const detail::LaunchWork& work,
                             Role role) {
  if (role == Role::kWork) return add_work(spec, work);
  builder_for(spec).add(work);
}

void NodeBuilder::Steps::add(const detail::TaskSpec& spec, const detail::ClosureWork& work) {
  add_work(spec, work);
}

template <class Work>
void NodeBuilder::Steps::add_work(const detail::TaskSpec& spec, const Work& work) {
  step_.spec_ = spec;
  const Node node = step_.add(work);
  node_ = node_ ? detail::Recorder::span(node_, node) : node;
}

NodeBuilder NodeBuilder::Steps::builder_for(const detail::TaskSpec& spec) const {
  NodeBuilder builder(*step_.recorder_, {}, {});
  builder.spec_ = spec;
  return builder;
}

}  // namespace tideline
