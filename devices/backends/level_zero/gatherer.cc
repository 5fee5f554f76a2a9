#include "devices/backends/level_zero/gatherer.h"

#include <algorithm>
#include <chrono>
#include <iterator>
#include <mutex>
#include <utility>

#include "devices/backends/level_zero/loader/status.h"

namespace tideline::level_zero {
namespace {

/// Intel's driver takes about a MiB for each list.
constexpr std::size_t kMostLists = 8;

/// After a long row of launches and one other command, the next launch is gathered if it comes
/// soon.
constexpr std::size_t kLongRow = 32;
constexpr std::chrono::microseconds kMostPause{25};

}  // namespace

/// The lists that have run. Thread-safe.
class Gatherer::Pool {
 public:
  explicit Pool(const Queue::Setup& setup) : setup_(setup) {
    spare_.reserve(kMostLists);  // So that `give_back` cannot fail.
  }

  /// An empty, open list, or null if too many are in use.
  OwnedList take() {
    std::unique_lock lock(mutex_);
    if (spare_.empty()) {
      if (made_ == kMostLists) return {};
      OwnedList list = setup_.create_list();
      ++made_;
      return list;
    }
    OwnedList list = std::move(spare_.back());
    spare_.pop_back();
    lock.unlock();
    TIDELINE_ZE_CALL(zeCommandListReset, list.get());
    return list;
  }

  void give_back(std::vector<OwnedList>& lists) noexcept {
    const std::lock_guard lock(mutex_);
    std::ranges::move(lists, std::back_inserter(spare_));
  }

 private:
  const Queue::Setup setup_;
  std::mutex mutex_;
  std::size_t made_ = 0;
  std::vector<OwnedList> spare_;
};

Gatherer::Gatherer(const Queue::Setup& setup, ze_command_list_handle_t immediate)
    : immediate_(immediate),
      pool_(setup.list_is_in_order() && setup.context->features().appends_lists
                ? std::make_shared<Pool>(setup)
                : nullptr) {}

ze_command_list_handle_t Gatherer::list_for_launch() {
  if (refusal_) std::rethrow_exception(refusal_);
  if (!open_ && pool_ && is_allowed_ && is_in_burst()) open_ = pool_->take();
  ++launches_in_a_row_;
  return open_ ? open_.get() : immediate_;
}

/// A regular list costs as much as a few launches do, so it is not worth a short row of them.
bool Gatherer::is_in_burst() const {
  return launches_in_a_row_ >= least_row_ || (long_row_goes_on_until_ != Deadline() &&
                                              Deadline::clock::now() < long_row_goes_on_until_);
}

void Gatherer::flush() {
  try_flush();
  if (refusal_) std::rethrow_exception(refusal_);
}

void Gatherer::try_flush() noexcept {
  const std::size_t row = std::exchange(launches_in_a_row_, 0);
  long_row_goes_on_until_ = {};
  if (!open_) return;
  least_row_ = row < 2 * kLeastRow ? std::max(row, least_row_) : kLeastRow;
  try {
    ze_command_list_handle_t list = appended_.emplace_back(std::move(open_)).get();
    TIDELINE_ZE_CALL(zeCommandListClose, list);
    TIDELINE_ZE_CALL(zeCommandListImmediateAppendCommandListsExp, immediate_, 1, &list, nullptr, 0,
                     nullptr);
    if (row >= kLongRow) long_row_goes_on_until_ = deadline_after(kMostPause);
  } catch (...) {
    refusal_ = std::current_exception();
  }
}

std::shared_ptr<const void> Gatherer::take_appended() {
  struct Appended {
    ~Appended() { pool->give_back(lists); }

    std::shared_ptr<Pool> pool;
    std::vector<OwnedList> lists;
  };
  if (appended_.empty()) return nullptr;
  return std::make_shared<Appended>(pool_, std::move(appended_));
}

}  // namespace tideline::level_zero
