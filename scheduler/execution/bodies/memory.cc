#include "scheduler/execution/bodies/memory.h"

#include <new>
#include <utility>

#include "devices/hal/host_memory.h"

namespace tideline::scheduler {
namespace {

void copy_on_host(const StridedCopy& copy) {
  if (copy.width != 0 && copy.rows != 0) host_memory::copy(copy);
}

}  // namespace

template <class Copy>
void CopyBody::copy_with(const Binding* bindings, Copy copy) const {
  const Binding& shape = bindings[bindings[0].rows != 1 ? 0 : 1];
  const auto side = [&](const Binding& binding) {
    return Binding{binding.data, binding.rows != 1 ? binding.pitch : shape.width};
  };
  Binding from = side(bindings[0]);
  const auto move_to = [&](const Binding& to) {
    copy(StridedCopy{from.data, from.pitch, to.data, to.pitch, shape.width, shape.rows});
    from = to;
  };
  if (staged_) move_to({bindings[2].data, shape.width});
  move_to(side(bindings[1]));
}

void CopyBody::execute(Device*, const Binding* bindings) { copy_with(bindings, copy_on_host); }

void CopyBody::encode(Encoder& encoder, const Binding* bindings) {
  copy_with(bindings, [&](const StridedCopy& copy) { encoder.copy(copy); });
}

FillBody::FillBody(std::span<const std::byte> pattern) {
  pattern_.reserve(pattern.size());
  for (const std::byte byte : pattern) pattern_.push_back(byte);
}

void FillBody::execute(Device*, const Binding* bindings) {
  for (std::size_t row = 0; row < bindings->rows && bindings->width != 0; ++row)
    host_memory::fill(bindings->data + row * bindings->pitch, bindings->width, pattern_);
}

void FillBody::encode(Encoder& encoder, const Binding* bindings) {
  encoder.fill({bindings->data, bindings->pitch, bindings->width, bindings->rows}, pattern_);
}

void UploadBody::Source::give_back(PendingLimit& limit) noexcept {
  const std::lock_guard lock(mutex_);
  if (bytes_.empty()) return;
  try {
    kept_.assign(bytes_.begin(), bytes_.end());
    bytes_ = kept_;
    charge_ = limit.charge_data(kept_.size(), /*is_allocated=*/true);
  } catch (const std::bad_alloc&) {
    bytes_ = {};
  }
}

void UploadBody::execute(Device*, const Binding* bindings) {
  const std::lock_guard lock(source_->mutex_);
  const std::span<const std::byte> bytes = std::exchange(source_->bytes_, {});
  if (bytes.size() != bindings->width * bindings->rows) throw std::bad_alloc();
  copy_on_host({bytes.data(), bindings->width, bindings->data, bindings->pitch, bindings->width,
                bindings->rows});
}

void DownloadBody::execute(Device*, const Binding* bindings) {
  copy_on_host(
      {bindings->data, bindings->pitch, to_, bindings->width, bindings->width, bindings->rows});
}

}  // namespace tideline::scheduler
