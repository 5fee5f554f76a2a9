// The members of `Trace`.

#include <algorithm>
#include <type_traits>

#include <tideline/trace.h>

#include "base/errors.h"
#include "scheduler/trace/reading.h"

namespace tideline {
namespace {

/// Each version of the packed form is the one before, followed by one more field of each span:
/// `tasks` in version 2, and `reason` in version 3.
constexpr std::string_view kPackMarks[] = {"tideline trace 1", "tideline trace 2",
                                           "tideline trace 3"};

/// Calls `visit` with the fields that version 1 packs, for a const or mutable part of a trace.
template <class Part, class Visit>
void visit_fields(Part& part, Visit visit) {
  using Plain = std::remove_const_t<Part>;
  if constexpr (std::is_same_v<Plain, Trace>) {
    auto& [start, end, is_cut_short, tracks, spans, waits, counters] = part;
    visit(start, end, is_cut_short, tracks, spans, waits, counters);
  } else if constexpr (std::is_same_v<Plain, Trace::Track>) {
    auto& [process, device, name] = part;
    visit(process, device, name);
  } else if constexpr (std::is_same_v<Plain, Trace::Span>) {
    auto& [name, location, track, kind, has_failed, bytes, ready, start, end, tasks, reason] = part;
    visit(name, location, track, kind, has_failed, bytes, ready, start, end);
  } else if constexpr (std::is_same_v<Plain, Trace::Counter>) {
    auto& [process, device, name, samples] = part;
    visit(process, device, name, samples);
  }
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
  }
  for (const auto& [from, to] : trace.waits) {
    if (std::max(from, to) >= trace.spans.size())
      throw_invalid("a wait leads from span {} to {}, and the trace has {}", from, to,
                    trace.spans.size());
  }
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
    for (Time* time : {&span.ready, &span.start, &span.end}) *time += offset;
  }
  tracks.insert(tracks.end(), other.tracks.begin(), other.tracks.end());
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
  for (const Span& span : spans) pack_into(bytes, span.tasks);
  for (const Span& span : spans) pack_into(bytes, span.reason);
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
  if (version >= 2) {
    for (Span& span : result.spans) unpack_from(bytes, span.tasks);
  }
  if (version >= 3) {
    for (Span& span : result.spans) unpack_from(bytes, span.reason);
  }
  if (!bytes.empty()) throw_invalid("the packed trace is followed by {} more bytes", bytes.size());
  trace::check(result);
  return result;
}

}  // namespace tideline
