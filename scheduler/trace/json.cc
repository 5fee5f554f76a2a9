// A Trace in Chrome's trace event format. A device is a process there, and a track is a thread.

#include <algorithm>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include <tideline/trace.h>

#include "base/errors.h"
#include "base/text.h"
#include "scheduler/trace/reading.h"

namespace tideline {
namespace {

/// The version rises when one of Tideline's keys goes away or changes its meaning.
constexpr std::string_view kJsonFormat = "tideline-trace-1";

class ChromeWriter {
 public:
  explicit ChromeWriter(const Trace& trace) : trace_(trace) {}

  std::string write() && {
    // Older versions of Perfetto recognise the format only by this prefix.
    text_ = R"({"traceEvents":[)";
    write_tracks();
    for (const Trace::Span& span : trace_.spans) write(span);
    write_groups();
    for (std::size_t id = 0; id < trace_.waits.size(); ++id) {
      write_arrow(id, R"("ph":"s")", trace_.spans[trace_.waits[id].from]);
      write_arrow(id, R"("ph":"f","bp":"e")", trace_.spans[trace_.waits[id].to]);
    }
    for (const Trace::Counter& counter : trace_.counters) write(counter);
    text_ += "\n],";
    text_ += str_format(R"("otherData":{{"version":"{}","start_ns":"{}","cut_short":{}}})",
                        kJsonFormat, trace_.start.count(), trace_.is_cut_short);
    return std::move(text_ += "}\n");
  }

 private:
  static std::string microseconds(Trace::Time time) {
    const auto count = std::chrono::abs(time).count();
    return str_format("{}{}.{:03}", time.count() < 0 ? "-" : "", count / 1000, count % 1000);
  }
  std::string moment(Trace::Time time) const { return microseconds(time - trace_.start); }

  void add(const std::string& fields) {
    text_ += std::exchange(is_first_, false) ? "\n{" : ",\n{";
    (text_ += fields) += '}';
  }

  /// Viewers take all ids from one space, so the ids of devices come after the ids of tracks.
  std::size_t id_of_device(const std::string& process, const std::string& device) {
    const auto [entry, is_new] =
        devices_.try_emplace({process, device}, trace_.tracks.size() + devices_.size() + 1);
    const std::size_t id = entry->second;
    if (is_new)
      name("process", str_format(R"("pid":{})", id), trace::device_label(process, device), id);
    return id;
  }

  void name(const char* what, const std::string& ids, const std::string& text, std::size_t order) {
    add(str_format(R"("ph":"M","name":"{}_name",{},"args":{{"name":{}}})", what, ids,
                   json_string(text)));
    add(str_format(R"("ph":"M","name":"{}_sort_index",{},"args":{{"sort_index":{}}})", what, ids,
                   order));
  }

  void write_tracks() {
    for (const Trace::Track& track : trace_.tracks) {
      const std::size_t id = track_ids_.size() + 1;
      track_ids_.push_back(
          str_format(R"("pid":{},"tid":{})", id_of_device(track.process, track.device), id));
      name("thread", track_ids_.back(), track.name, id);
    }
  }

  void write(const Trace::Span& span) {
    constexpr const char* kCategories[] = {"work", "transfer", "fill"};
    std::string details = R"("ready_us":)" + moment(span.ready);
    if (!span.location.empty()) details += R"(,"source":)" + json_string(span.location);
    if (span.kind != Trace::Kind::kWork) details += str_format(R"(,"bytes":{})", span.bytes);
    const auto add_text = [&](const char* key, const std::string& text) {
      if (!text.empty()) details += str_format(R"(,"{}":{})", key, json_string(text));
    };
    add_text("buffer", span.buffer);
    add_text("from", span.source);
    add_text("to", span.destination);
    add_text("reason", span.reason);
    if (span.group != Trace::kNoGroup) {
      const Trace::Group& group = trace_.groups[span.group];
      add_text(category_of(group), trace::name_of(group));
    }
    for (const Trace::TaskCount& tasks : span.contents) {
      details += str_format(R"({}{{"name":{},"count":{}}}{})",
                            &tasks == &span.contents.front() ? R"(,"tasks":[)" : ",",
                            json_string(tasks.name), tasks.count,
                            &tasks == &span.contents.back() ? "]" : "");
    }
    if (span.has_failed) details += R"(,"failed":true)";
    add(str_format(R"("ph":"X","name":{},"cat":"{}",{},"ts":{},"dur":{},"args":{{{}}})",
                   json_string(span.name), kCategories[static_cast<int>(span.kind)],
                   track_ids_[span.track], moment(span.start), microseconds(span.end - span.start),
                   details));
  }

  static const char* category_of(const Trace::Group& group) {
    return group.kind == Trace::Group::Kind::kRun ? "run" : "split_launch";
  }

  /// Groups may overlap, so each is an asynchronous event, from its first span to its last.
  void write_groups() {
    struct Extent {
      Trace::Time start = Trace::Time::max();
      Trace::Time end = Trace::Time::min();
      std::size_t spans = 0;
      std::size_t track = 0;  // Of any of the spans.
    };
    std::vector<Extent> extents(trace_.groups.size());
    for (const Trace::Span& span : trace_.spans) {
      if (span.group == Trace::kNoGroup) continue;
      Extent& extent = extents[span.group];
      extent = {std::min(extent.start, span.start), std::max(extent.end, span.end),
                extent.spans + 1, span.track};
    }
    for (std::size_t id = 0; id < extents.size(); ++id) {
      const auto& [start, end, spans, track] = extents[id];
      if (spans == 0) continue;
      const Trace::Group& group = trace_.groups[id];
      const std::size_t process =
          id_of_device(trace_.tracks[track].process, "runs and split launches");
      const std::string event = str_format(
          R"("name":{},"cat":"{}","id2":{{"local":"{}"}},"pid":{},"tid":{})",
          json_string(trace::name_of(group)), category_of(group), id + 1, process, process);
      add(str_format(R"("ph":"b",{},"ts":{},"args":{{"source":{},"spans":{}}})", event,
                     moment(start), json_string(group.location), spans));
      add(str_format(R"("ph":"e",{},"ts":{})", event, moment(end)));
    }
  }

  /// A viewer attaches an arrow's end to the span at that time, and only a span's middle is sure to
  /// lie inside it.
  void write_arrow(std::size_t id, const char* phase, const Trace::Span& span) {
    add(str_format(R"({},"name":"wait","cat":"wait","id":{},{},"ts":{})", phase, id + 1,
                   track_ids_[span.track], moment(span.start + (span.end - span.start) / 2)));
  }

  void write(const Trace::Counter& counter) {
    const std::size_t device = id_of_device(counter.process, counter.device);
    for (const auto& [time, bytes] : counter.samples) {
      add(str_format(R"("ph":"C","name":{},"pid":{},"ts":{},"args":{{"bytes":{}}})",
                     json_string(counter.name), device, moment(time), bytes));
    }
  }

  const Trace& trace_;
  std::map<std::pair<std::string, std::string>, std::size_t> devices_;
  std::vector<std::string> track_ids_;
  std::string text_;
  bool is_first_ = true;
};

}  // namespace

std::string trace::to_json(const Trace& trace) { return ChromeWriter(trace).write(); }

}  // namespace tideline
