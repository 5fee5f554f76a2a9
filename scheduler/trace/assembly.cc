#include "scheduler/trace/assembly.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <map>
#include <tuple>
#include <unordered_map>
#include <utility>

#include "base/errors.h"
#include "base/label.h"
#include "scheduler/trace/queue_clock.h"

namespace tideline::trace {
namespace {

using Time = Trace::Time;
constexpr std::size_t kNoSpan = ~std::size_t{0};

/// How far a core may read the clock ahead of the instructions before it.
constexpr Time kReadAhead{1000};

/// What a span shows of a few kinds of ops.
struct Details {
  std::string_view reason;
  std::string_view buffer;
  DeviceIndex source = kNowhere;
  DeviceIndex destination = kNowhere;
  std::optional<Member> member;
  std::vector<Trace::TaskCount> contents;
};

/// An op, or a part: one task of a plan's piece.
struct Vertex {
  std::optional<Submitted> submitted;  // A part uses the record of its piece.
  std::string_view name;
  Details details;
  std::source_location location;
  std::vector<Vertex*> waits;
  Vertex* piece = nullptr;
  std::vector<Share> shares;
  bool has_parts = false;
  Time ready = {};
  Time released = {};          // An outside event delayed its end until then.
  std::size_t last = kNoSpan;  // Of the spans that its end waits for, the last to end.
};

/// One execution of a vertex, on a thread or in a queue.
struct Execution {
  Time start;  // In a queue: the time of enqueueing, so it sorts after all that it waits for.
  Time end;
  Vertex* vertex;
  Outcome outcome;
  std::uint32_t place;          // Its thread or its queue.
  QueueClock* clock = nullptr;  // The clock of its queue, if any.
  std::size_t index = 0;        // Its index in `clock`.
};

class Assembly {
 public:
  Assembly(const Contents& contents, const std::string& process,
           std::span<const DeviceNames> devices)
      : contents_(contents), process_(process), devices_(devices), samples_(devices.size()) {}

  Trace run() && {
    for (const auto& page : contents_.pages) read(*page);
    for (const Placed& record : placed_) {
      if (auto& submitted = op(record.op).submitted) submitted->device = record.device;
    }
    for (const Queued& record : queued_) add_execution(record);
    for (auto& [queue, clock] : clocks_) clock.propagate_bounds();
    std::ranges::stable_sort(executions_, {}, &Execution::start);
    trace_.start = contents_.start.time;
    trace_.end = contents_.end.time;
    trace_.is_cut_short = contents_.is_full;
    for (const Execution& execution : executions_) take(execution);
    name_tracks();
    for (std::size_t device = 0; device < devices_.size(); ++device) {
      std::ranges::stable_sort(samples_[device], {}, &Memory::time);
      add_counter(device, "device memory", &Memory::on_device);
      add_counter(device, "host memory", &Memory::on_host);
    }
    return std::move(trace_);
  }

 private:
  /// The device, whether the track is a thread, and the thread's or queue's number. Tracks are
  /// sorted by this key.
  using TrackKey = std::tuple<DeviceIndex, bool, std::uint32_t>;

  struct Track {
    std::size_t index;  // In the order of first use.
    Time end = {};
  };

  Time time_of(Ticks ticks) const {
    const auto& [first_ticks, first_time] = contents_.start;
    const double rate = static_cast<double>((contents_.end.time - first_time).count()) /
                        static_cast<double>(std::max<Ticks>(contents_.end.ticks - first_ticks, 1));
    const auto elapsed = static_cast<double>(static_cast<std::int64_t>(ticks - first_ticks));
    return first_time + Time(std::llround(std::max(elapsed, 0.0) * rate));
  }

  Vertex& op(Id id) { return vertices_[id]; }
  Vertex& part(Id piece, std::uint32_t index) {
    return vertices_[std::uint64_t{piece} << 32 | index];
  }

  template <class Record>
  static Record load(const std::byte* place) {
    Record record{};
    std::memcpy(&record, place, sizeof(Record));
    return record;
  }

  void read(const Page& page) {
    const std::size_t used = page.used.load(std::memory_order_acquire);
    for (std::size_t offset = 0; offset < used;) {
      const std::byte* const place = page.bytes + offset;
      const auto [type, size, name_size] = load<Header>(place);
      const std::string_view name(reinterpret_cast<const char*>(place + size), name_size);
      switch (type) {
        case Type::kSubmitted:
          note(load<Submitted>(place), name, page.id_at(offset));
          break;
        case Type::kPlaced:
          op(placed_.emplace_back(load<Placed>(place)).op).details.reason = name;
          break;
        case Type::kMoves:
          note(load<Moves>(place), name);
          break;
        case Type::kMember:
          op(load<Member>(place).op).details.member = load<Member>(place);
          break;
        case Type::kTaskCount:
          note(load<TaskCount>(place), name);
          break;
        case Type::kDependencies:
          note(load<Dependencies>(place), {place + size, name_size});
          break;
        case Type::kEvent:
          note(load<Event>(place));
          break;
        case Type::kRan:
          note(load<Ran>(place), page.thread);
          break;
        case Type::kRanPart:
          note(load<RanPart>(place), name, page.thread);
          break;
        case Type::kQueued:
          queued_.push_back(load<Queued>(place));
          break;
        case Type::kShare:
          op(load<Share>(place).piece).shares.push_back(load<Share>(place));
          break;
        case Type::kMemory:
          note(load<Memory>(place));
          break;
      }
      offset += Page::room_for(size + name_size);
    }
  }

