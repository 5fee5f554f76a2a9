// WfFormat 1.0 to 1.4: one list of tasks, each with its parents, its files and its time. The keys
// tell the versions apart, so the reader does not need "schemaVersion".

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

/// A member whose key changed between versions. Some files have both, with the same value.
std::optional<JsonValue> find_either(JsonValue object, std::string_view newer,
                                     std::string_view older) {
  const std::optional<JsonValue> member = object.find(newer);
  return member ? member : object.find(older);
}

class LegacyWorkflowParser {
 public:
  LegacyWorkflowParser(JsonValue root, Warnings& warnings)
      : root_(root), workflow_(root.at("workflow")), warnings_(warnings) {
    const std::optional<JsonValue> tasks = find_either(workflow_, "tasks", "jobs");
    if (!tasks)
      throw_at(workflow_.line(), R"(the workflow has no "specification", "tasks" or "jobs")");
    entries_ = tasks->items();
  }

  TaskGraph parse() && {
    for (const JsonValue& entry : entries_) ++tasks_named_[entry.at("name").text()];
    for (const JsonValue& entry : entries_) read_task(entry);
    for (const auto& [file, task, line] : inputs_) file->add_reader(task, line, builder_);
    for (TaskIndex task = 0; task < entries_.size(); ++task) read_relatives(task);
    check_unknown_keys();
    return std::move(builder_).finish(Format::kWfFormat);
  }

 private:
  struct Input {
    const WorkflowFile* file;
    TaskIndex task;
    Line line;
  };

  bool is_shared(std::string_view name) const {
    const auto found = tasks_named_.find(name);
    return found != tasks_named_.end() && found->second > 1;
  }

  /// A task's id is its name. Nextflow gives all tasks of a process one name, so such tasks get the
  /// id "NAME_ID", as in WfFormat 1.5.
  std::string id_of(JsonValue entry) const {
    std::string name(entry.at("name").text());
    const std::optional<JsonValue> id = is_shared(name) ? entry.find("id") : std::nullopt;
    if (id) name.append("_").append(id->text());
    return name;
  }

  void read_task(JsonValue entry) {
    const std::string id = id_of(entry);
    const std::optional<JsonValue> runtime = find_either(entry, "runtimeInSeconds", "runtime");
    if (!runtime && !std::exchange(has_warned_of_runtime_, true))
      warnings_.add(entry.line(), "task {} has no runtime; each such task costs 1", quote(id));
    const double cost = runtime ? runtime->quantity("the runtime of task", id) : 1;
    const TaskIndex task = builder_.add_task({.id = id, .cost = cost}, entry.line());
    for (const JsonValue& file : entry.optional_items("files")) read_file(file, task);
  }

  /// A file's first mention gives its size. The schemas before 1.4 call that a number of KB, but
  /// the published workflows and the converter of WfCommons have bytes.
  void read_file(JsonValue entry, TaskIndex task) {
    const std::optional<JsonValue> folder = entry.find("path");
    std::string name(folder ? folder->text() : "");
    name += entry.at("name").text();
    const std::optional<JsonValue> size = find_either(entry, "sizeInBytes", "size");
    if (!size) throw_at(entry.line(), R"(file {} has no "sizeInBytes" or "size")", quote(name));
    WorkflowFile& file =
        files_.try_emplace(name, size->quantity("the size of file", name)).first->second;

    const std::string_view link = entry.at("link").text();
    if (is_same_name(link, "input")) {
      inputs_.push_back({&file, task, entry.line()});
    } else if (is_same_name(link, "output")) {
      file.add_writer(task, builder_);
    } else {
      throw_at(entry.line(), R"(the link of file {} is {}, and must be "input" or "output")",
               quote(name), quote(link));
    }
  }

  void read_relatives(TaskIndex task) {
    for (const JsonValue& name : entries_[task].optional_items("parents")) {
      if (const auto parent = task_called(name)) builder_.add_edge({*parent, task}, name.line());
    }
    for (const JsonValue& name : entries_[task].optional_items("children")) {
      if (const auto child = task_called(name)) builder_.add_edge({task, *child}, name.line());
    }
  }

  /// The task with this name. Empty if several tasks have the name.
  std::optional<TaskIndex> task_called(JsonValue name) {
    if (!is_shared(name.text())) return builder_.find(name.text(), name.line());
    if (!std::exchange(has_warned_of_shared_name_, true)) {
      warnings_.add(name.line(),
                    "several tasks are named {}; a parent or child with such a name makes no "
                    "edge, so only files link those tasks",
                    quote(name.text()));
    }
    return std::nullopt;
  }

  void check_unknown_keys() {
    // The format has these lists too. Looking them up makes them known.
    workflow_.find("machines");
    for (const JsonValue& entry : entries_) entry.find("arguments");

    check_unread_edges(builder_, {workflow_, entries_, std::span(&root_, 1)}, "parents");
    warn_if_renamed(entries_, {"parents", "children"}, ValueShape::kList, warnings_);
    warn_if_renamed(entries_, {"files"}, ValueShape::kList, warnings_);
  }

  const JsonValue root_;
  const JsonValue workflow_;
  Warnings& warnings_;
  std::vector<JsonValue> entries_;  // By task.
  GraphBuilder builder_;
  std::unordered_map<std::string_view, std::size_t> tasks_named_;
  std::unordered_map<std::string, WorkflowFile> files_;
  std::vector<Input> inputs_;  // Kept until all writers are known.
  bool has_warned_of_runtime_ = false;
  bool has_warned_of_shared_name_ = false;
};

}  // namespace

TaskGraph parse_legacy_wfformat(JsonValue root, Warnings& warnings) {
  return LegacyWorkflowParser(root, warnings).parse();
}

}  // namespace tideline::graphs
