#pragma once

#include <cstddef>
#include <functional>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "tools/cli/command.h"
#include "tools/workloads/demand.h"
#include "tools/workloads/workload.h"

namespace tideline::cli {

/// The part of a command line that names a workload or a graph file, and gives its size.
class WorkloadChoice {
 public:
  using Factory = std::function<std::unique_ptr<workloads::Workload>(Runtime&)>;

  void declare(Options& options);

  const std::string& name() const { return name_; }
  /// The path of the graph file, or empty for a workload.
  std::string input_path() const;

  /// Checks the flags and the limits, and reads the file, with no device. Throws `UsageError` if
  /// any of them is wrong. The factory may be called once.
  Factory resolve(const workloads::Usage& usage) const;

 private:
  /// Throws if a flag was given that is not one of `flags`.
  void allow_only(std::initializer_list<std::string_view> flags) const;

  std::string name_;
  std::optional<std::size_t> size_;
  std::optional<std::size_t> tile_;
  std::optional<std::size_t> steps_;
  std::optional<std::size_t> chunks_;
  std::optional<double> seconds_;
  std::optional<std::size_t> bytes_;
};

}  // namespace tideline::cli
