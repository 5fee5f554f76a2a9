#pragma once

#include <string>

#include <tideline/trace.h>

/// The functions that read a `Trace`.
namespace tideline::trace {

/// Throws if an index is out of range, or if a span ends before it starts.
void check(const Trace& trace);

/// The results of `Trace::json` and `Trace::report`. The trace must have passed `check`.
std::string to_json(const Trace& trace);
std::string to_report(const Trace& trace);

/// The group's name, or its kind if it has none.
std::string name_of(const Trace::Group& group);

/// As in "cuda:0", or "rank 3: cuda:0".
std::string device_label(const std::string& process, const std::string& device);

}  // namespace tideline::trace
