// A Trace as a web page: the files of page/, around the data that page/model.js reads.

#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include <tideline/trace.h>

#include "base/errors.h"
#include "base/text.h"
#include "scheduler/trace/analysis.h"
#include "scheduler/trace/reading.h"

namespace tideline {
namespace {

constexpr std::string_view kMarkup =
#include "scheduler/trace/markup.inc"
    ;
constexpr std::string_view kScripts =
#include "scheduler/trace/scripts.inc"
    ;

/// A JSON array of `write(item)` for each item.
template <class Range, class Write>
std::string json_array(const Range& items, Write write) {
  std::string text = "[";
  for (const auto& item : items) (text += text.size() == 1 ? "" : ",") += write(item);
  return text += ']';
}

std::string json_array(const std::vector<std::size_t>& numbers) {
  return json_array(numbers, [](std::size_t number) { return std::to_string(number); });
}

class PageData {
 public:
  explicit PageData(const Trace& trace) : trace_(trace), analysis_(trace::analyse(trace)) {}

  std::string write() && {
    const std::string spans = json_array(trace_.spans, [&](const auto& span) { return of(span); });
    const auto write = [&](const auto& item) { return of(item); };
    return str_format(
        R"({{"length":{},"cutShort":{},"work":{},"transfers":{},"waitingForProgram":{},)"
        R"("waitingForTrack":{},"scheduling":{},"path":{},"devices":{},"tracks":{},"counters":{},)"
        R"("groups":{},"texts":{},"spans":{},"waits":{}}})",
        since_start(analysis_.end), trace_.is_cut_short, analysis_.work.count(),
        analysis_.transfers.count(), analysis_.waiting_for_program.count(),
        analysis_.waiting_for_track.count(), analysis_.scheduling.count(),
        json_array(analysis_.path), json_array(analysis_.devices, write),
        json_array(trace_.tracks, write), json_array(trace_.counters, write),
        json_array(trace_.groups, write), json_array(texts_, json_string), spans,
        json_array(trace_.waits, write));
  }

 private:
  Trace::Time::rep since_start(Trace::Time time) const { return (time - analysis_.start).count(); }

  /// Names and source lines repeat, so each is written once.
  std::size_t id_of(std::string_view text) {
    const auto [entry, is_new] = text_ids_.try_emplace(text, texts_.size());
    if (is_new) texts_.push_back(text);
    return entry->second;
  }

  std::string of(const Trace::Span& span) {
    const std::size_t name = id_of(span.name);
    return str_format("[{},{},{},{},{},{},{},{},{},{}{}]", name, id_of(span.location), span.track,
                      static_cast<int>(span.kind), int{span.has_failed},
                      span.kind == Trace::Kind::kWork ? span.tasks : 0, span.bytes,
                      since_start(span.ready), since_start(span.start), since_start(span.end),
                      details_of(span));
  }

  /// Most spans have none of these, so they go into an optional object.
  std::string details_of(const Trace::Span& span) {
    std::string text;
    const auto add = [&](const char* key, const auto& value) {
      text += str_format(R"({}"{}":{})", text.empty() ? ",{" : ",", key, value);
    };
    if (!span.reason.empty()) add("reason", id_of(span.reason));
    if (!span.buffer.empty()) add("buffer", id_of(span.buffer));
    if (!span.source.empty()) add("source", id_of(span.source));
    if (!span.destination.empty()) add("destination", id_of(span.destination));
    if (span.group != Trace::kNoGroup) add("group", span.group);
    if (!span.contents.empty()) {
      add("contents", json_array(span.contents, [&](const Trace::TaskCount& tasks) {
            return str_format("[{},{}]", id_of(tasks.name), tasks.count);
          }));
    }
    return text.empty() ? text : text + '}';
  }

  static std::string of(const Trace::Group& group) {
    return str_format(R"({{"name":{},"location":{},"isSplit":{}}})",
                      json_string(trace::name_of(group)), json_string(group.location),
                      group.kind == Trace::Group::Kind::kSplitLaunch);
  }

  /// Waits are the most numerous, and one flat list of them loads fastest.
  static std::string of(const Trace::Wait& wait) { return str_format("{},{}", wait.from, wait.to); }
  static std::string of(const Trace::Track& track) { return json_string(track.name); }

  static std::string of(const trace::Analysis::Device& device) {
    return str_format(
        R"({{"name":{},"tracks":{},"tasks":{},"transfers":{},"bytes":{},"working":{}}})",
        json_string(device.label), json_array(device.tracks), device.tasks, device.transfers,
        device.bytes, device.working.count());
  }

  std::string of(const Trace::Counter& counter) const {
    return str_format(R"({{"device":{},"name":{},"samples":{}}})",
                      json_string(trace::device_label(counter.process, counter.device)),
                      json_string(counter.name),
                      json_array(counter.samples, [&](const Trace::Sample& sample) {
                        return str_format("[{},{}]", since_start(sample.time), sample.bytes);
                      }));
  }

  const Trace& trace_;
  const trace::Analysis analysis_;
  std::vector<std::string_view> texts_;
  std::unordered_map<std::string_view, std::size_t> text_ids_;
};

}  // namespace

std::string trace::to_report(const Trace& trace) {
  return str_format(
      "{}<script type=\"application/json\" id=\"trace\">{}</script>\n"
      "<script type=\"module\">\n{}</script>\n",
      kMarkup, PageData(trace).write(), kScripts);
}

}  // namespace tideline
