#include "scheduler/policies/place.h"

#include "base/errors.h"
#include "scheduler/policies/bounds.h"
#include "scheduler/policies/model.h"
#include "scheduler/policies/policies.h"

namespace tideline::policies {

Schedule place(const TaskGraph& graph, const Machine& machine, Policy policy) {
  const Model model(graph, machine);
  switch (policy) {
    case Policy::kDefault:
      return place_quickly(model);
    case Policy::kHeft:
      return place_by_heft(model);
    case Policy::kPeft:
      return place_by_peft(model);
    case Policy::kBest:
      return place_by_search(model);
  }
  throw_invalid("{} is not a placement policy", static_cast<int>(policy));
}

double makespan_bound(const TaskGraph& graph, const Machine& machine) {
  return makespan_bound(Model(graph, machine));
}

}  // namespace tideline::policies