  void note(const Submitted& record, std::string_view name, Id id) {
    Vertex& vertex = op(id);
    vertex.submitted = record;
    vertex.name = name;
    vertex.location = record.location;
    vertex.ready = std::max(vertex.ready, time_of(record.time));
  }

  void note(const Dependencies& dependencies, std::span<const std::byte> numbers) {
    const auto vertex = [&](std::uint32_t number) {
      return dependencies.piece == 0 ? &op(number) : &part(dependencies.piece, number);
    };
    Vertex& later = *vertex(dependencies.to);
    for (std::size_t at = 0; at < numbers.size(); at += sizeof(std::uint32_t))
      later.waits.push_back(vertex(load<std::uint32_t>(&numbers[at])));
  }

  void note(const Moves& moves, std::string_view buffer) {
    Details& details = op(moves.op).details;
    details.buffer = buffer;
    details.source = moves.source;
    details.destination = moves.destination;
  }

  void note(const TaskCount& tasks, std::string_view name) {
    op(tasks.piece).details.contents.push_back({std::string(name), tasks.count});
  }

  void note(const Event& event) {
    Time& time = event.frees == Event::Frees::kStart ? op(event.op).ready : op(event.op).released;
    time = std::max(time, time_of(event.time));
  }

  void note(const Ran& ran, std::uint32_t thread) {
    executions_.push_back({time_of(ran.start), time_of(ran.end), &op(ran.op), ran.outcome, thread});
  }

  void note(const RanPart& ran, std::string_view name, std::uint32_t thread) {
    Vertex& vertex = part(ran.piece, ran.part);
    vertex.name = name;
    vertex.location = ran.location;
    vertex.piece = &op(ran.piece);
    vertex.piece->has_parts = true;
    executions_.push_back({time_of(ran.start), time_of(ran.end), &vertex, ran.outcome, thread});
  }

  void note(const Memory& sample) { samples_[sample.device].push_back(sample); }

  void add_execution(const Queued& record) {
    Vertex& vertex = op(record.op);
    if (!vertex.submitted) return;
    QueueClock& clock = clocks_[{vertex.submitted->device, record.queue}];
    const Time enqueued = time_of(record.enqueued);
    const Time seen = time_of(record.seen);
    const std::size_t index = clock.add({enqueued, seen, Time(record.gap), Time(record.length)});
    executions_.push_back({enqueued, seen, &vertex, record.outcome, record.queue, &clock, index});
  }

  std::size_t later_of(std::size_t a, std::size_t b) const {
    if (a == kNoSpan || b == kNoSpan) return std::min(a, b);
    return trace_.spans[a].end < trace_.spans[b].end ? b : a;
  }

  /// Makes the span of an execution. A hidden or skipped vertex gets no span, and only passes on
  /// its last predecessor.
  void take(const Execution& execution) {
    Vertex& vertex = *execution.vertex;
    Vertex& owner = vertex.piece != nullptr ? *vertex.piece : vertex;
    if (!owner.submitted || vertex.has_parts) return;

    std::vector<std::size_t> waits;
    std::size_t last = kNoSpan;
    Time ready = owner.ready;
    for (const Vertex* earlier : (vertex.waits.empty() ? owner : vertex).waits) {
      ready = std::max(ready, earlier->has_parts ? Time{} : earlier->released);
      if (earlier->last == kNoSpan) continue;
      // The successor of a cancelled op need not have waited for that op's predecessors.
      if (execution.clock == nullptr &&
          trace_.spans[earlier->last].end > execution.start + kReadAhead)
        continue;
      waits.push_back(earlier->last);
      last = later_of(last, earlier->last);
    }
    const bool is_shown = vertex.piece != nullptr || owner.submitted->is_shown;
    if (!is_shown || execution.outcome == Outcome::kSkipped) {
      vertex.last = last;
      vertex.released = std::max(vertex.released, ready);
      return;
    }

    const Time waits_until = last != kNoSpan ? trace_.spans[last].end : Time{};
    vertex.last = add_span(execution, *owner.submitted, ready, waits_until);
    owner.last = later_of(owner.last, vertex.last);
    std::ranges::sort(waits);
    waits.erase(std::unique(waits.begin(), waits.end()), waits.end());
    for (const Share& share : vertex.shares) add_share(share, vertex.last);
    for (std::size_t span = vertex.last; span < trace_.spans.size(); ++span) {
      for (const std::size_t from : waits) trace_.waits.push_back({from, span});
    }
  }

