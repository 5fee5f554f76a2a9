// The Standard Task Graph format: a count of tasks, then a row for each task with its id, its cost
// and its number of predecessors, and then the predecessors.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>
#include <string>
#include <unordered_set>
#include <utility>
#include <vector>

#include "tools/graphs/builder.h"
#include "tools/graphs/formats.h"
#include "tools/graphs/limits.h"
#include "tools/graphs/text.h"

namespace tideline::graphs {
namespace {

/// The lines that are neither blank nor a comment, split into fields.
class Rows {
 public:
  explicit Rows(std::string_view text) : rest_(text) {}

  /// Moves to the next row. At the end it returns false, and stays on the last row's line.
  bool next() {
    fields_.clear();
    while (fields_.empty() && !rest_.empty()) {
      const std::string_view row = rest_.substr(0, rest_.find('\n'));
      rest_.remove_prefix(std::min(row.size() + 1, rest_.size()));
      ++lines_read_;
      split(row.substr(0, row.find('#')));
    }
    if (fields_.empty()) return false;
    line_ = Line{lines_read_};
    return true;
  }

  Line line() const { return line_; }
  std::size_t size() const { return fields_.size(); }
  std::string_view operator[](std::size_t field) const { return fields_[field]; }

  /// The field as a whole number that is not negative.
  std::uint64_t whole(std::size_t field, std::string_view what) const {
    const std::optional<double> value = parse_number(fields_[field]);
    if (!value || *value < 0 || *value >= 0x1p53 || *value != std::floor(*value)) {
      throw_at(line_, "{} must be a whole number, and is {}", what, quote(fields_[field]));
    }
    return static_cast<std::uint64_t>(*value);
  }

 private:
  void split(std::string_view row) {
    // Quotes count as blanks, for numbers that were written as strings.
    constexpr std::string_view kBlanks = " \t\v\f\"";
    for (std::size_t at = row.find_first_not_of(kBlanks); at != std::string_view::npos;) {
      const std::size_t end = row.find_first_of(kBlanks, at);
      if (fields_.size() > 2 * kMaxTasks + 3) throw_at(Line{lines_read_}, "the row is too long");
      fields_.push_back(row.substr(at, end - at));
      at = row.find_first_not_of(kBlanks, end);
    }
  }

  std::string_view rest_;
  std::uint32_t lines_read_ = 0;
  Line line_ = Line::kNone;
  std::vector<std::string_view> fields_;
};

class StgParser {
 public:
  explicit StgParser(std::string_view text) : rows_(text) {}

  TaskGraph parse(Warnings& warnings) && {
    const std::uint64_t declared = read_count();
    const Line count_line = rows_.line();
    while (rows_.next()) read_task();
    check_count(declared, count_line, warnings);
    for (const Predecessor& predecessor : predecessors_) {
      const TaskIndex source = builder_.find(std::to_string(predecessor.id), predecessor.line);
      builder_.add_edge({source, predecessor.of, predecessor.cost}, predecessor.line);
    }
    return std::move(builder_).finish(Format::kStg);
  }

 private:
  /// How predecessors are written. A file must keep to one layout, so that a wrong count is not
  /// mistaken for another layout.
  enum class Layout {
    kUnknown,
    kIds,         // On the task's row.
    kPairs,       // On the task's row, each with a communication cost.
    kPairsBelow,  // Each on a row of its own, with a communication cost.
  };

  struct Predecessor {
    std::uint64_t id;
    double cost;
    TaskIndex of;
    Line line;
  };

  std::uint64_t read_count() {
    if (!rows_.next()) throw_at(Line::kNone, "it is empty");
    if (rows_.size() != 1 || !parse_number(rows_[0])) {
      throw_at(
          rows_.line(),
          "unknown format: it starts with {}, but STG starts with the number of tasks on a line "
          "of its own, and WfFormat and DAGBench with a JSON object",
          quote(rows_[0]));
    }
    const std::uint64_t count = rows_.whole(0, "the number of tasks");
    if (count > kMaxTasks) {
      throw_at(rows_.line(), "{} tasks are over the limit of {}", count, kMaxTasks);
    }
    return count;
  }

