#include "scheduler/trace/log.h"

#include <chrono>
#include <fstream>
#include <string>
#include <utility>

namespace tideline::trace {
namespace {

std::atomic<std::uint64_t> sessions{0};

/// It is never reset, so ids of different sessions differ.
std::atomic<Id> next_id{1};

Trace::Time steady_time() { return std::chrono::steady_clock::now().time_since_epoch(); }

/// The kernel keeps time by the time-stamp counter only if all cores agree on it.
bool counter_is_reliable() {
  std::string source;
  std::ifstream("/sys/devices/system/clocksource/clocksource0/current_clocksource") >> source;
  return source == "tsc";
}

}  // namespace

Ticks now() noexcept {
  static const bool uses_counter = counter_is_reliable();
  return uses_counter ? __builtin_ia32_rdtsc() : static_cast<Ticks>(steady_time().count());
}

Moment Moment::now() {
  // Take the tightest of a few attempts, because the thread may lose its CPU between two readings.
  Moment best;
  Ticks least = ~Ticks{0};
  for (int attempt = 0; attempt < 4; ++attempt) {
    const Ticks before = trace::now();
    const Trace::Time time = steady_time();
    const Ticks spread = trace::now() - before;
    if (spread >= least) continue;
    least = spread;
    best = {before + spread / 2, time};
  }
  return best;
}

bool Log::open(std::size_t bytes) {
  std::vector<std::shared_ptr<Page>> pages(bytes / Page::kBytes);
  for (std::shared_ptr<Page>& page : pages) page = std::make_shared<Page>();
  Contents contents;
  contents.pages.reserve(pages.size());

  const std::lock_guard lock(mutex_);
  if (contents_) return false;
  contents.start = Moment::now();
  contents_ = std::move(contents);
  blank_ = std::move(pages);
  threads_ = 0;
  session_.store(++sessions, std::memory_order_relaxed);
  return true;
}

std::optional<Contents> Log::close() {
  const std::lock_guard lock(mutex_);
  if (session_.exchange(0, std::memory_order_relaxed) != 0 && contents_)
    contents_->end = Moment::now();
  blank_.clear();
  return std::exchange(contents_, std::nullopt);
}

Page* Log::next_page(std::uint64_t session, std::size_t bytes) noexcept {
  try {
    Page* const page = find_page(session, bytes);
    last_page_ = {page != nullptr ? session : 0, page};
    return page;
  } catch (const std::bad_alloc&) {
    return nullptr;
  }
}

Page* Log::find_page(std::uint64_t session, std::size_t bytes) {
  const std::lock_guard lock(mutex_);
  if (session != session_.load(std::memory_order_relaxed) || !contents_) return nullptr;
  Writer& writer = writers_[std::this_thread::get_id()];
  const bool has_page = writer.session == session;
  // The thread may still have room, if it only wrote to another runtime's log in between.
  if (has_page && writer.page->has_room(bytes)) return writer.page.get();
  if (blank_.empty()) {
    session_.store(0, std::memory_order_relaxed);
    contents_->end = Moment::now();
    contents_->is_full = true;
    return nullptr;
  }
  std::shared_ptr<Page> page = std::move(blank_.back());
  blank_.pop_back();
  page->thread = has_page ? writer.page->thread : threads_++;
  page->first_id = next_id.fetch_add(Page::kBytes / Page::kUnit, std::memory_order_relaxed);
  contents_->pages.push_back(page);
  writer = {session, std::move(page)};
  return writer.page.get();
}

}  // namespace tideline::trace
