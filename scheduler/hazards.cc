#include "scheduler/hazards.h"

#include <utility>

#include "base/threads.h"

namespace tideline::scheduler {

void Hazards::Cell::forget_ended() {
  writer.drop_if_settled();
  readers.erase_if([](const HazardRef& op) { return op->is_over(); });
}

/// Pruning only a full list, and then leaving it half empty, costs a constant a reader.
[[gnu::noinline]] void Hazards::Cell::make_room() {
  forget_ended();
  readers.reserve(2 * readers.size());
}

[[gnu::noinline]] void Hazards::tidy() {
  // Workers wrote these ops last, and the atomic release of each would wait out its cache miss.
  cells_.inspect(linear(0, cells_.size()), [](const Cell& cell, std::size_t) {
    if (cell.writer) prefetch_for_writing(cell.writer.get(), sizeof(Op));
  });
  cells_.tidy([](Cell& cell) { cell.forget_ended(); });
}

void Hazards::forget_ended() {
  if (cells_.size() == 0) return;
  cells_.update(linear(0, cells_.size()), [](Cell& cell, const Region&) {
    cell.forget_ended();
    if (cell.readers.empty()) cell.readers.reset();
  });
  if (crowd_ && crowd_->sweep([](const HazardRef& reader) { return reader->is_over(); }))
    crowd_.reset();
}

[[gnu::noinline]] void Hazards::gather_crowd() {
  crowd_ = std::make_unique<Crowd<HazardRef>>(cells_.size(), /*least_stay=*/cells_.cells());
  cells_.update(linear(0, cells_.size()), [&](Cell& cell, const Region& part) {
    cell.forget_ended();
    for (const HazardRef& reader : cell.readers) crowd_->add(reader, part);
    cell.readers.reset();
  });
}

void Hazards::recall_readers(const Region& region) {
  crowd_->take(region, [&](const HazardCell<HazardRef>& from, const Region& part) {
    cells_.update(part, [&](Cell& cell, const Region&) {
      for (const HazardRef& reader : from.readers) cell.note(reader, AccessMode::kRead);
    });
  });
}

std::vector<OpRef> Hazards::pending() const {
  std::vector<OpRef> ops;
  if (cells_.size() == 0) return ops;
  const auto note = [&](const HazardCell<HazardRef>& cell, std::size_t) {
    cell.for_each_conflict(AccessMode::kWrite, [&](const HazardRef& op, bool) {
      if (!op->is_over()) ops.emplace_back(*op);
    });
  };
  cells_.inspect(linear(0, cells_.size()), note);
  if (crowd_) crowd_->inspect(note);
  return ops;
}

}  // namespace tideline::scheduler
