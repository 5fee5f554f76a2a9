// WfFormat 1.5, of WfCommons: tasks with parents, children and files, and a record of their times.

#include <optional>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "tools/graphs/builder.h"
#include "tools/graphs/formats.h"
#include "tools/graphs/text.h"
#include "tools/graphs/unknown_keys.h"
#include "tools/graphs/workflow_file.h"

namespace tideline::graphs {
namespace {

/// The workflow's files by id.
class Files {
 public:
  explicit Files(const std::vector<JsonValue>& entries) : listed_(!entries.empty()) {
    for (const JsonValue& entry : entries) {
      const std::string_view id = entry.at("id").text();
      const double size = entry.at("sizeInBytes").quantity("the size of file", id);
      if (!files_.emplace(id, WorkflowFile(size)).second) {
        throw_at(entry.line(), "duplicate file {}", quote(id));
      }
    }
  }

  /// The list of files is optional. Without it, every file is empty.
  WorkflowFile& named(JsonValue id) {
    if (listed_ && !files_.contains(id.text())) {
      throw_at(id.line(), "unknown file {}", quote(id.text()));
    }
    return files_[id.text()];
  }

 private:
  bool listed_;
  std::unordered_map<std::string_view, WorkflowFile> files_;
};

void read_dependencies(JsonValue entry, TaskIndex task, Files& files, GraphBuilder& builder) {
  for (const JsonValue& id : entry.optional_items("parents")) {
    builder.add_edge({builder.find(id.text(), id.line()), task}, id.line());
  }
  for (const JsonValue& id : entry.optional_items("children")) {
    builder.add_edge({task, builder.find(id.text(), id.line())}, id.line());
  }
  for (const JsonValue& id : entry.optional_items("inputFiles")) {
    files.named(id).add_reader(task, id.line(), builder);
  }
}

void read_runtimes(JsonValue execution, GraphBuilder& builder) {
  std::vector<bool> timed(builder.size());
  for (const JsonValue& entry : execution.at("tasks").items()) {
    const std::string_view id = entry.at("id").text();
    const TaskIndex task = builder.find(id, entry.line());
    if (timed[task]) throw_at(entry.line(), "duplicate task {} in \"execution\"", quote(id));
    timed[task] = true;
    builder.task(task).cost = entry.at("runtimeInSeconds").quantity("the runtime of task", id);
  }
  for (TaskIndex task = 0; task < timed.size(); ++task) {
    if (timed[task]) continue;
    throw_at(execution.line(), "\"execution\" lacks task {}", quote(builder.task(task).id));
  }
}

}  // namespace

TaskGraph parse_wfformat(JsonValue root, Warnings& warnings) {
  const JsonValue workflow = root.at("workflow");
  const JsonValue specification = workflow.at("specification");
  Files files(specification.optional_items("files"));
  const std::vector<JsonValue> entries = specification.at("tasks").items();

  GraphBuilder builder;
  for (const JsonValue& entry : entries) {
    // The cost stays 1 if the workflow has never been run.
    const TaskIndex task =
        builder.add_task({.id = std::string(entry.at("id").text()), .cost = 1}, entry.line());
    for (const JsonValue& id : entry.optional_items("outputFiles")) {
      files.named(id).add_writer(task, builder);
    }
  }
  for (TaskIndex task = 0; task < entries.size(); ++task) {
    read_dependencies(entries[task], task, files, builder);
  }
  if (const auto execution = workflow.find("execution")) read_runtimes(*execution, builder);

  const JsonValue outer[] = {workflow, root};
  check_unread_edges(builder, {specification, entries, outer}, "parents");
  warn_if_renamed(entries, {"parents", "children"}, ValueShape::kList, warnings);
  warn_if_renamed(entries, {"inputFiles"}, ValueShape::kList, warnings);
  warn_if_renamed(entries, {"outputFiles"}, ValueShape::kList, warnings);
  warn_if_renamed(specification, "files", ValueShape::kList, warnings);
  warn_if_renamed(workflow, "execution", ValueShape::kObject, warnings);
  return std::move(builder).finish(Format::kWfFormat);
}

}  // namespace tideline::graphs