  /// Repeats a joint piece's span on the share's device. It has a track there for each track that
  /// such spans come from, so that its spans do not overlap.
  void add_share(const Share& share, std::size_t of_piece) {
    Trace::Span span = trace_.spans[of_piece];
    const std::size_t place = devices_[share.device].queues.size() + span.track;
    span.track = track_at({share.device, false, static_cast<std::uint32_t>(place)}).index;
    span.tasks = share.tasks;
    trace_.spans.push_back(std::move(span));
  }

  Track& track_at(const TrackKey& key) {
    return tracks_.try_emplace(key, Track{tracks_.size()}).first->second;
  }

  /// Threads come and go, so they share tracks. A thread keeps its track while no other thread has
  /// it.
  Track& track_of_thread(DeviceIndex device, const Execution& execution) {
    std::uint32_t& place = last_places_[{device, execution.place}];
    for (std::uint32_t next = 0; track_at({device, true, place}).end > execution.start;)
      place = next++;
    return track_at({device, true, place});
  }

  std::size_t add_span(const Execution& execution, const Submitted& submitted, Time ready,
                       Time waits_until) {
    Track& track = execution.clock != nullptr ? track_at({submitted.device, false, execution.place})
                                              : track_of_thread(submitted.device, execution);
    Time start = std::max(execution.start, waits_until);
    Time end = std::max(execution.end, start);
    if (execution.clock != nullptr)
      std::tie(start, end) = execution.clock->place(execution.index, waits_until);
    track.end = end;
    trace_.end = std::max(trace_.end, end);
    const Vertex& vertex = *execution.vertex;
    const bool is_work = submitted.kind == Trace::Kind::kWork;
    // A part shares the record of its piece, and is one task of it.
    const std::size_t tasks = vertex.piece != nullptr ? 1 : submitted.amount;
    trace_.spans.push_back({std::string(vertex.name.empty() ? "task" : vertex.name),
                            scheduler::file_and_line(vertex.location), track.index, submitted.kind,
                            execution.outcome == Outcome::kFailed, is_work ? 0 : submitted.amount,
                            std::min(ready, start), start, end, is_work ? tasks : 0});
    add_details(trace_.spans.back(), (vertex.piece != nullptr ? *vertex.piece : vertex).details);
    return trace_.spans.size() - 1;
  }

  void add_details(Trace::Span& span, const Details& details) {
    span.reason = details.reason;
    span.contents = details.contents;
    span.buffer = details.buffer;
    span.source = name_of(details.source);
    span.destination = name_of(details.destination);
    if (!details.member) return;
    const auto [entry, is_new] = groups_.try_emplace(details.member->handle, trace_.groups.size());
    span.group = entry->second;
    if (!is_new) return;
    const Vertex& handle = op(details.member->handle);
    trace_.groups.push_back({details.member->kind, std::string(handle.name),
                             scheduler::file_and_line(handle.location)});
  }

  std::string name_of(DeviceIndex memory) const {
    if (memory == kNowhere) return {};
    return memory == kCaller ? "caller" : memory == kHost ? "host" : devices_[memory].device;
  }

  void name_tracks() {
    std::vector<std::size_t> positions(tracks_.size());
    for (const auto& [key, track] : tracks_) {
      const auto [device, is_thread, place] = key;
      positions[track.index] = trace_.tracks.size();
      trace_.tracks.push_back({process_, name_of(device),
                               is_thread ? str_format("thread {}", place)
                               : place < devices_[device].queues.size()
                                   ? devices_[device].queues[place]
                                   : "joint pieces"});
    }
    for (Trace::Span& span : trace_.spans) span.track = positions[span.track];
  }

  /// Adds a counter, unless it is 0 throughout.
  void add_counter(std::size_t device, const char* name, std::size_t Memory::* field) {
    std::vector<Trace::Sample> changes;
    for (const Memory& sample : samples_[device]) {
      if (!changes.empty() && changes.back().bytes == sample.*field) continue;
      changes.push_back({std::min(time_of(sample.time), trace_.end), sample.*field});
    }
    if (std::ranges::any_of(changes, &Trace::Sample::bytes))
      trace_.counters.push_back({process_, devices_[device].device, name, std::move(changes)});
  }

  const Contents& contents_;
  const std::string& process_;
  const std::span<const DeviceNames> devices_;
  std::unordered_map<std::uint64_t, Vertex> vertices_;
  std::unordered_map<Id, std::size_t> groups_;  // By handle.
  std::vector<Placed> placed_;
  std::vector<Queued> queued_;
  std::vector<std::vector<Memory>> samples_;  // By device.
  std::map<std::pair<DeviceIndex, std::uint32_t>, QueueClock> clocks_;
  std::vector<Execution> executions_;
  std::map<TrackKey, Track> tracks_;
  std::map<std::pair<DeviceIndex, std::uint32_t>, std::uint32_t> last_places_;  // By thread.
  Trace trace_;
};

}  // namespace

Trace assemble(const Contents& contents, const std::string& process,
               std::span<const DeviceNames> devices) {
  return Assembly(contents, process, devices).run();
}

}  // namespace tideline::trace
