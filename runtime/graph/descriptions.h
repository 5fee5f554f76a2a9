#pragma once

#include <string>

#include <tideline/plan.h>

#include "scheduler/planning/graph.h"

/// Graphs and plans as text, for people and for Graphviz.
namespace tideline {

std::string to_dot(const planning::Graph& recorded);
std::string to_dot(const PlanLayout& layout);

/// A line for each piece, and one for each of its tasks.
std::string describe_pieces(const PlanLayout& layout);

}  // namespace tideline
