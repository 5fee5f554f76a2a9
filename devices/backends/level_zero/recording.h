#pragma once

#include <memory>
#include <utility>
#include <vector>

#include "devices/backends/level_zero/closed_list.h"
#include "devices/hal/backend.h"

namespace tideline::level_zero {

/// Replays a command graph as a `ClosedList`. A list can be neither changed nor executed again
/// while it runs, so the recording keeps as many copies as there were ever replays in flight.
class Recording final : public backend::Recording {
 public:
  Recording(std::shared_ptr<Context> context, const Hardware& hardware)
      : context_(std::move(context)), hardware_(hardware) {}

  bool update(backend::Queue& queue, const backend::CommandGraph& graph,
              std::span<const std::uint32_t> changed) override;
  std::optional<backend::Replayed> replay(backend::Queue& queue, const backend::CommandGraph& graph,
                                          const backend::Rounds& rounds) override;
  std::string method() const override;

 private:
  struct ListCopy {
    std::unique_ptr<ClosedList> list;
    bool is_current = false;
  };

  void outdate_copies();
  ListCopy& idle_copy(const QueueGroup& group);

  const std::shared_ptr<Context> context_;
  const Hardware& hardware_;
  std::vector<ListCopy> copies_;
  bool has_native_ = false;
  std::uint64_t allocations_removed_ = 0;  // As of the last replay.
};

}  // namespace tideline::level_zero
