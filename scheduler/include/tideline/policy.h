#pragma once

namespace tideline {

/// How a recorded graph's tasks are placed. Each policy gives the same answer for the same input.
enum class Policy {
  kDefault,  ///< Takes near-linear time, and keeps neighbouring tasks together.
  kHeft,     ///< Heterogeneous Earliest Finish Time, with insertion.
  kPeft,     ///< Predict Earliest Finish Time, which looks ahead to a task's successors.
  kBest,     ///< The shortest of the others, improved by a search with a fixed number of steps.
};

}  // namespace tideline
