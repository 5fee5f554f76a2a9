#include "devices/backends/level_zero/context/timestamps.h"

#include <chrono>
#include <cmath>
#include <utility>

#include "devices/backends/level_zero/loader/status.h"

namespace tideline::level_zero {
namespace {

constexpr std::size_t kWordsPerBlock = 512;

}  // namespace

class TimestampStore::Timestamp final : public backend::Timestamp {
 public:
  explicit Timestamp(std::shared_ptr<TimestampStore> store)
      : store_(std::move(store)), word_(store_->take()) {}
  ~Timestamp() override { store_->give_back(word_); }
  Timestamp(const Timestamp&) = delete;
  Timestamp& operator=(const Timestamp&) = delete;

  std::uint64_t* word() const { return word_; }

  std::chrono::nanoseconds since(const backend::Timestamp& earlier) const override {
    const Clock& clock = store_->clock_;
    // Masking the difference drops the invalid bits, and undoes a wrap.
    const std::uint64_t ticks =
        (*word_ - *static_cast<const Timestamp&>(earlier).word_) & clock.valid_bits;
    return std::chrono::nanoseconds(
        std::llround(static_cast<double>(ticks) * clock.nanoseconds_per_tick));
  }

 private:
  const std::shared_ptr<TimestampStore> store_;
  std::uint64_t* const word_;
};

TimestampStore::TimestampStore(std::shared_ptr<Context> context, const Clock& clock)
    : context_(std::move(context)), clock_(clock) {}

std::unique_ptr<backend::Timestamp> TimestampStore::append_to(ze_command_list_handle_t list) {
  auto timestamp = std::make_unique<Timestamp>(shared_from_this());
  TIDELINE_ZE_CALL(zeCommandListAppendWriteGlobalTimestamp, list, timestamp->word(), nullptr, 0,
                   nullptr);
  return timestamp;
}

std::uint64_t* TimestampStore::take() {
  const std::lock_guard lock(mutex_);
  if (spare_.empty()) {
    spare_.reserve((blocks_.size() + 1) * kWordsPerBlock);  // So that `give_back` cannot fail.
    const auto description = typed<ze_host_mem_alloc_desc_t>(ZE_STRUCTURE_TYPE_HOST_MEM_ALLOC_DESC);
    void* block = nullptr;
    TIDELINE_ZE_CALL(zeMemAllocHost, context_->handle(), &description,
                     kWordsPerBlock * sizeof(std::uint64_t), alignof(std::uint64_t), &block);
    blocks_.emplace_back(block, Free{context_->handle()});
    for (std::size_t i = 0; i < kWordsPerBlock; ++i) {
      spare_.push_back(static_cast<std::uint64_t*>(block) + i);
    }
  }
  std::uint64_t* word = spare_.back();
  spare_.pop_back();
  return word;
}

void TimestampStore::give_back(std::uint64_t* word) noexcept {
  const std::lock_guard lock(mutex_);
  spare_.push_back(word);
}

}  // namespace tideline::level_zero
