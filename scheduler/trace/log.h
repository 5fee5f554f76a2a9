#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <new>
#include <optional>
#include <span>
#include <string_view>
#include <thread>
#include <vector>

#include "scheduler/trace/records.h"

namespace tideline::trace {

/// Records that one thread wrote, one after another.
struct Page {
  static constexpr std::size_t kBytes = 16 << 10;
  static constexpr std::size_t kUnit = 8;  ///< Each record starts on a multiple of this.

  static constexpr std::size_t room_for(std::size_t bytes) {
    return (bytes + kUnit - 1) / kUnit * kUnit;
  }
  /// Only the page's writer may call it.
  bool has_room(std::size_t size) const {
    return used.load(std::memory_order_relaxed) + size <= kBytes;
  }
  Id id_at(std::size_t offset) const { return first_id + static_cast<Id>(offset / kUnit); }

  Id first_id = 0;
  std::uint32_t thread = 0;          ///< Threads are numbered as they first write.
  std::atomic<std::size_t> used{0};  ///< A release store publishes the records.
  alignas(kUnit) std::byte bytes[kBytes] = {};
};

/// One moment, read from both the cheap clock and the steady clock.
struct Moment {
  static Moment now();

  Ticks ticks = 0;
  Trace::Time time = {};
};

/// What a log held when it was closed. A thread may yet add one last record to its page.
struct Contents {
  std::vector<std::shared_ptr<const Page>> pages;
  Moment start;
  Moment end;
  bool is_full = false;
};

/// A bounded store of records. Each thread writes to a page of its own, and takes a lock only for a
/// new page. Thread-safe.
class Log {
 public:
  /// A relaxed read is enough, because `append` checks again under the lock before it takes a page.
  bool is_open() const { return session_.load(std::memory_order_relaxed) != 0; }

  /// Starts recording, or returns false if the log is already open. It touches all of its memory
  /// now, because a page fault costs as much as many records.
  bool open(std::size_t bytes);
  /// Stops recording, and returns the records. Returns nothing if the log was not opened.
  std::optional<Contents> close();

  /// Returns the record's id, or 0 if the log is closed or full. A long name is cut short.
  template <class Record>
  Id append(Record record, std::string_view name = {}) noexcept {
    name = name.substr(0, kLongestName);
    const std::size_t size = Page::room_for(sizeof(Record) + name.size());
    Page* const page = page_with_room(size);
    if (page == nullptr) return 0;
    const std::size_t offset = page->used.load(std::memory_order_relaxed);
    record.header.size = sizeof(Record);
    record.header.name_size = static_cast<std::uint16_t>(name.size());
    std::byte* const place = page->bytes + offset;
    // Prefetch, because the page is cold, and the caller's next atomic would wait for these stores.
    __builtin_prefetch(page->bytes + (offset + 256) % Page::kBytes, /*for writing*/ 1);
    // `memcpy` would copy the record through the stack, where wide loads wait for narrow stores.
    new (place) Record(record);
    name.copy(reinterpret_cast<char*>(place + sizeof(Record)), name.size());
    page->used.store(offset + size, std::memory_order_release);
    return page->id_at(offset);
  }

  /// Appends the predecessors `from`, in as many records as they need.
  void append(const Dependencies& dependencies, std::span<const std::uint32_t> from) noexcept {
    std::string_view bytes(reinterpret_cast<const char*>(from.data()), from.size_bytes());
    for (; !bytes.empty(); bytes.remove_prefix(std::min(bytes.size(), kLongestName)))
      append(dependencies, bytes);
  }

 private:
  static constexpr std::size_t kLongestName = 1024;

  /// The page that this thread wrote to last. It is valid only while that session lasts.
  struct LastPage {
    std::uint64_t session;
    Page* page;
  };
  static inline thread_local constinit LastPage last_page_{};

  /// A thread keeps its page after a session, as it may still be writing there.
  struct Writer {
    std::uint64_t session = 0;
    std::shared_ptr<Page> page;
  };

  Page* page_with_room(std::size_t bytes) noexcept {
    const std::uint64_t session = session_.load(std::memory_order_relaxed);
    if (session == 0) return nullptr;
    const LastPage last = last_page_;
    return last.session == session && last.page->has_room(bytes) ? last.page
                                                                 : next_page(session, bytes);
  }
  Page* next_page(std::uint64_t session, std::size_t bytes) noexcept;
  Page* find_page(std::uint64_t session, std::size_t bytes);

  std::atomic<std::uint64_t> session_{0};  // Unique in the process; 0 while it takes no records.

  std::mutex mutex_;  // No other lock is taken under it.
  std::optional<Contents> contents_;
  std::vector<std::shared_ptr<Page>> blank_;
  std::map<std::thread::id, Writer> writers_;
  std::uint32_t threads_ = 0;
};

}  // namespace tideline::trace
