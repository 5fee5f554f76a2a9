#pragma once

#include <cstddef>
#include <cstdint>
#include <source_location>

#include <tideline/trace.h>

/// The records that threads write while tracing is on. Each record starts with its type, and may be
/// followed by a name.
namespace tideline::trace {

/// A reading of the host's cheapest clock. It is never 0.
using Ticks = std::uint64_t;
Ticks now() noexcept;

/// Identifies an op by the position of its `Submitted` record. An op that is not traced has 0.
using Id = std::uint32_t;

/// A position among the scheduler's devices.
using DeviceIndex = std::uint16_t;
inline constexpr DeviceIndex kHost = 0xffff;
/// Two more ends of a transfer: the range of an upload or a download, and the source of a fill.
inline constexpr DeviceIndex kCaller = 0xfffe;
inline constexpr DeviceIndex kNowhere = 0xfffd;

enum class Type : std::uint8_t {
  kSubmitted,
  kPlaced,
  kMoves,
  kMember,
  kTaskCount,
  kDependencies,
  kEvent,
  kRan,
  kRanPart,
  kQueued,
  kShare,
  kMemory
};

struct Header {
  Type type;
  std::uint8_t size = 0;  ///< The record's size without its name. The log sets both sizes.
  std::uint16_t name_size = 0;
};

struct Submitted {
  Header header = {Type::kSubmitted};
  DeviceIndex device;
  Trace::Kind kind;
  bool is_shown;  ///< If false, the op gets no span, and only passes waits on.
  Ticks time;
  std::size_t amount;  ///< The tasks of `Trace::Kind::kWork`, and otherwise the bytes.
  std::source_location location;
};

/// Placement has chosen the op's device, which may differ from the one that the op was submitted
/// with. The name is the reason.
struct Placed {
  Header header = {Type::kPlaced};
  Id op;
  DeviceIndex device;
};

/// The op is a transfer or a fill. The name is its buffer's.
struct Moves {
  Header header = {Type::kMoves};
  Id op;
  DeviceIndex source;
  DeviceIndex destination;
};

/// The op is a part of the work of `handle`, which is an op too.
struct Member {
  Header header = {Type::kMember};
  Id op;
  Id handle;
  Trace::Group::Kind kind;
};

/// A GPU's piece has `count` tasks of the record's name.
struct TaskCount {
  Header header = {Type::kTaskCount};
  Id piece;
  std::size_t count;
};

/// `to` waits for the numbers that follow the record, in place of a name. The numbers are ids of
/// ops, or, if `piece` is not 0, indices of that piece's parts.
struct Dependencies {
  Header header = {Type::kDependencies};
  Id piece = 0;
  std::uint32_t to;
};

/// An outside event has happened, for which the op's start or end was waiting.
struct Event {
  enum class Frees : std::uint8_t { kStart, kEnd };

  Header header = {Type::kEvent};
  Id op;
  Ticks time;
  Frees frees;
};

enum class Outcome : std::uint8_t { kSucceeded, kFailed, kSkipped };

/// An op's body has run on this thread.
struct Ran {
  Header header = {Type::kRan};
  Id op;
  Ticks start;
  Ticks end;
  Outcome outcome;
};

/// One task of a plan's piece has run on this thread.
struct RanPart {
  Header header = {Type::kRanPart};
  Id piece;
  std::uint32_t part;
  Outcome outcome;
  Ticks start;
  Ticks end;
  std::source_location location;
};

/// An op has ended in a device's queue. The records of one queue are in order.
struct Queued {
  Header header = {Type::kQueued};
  Id op;
  std::uint32_t queue;  ///< A position among its device's queues.
  Outcome outcome;
  Ticks enqueued;
  Ticks seen;  ///< When the host saw it end.
  /// In nanoseconds of the device's clock: the time since the end of the queue's previous op, which
  /// is negative if unknown, and the op's own length.
  std::int64_t gap;
  std::int64_t length;
};

/// A joint piece has run some tasks on a device other than its own.
struct Share {
  Header header = {Type::kShare};
  Id piece;
  DeviceIndex device;
  std::size_t tasks;
};

/// The live bytes of a device's allocator.
struct Memory {
  Header header = {Type::kMemory};
  DeviceIndex device;
  Ticks time;
  std::size_t on_device;
  std::size_t on_host;
};

}  // namespace tideline::trace
