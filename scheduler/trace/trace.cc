// The members of `Trace`.

#include <algorithm>
#include <type_traits>

#include <tideline/trace.h>

#include "base/errors.h"
#include "scheduler/trace/reading.h"

namespace tideline {
namespace {

/// Each version of the packed form is the one before, followed by more fields: see
/// `visit_later_fields`.
constexpr std::string_view kPackMarks[] = {"tideline trace 1", "tideline trace 2",
                                           "tideline trace 3"};

/// Calls `visit` with the fields that version 1 packs, for a const or mutable part of a trace.
template <class Part, class Visit>
void visit_fields(Part& part, Visit visit) {
  using Plain = std::remove_const_t<Part>;
  if constexpr (std::is_same_v<Plain, Trace>) {
    auto& [start, end, is_cut_short, tracks, spans, waits, counters, groups] = part;
    visit(start, end, is_cut_short, tracks, spans, waits, counters);
  } else if constexpr (std::is_same_v<Plain, Trace::Track>) {
    auto& [process, device, name] = part;
    visit(process, device, name);
  } else if constexpr (std::is_same_v<Plain, Trace::Span>) {
    visit(part.name, part.location, part.track, part.kind, part.has_failed, part.bytes, part.ready,
          part.start, part.end);
  } else if constexpr (std::is_same_v<Plain, Trace::Group>) {
    auto& [kind, name, location] = part;
    visit(kind, name, location);
  } else if constexpr (std::is_same_v<Plain, Trace::TaskCount>) {
    auto& [name, count] = part;
    visit(name, count);
  } else if constexpr (std::is_same_v<Plain, Trace::Counter>) {
    auto& [process, device, name, samples] = part;
    visit(process, device, name, samples);
  }
}

/// Calls `visit` with the fields that the versions from 2 to `version` have added.
template <class Whole, class Visit>
void visit_later_fields(Whole& trace, std::ptrdiff_t version, Visit visit) {
  if (version < 2) return;
  for (auto& span : trace.spans) visit(span.tasks);
  if (version < 3) return;
  for (auto& span : trace.spans)
    visit(span.reason, span.group, span.contents, span.buffer, span.source, span.destination);
  visit(trace.groups);
}

template <class T>
concept Sequence = requires(T sequence) { sequence.emplace_back(); };

template <class T>
void pack_into(std::string& bytes, const T& value) {
  if constexpr (std::is_trivially_copyable_v<T>) {
    bytes.append(reinterpret_cast<const char*>(&value), sizeof(T));
  } else if constexpr (std::is_same_v<T, std::string>) {
    pack_into(bytes, value.size());
    bytes += value;
  } else if constexpr (Sequence<T>) {
    pack_into(bytes, value.size());
    for (const auto& item : value) pack_into(bytes, item);
  } else {
    visit_fields(value, [&](const auto&... fields) { (pack_into(bytes, fields), ...); });
  }
}

std::string_view take_bytes(std::string_view& bytes, std::size_t count) {
  if (count > bytes.size()) throw_invalid("the packed trace is cut off");
  const std::string_view taken = bytes.substr(0, count);
  bytes.remove_prefix(count);
  return taken;
}

template <class T>
void unpack_from(std::string_view& bytes, T& value) {
  if constexpr (std::is_same_v<T, bool>) {
    value = take_bytes(bytes, 1)[0] != 0;
  } else if constexpr (std::is_trivially_copyable_v<T>) {
    take_bytes(bytes, sizeof(T)).copy(reinterpret_cast<char*>(&value), sizeof(T));
  } else if constexpr (std::is_same_v<T, std::string>) {
    std::size_t size = 0;
    unpack_from(bytes, size);
    value = take_bytes(bytes, size);
  } else if constexpr (Sequence<T>) {
    std::size_t size = 0;
    unpack_from(bytes, size);
    while (value.size() < size) unpack_from(bytes, value.emplace_back());
  } else {
    visit_fields(value, [&](auto&... fields) { (unpack_from(bytes, fields), ...); });
  }
}

}  // namespace

void trace::check(const Trace& trace) {
  for (const Trace::Span& span : trace.spans) {
    const auto index = &span - trace.spans.data();
    if (span.track >= trace.tracks.size())
      throw_invalid("span {} is on track {}, and the trace has {}", index, span.track,
                    trace.tracks.size());
    if (span.kind > Trace::Kind::kFill) throw_invalid("span {} is of no known kind", index);
    if (span.end < span.start) throw_invalid("span {} ends before it starts", index);
    if (span.group != Trace::kNoGroup && span.group >= trace.groups.size())
      throw_invalid("span {} is in group {}, and the trace has {}", index, span.group,
                    trace.groups.size());
  }
  for (const Trace::Group& group : trace.groups) {
    if (group.kind > Trace::Group::Kind::kSplitLaunch)
      throw_invalid("group {} is of no known kind", &group - trace.groups.data());
  }
  for (const auto& [from, to] : trace.waits) {
    if (std::max(from, to) >= trace.spans.size())
      throw_invalid("a wait leads from span {} to {}, and the trace has {}", from, to,
                    trace.spans.size());
  }
}

std::string trace::name_of(const Trace::Group& group) {
  if (!group.name.empty()) return group.name;
  return group.kind == Trace::Group::Kind::kRun ? "a run" : "a split launch";
}

std::string trace::device_label(const std::string& process, const std::string& device) {
  return process.empty() ? device : process + ": " + device;
}

void Trace::merge(const Trace& other, Time offset) {
  if (&other == this) throw_invalid("a trace cannot be merged into itself");
  trace::check(other);
  if (other.start != other.end) {
    const bool is_blank = start == end;
    start = is_blank ? other.start + offset : std::min(start, other.start + offset);
    end = is_blank ? other.end + offset : std::max(end, other.end + offset);
  }
  is_cut_short |= other.is_cut_short;
  for (const auto& [from, to] : other.waits)
    waits.push_back({from + spans.size(), to + spans.size()});
  for (const Span& original : other.spans) {
    Span& span = spans.emplace_back(original);
    span.track += tracks.size();
    if (span.group != kNoGroup) span.group += groups.size();
    for (Time* time : {&span.ready, &span.start, &span.end}) *time += offset;
  }
  tracks.insert(tracks.end(), other.tracks.begin(), other.tracks.end());
  groups.insert(groups.end(), other.groups.begin(), other.groups.end());
  for (const Counter& original : other.counters) {
    for (Sample& sample : counters.emplace_back(original).samples) sample.time += offset;
  }
}

std::string Trace::json() const {
  trace::check(*this);
  return trace::to_json(*this);
}

std::string Trace::report() const {
  trace::check(*this);
  return trace::to_report(*this);
}

std::string Trace::pack() const {
  std::string bytes(kPackMarks[2]);
  pack_into(bytes, *this);
  visit_later_fields(*this, 3, [&](const auto&... fields) { (pack_into(bytes, fields), ...); });
  return bytes;
}

Trace Trace::unpack(std::string_view bytes) {
  const auto* const mark = std::ranges::find(kPackMarks, bytes.substr(0, kPackMarks[0].size()));
  if (mark == std::end(kPackMarks))
    throw_invalid("these bytes are not from this version's Trace::pack");
  bytes.remove_prefix(mark->size());
  const auto version = mark - kPackMarks + 1;
  Trace result;
  unpack_from(bytes, result);
  visit_later_fields(result, version, [&](auto&... fields) { (unpack_from(bytes, fields), ...); });
  if (!bytes.empty()) throw_invalid("the packed trace is followed by {} more bytes", bytes.size());
  trace::check(result);
  return result;
}

}  // namespace tideline
