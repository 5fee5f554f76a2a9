#pragma once

#include <cstddef>

#include "tools/graphs/builder.h"

namespace tideline::graphs {

/// A file that the tasks of a WfFormat workflow write and read. All its writers must be added
/// before its first reader.
class WorkflowFile {
 public:
  explicit WorkflowFile(double size = 0) : size_(size) {}

  void add_writer(TaskIndex task, GraphBuilder& builder) {
    if (writers_ != 0 && last_writer_ == task) return;
    ++writers_;
    last_writer_ = task;
    builder.task(task).output_size += size_;
  }

  /// Adds an edge from the file's writer. With several writers the workflow does not say whose
  /// version is read, so the file then counts as an input of the workflow.
  void add_reader(TaskIndex task, Line line, GraphBuilder& builder) const {
    if (writers_ == 1 && last_writer_ != task) {
      builder.add_edge({last_writer_, task, size_}, line);
    } else {
      builder.task(task).input_size += size_;
    }
  }

 private:
  double size_;
  std::size_t writers_ = 0;
  TaskIndex last_writer_ = 0;
};

}  // namespace tideline::graphs