  void read_task() {
    if (rows_.size() < 3) {
      throw_at(rows_.line(),
               "the row is cut off or misplaced: a task has an id, a cost and a number of "
               "predecessors");
    }
    const std::uint64_t number = rows_.whole(0, "a task's id");
    const std::string id = std::to_string(number);
    const double cost = parse_quantity(rows_[1], rows_.line(), "the cost of task", id);
    const TaskIndex task = builder_.add_task({.id = id, .cost = cost}, rows_.line());
    if (number == 0) has_entry_ = cost == 0;
    if (number >= highest_id_) highest_id_ = number, has_exit_ = cost == 0;
    read_predecessors(task, rows_.whole(2, "the number of predecessors"));
  }

  void read_predecessors(TaskIndex task, std::uint64_t count) {
    const std::size_t fields = rows_.size() - 3;
    if (count == 0 && fields == 0) return;
    if (layout_ == Layout::kUnknown) {
      layout_ = fields == 0           ? Layout::kPairsBelow
                : fields == 2 * count ? Layout::kPairs
                                      : Layout::kIds;
    }
    const std::string& id = builder_.task(task).id;
    const std::size_t width = layout_ == Layout::kIds ? 1 : layout_ == Layout::kPairs ? 2 : 0;
    if (fields != width * count) {
      throw_at(rows_.line(), "task {} has {} predecessors, so its row needs {} numbers, but has {}",
               quote(id), count, width * count + 3, rows_.size());
    }
    for (std::size_t i = 0; i < count; ++i) {
      if (width == 0 && (!rows_.next() || rows_.size() != 2)) {
        throw_at(rows_.line(), "the predecessors of task {} are cut off after {} of {}", quote(id),
                 i, count);
      }
      add_predecessor(task, width == 0 ? 0 : 3 + width * i);
    }
  }

  void add_predecessor(TaskIndex task, std::size_t field) {
    const Line line = rows_.line();
    if (predecessors_.size() == kMaxEdges) {
      throw_at(line, "it is over the limit of {} edges", kMaxEdges);
    }
    const double cost = layout_ == Layout::kIds
                            ? 0
                            : parse_quantity(rows_[field + 1], line, "a communication cost of task",
                                             builder_.task(task).id);
    predecessors_.push_back({rows_.whole(field, "a predecessor"), cost, task, line});
  }

  /// Whether exactly one task, apart from the entry, has no successor.
  bool ends_in_one_task() const {
    std::unordered_set<std::uint64_t> followed = {0};
    for (const Predecessor& predecessor : predecessors_) followed.insert(predecessor.id);
    return followed.size() + 1 == builder_.size();
  }

  /// The count may or may not include the dummy entry and exit, so a file that lost its last two
  /// rows has as many rows as a whole file that counts the dummies. With an entry and no exit, the
  /// file is taken to be whole only if one real task stands in for the exit.
  void check_count(std::uint64_t declared, Line count_line, Warnings& warnings) const {
    const std::size_t found = builder_.size();
    const bool lacks_exit = has_entry_ && !has_exit_;
    if (found == declared + 2 || (found == declared && !lacks_exit)) return;
    if (found > declared + 2) {
      throw_at(count_line, "it declares {} tasks, but has {}", declared, found);
    }
    if (found == declared && ends_in_one_task()) {
      return warnings.add(count_line,
                          "the file has no dummy exit, and is read as whole; if this count leaves "
                          "out the entry and the exit, its last two rows are missing");
    }
    throw_at(rows_.line(), "it is cut off: line {} declares {} tasks{}, and there are {} rows{}",
             static_cast<std::size_t>(count_line), declared,
             has_entry_ ? " besides the entry and the exit" : "", found,
             lacks_exit && found >= declared
                 ? "; if no task is missing, add a dummy exit and count all rows"
                 : "");
  }

  Rows rows_;
  GraphBuilder builder_;
  Layout layout_ = Layout::kUnknown;
  std::vector<Predecessor> predecessors_;  // Kept until all tasks are known.
  std::uint64_t highest_id_ = 0;
  bool has_entry_ = false;  // Task 0 costs nothing.
  bool has_exit_ = false;   // The task with the highest id costs nothing.
};

}  // namespace

TaskGraph parse_stg(std::string_view text, Warnings& warnings) {
  return StgParser(text).parse(warnings);
}

}  // namespace tideline::graphs
