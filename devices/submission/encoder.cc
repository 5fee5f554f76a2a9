#include "devices/submission/encoder.h"

#include <algorithm>
#include <cstdint>
#include <cstring>

#include "base/errors.h"
#include "devices/submission/recording.h"

namespace tideline {
namespace {

bool repeats_every(std::span<const std::byte> pattern, std::size_t period) {
  return std::equal(pattern.begin() + static_cast<std::ptrdiff_t>(period), pattern.end(),
                    pattern.begin());
}

}  // namespace

void Encoder::launch(const backend::Function& function, const Grid& grid,
                     const ArgumentBlock& arguments,
                     const std::shared_ptr<const std::string>& task) {
  if (grid.groups.count() == 0) return sink_.skip_launch(function, grid, arguments.bytes());
  ++commands_;
  ++launches_;
  const backend::FunctionInfo& info = function.info();
  if (faults_ == nullptr || !info.fault_offset)
    return sink_.launch(function, grid, arguments.bytes());
  ArgumentBlock watched(arguments.bytes());
  const compiler::BoundsFault* const fault = faults_->add(device_.faults(), info.portable, task);
  std::memcpy(watched.data() + *info.fault_offset, static_cast<const void*>(&fault), sizeof(void*));
  sink_.launch(function, grid, watched.bytes());
}

void Encoder::copy(StridedCopy copy) {
  if (copy.width == 0 || copy.rows == 0) return sink_.skip_copy();
  if (copy.rows == 1 || (copy.from_pitch == copy.width && copy.to_pitch == copy.width)) {
    copy.from_pitch = copy.to_pitch = copy.width *= std::exchange(copy.rows, 1);
  }
  ++commands_;
  sink_.copy(copy);
}

void Encoder::copy_together(std::span<const StridedCopy> copies) {
  while (!copies.empty()) {
    const std::size_t merged = device_.backend().merge_copies(copies, sink_);
    merged != 0 ? void(++commands_) : copy(copies.front());
    copies = copies.subspan(std::max<std::size_t>(merged, 1));
  }
}

void Encoder::fill(StridedFill fill, std::span<const std::byte> pattern) {
  if (fill.width == 0 || fill.rows == 0) return sink_.skip_fill();
  if (fill.pitch == fill.width) fill.width *= std::exchange(fill.rows, 1);
  auto* first = static_cast<std::byte*>(fill.to);
  fill_row(first, fill.width, pattern);
  for (std::size_t done = 1; done < fill.rows; done *= 2) {
    barrier();
    copy({first, fill.pitch, first + done * fill.pitch, fill.pitch, fill.width,
          std::min(done, fill.rows - done)});
  }
}

void Encoder::fill_row(std::byte* to, std::size_t bytes, std::span<const std::byte> pattern) {
  // The largest power of two that the driver takes and that divides the address and the pattern.
  const std::size_t bits =
      reinterpret_cast<std::uintptr_t>(to) | pattern.size() | sink_.max_fill_pattern();
  const std::size_t word = bits & (~bits + 1);
  if (repeats_every(pattern, word)) {
    ++commands_;
    return sink_.fill(to, bytes, pattern.first(word));
  }
  // Otherwise, write one element word by word, and then double the filled part with copies.
  for (std::size_t offset = 0; offset < pattern.size(); offset += word) {
    ++commands_;
    sink_.fill(to + offset, word, pattern.subspan(offset, word));
  }
  for (std::size_t done = pattern.size(); done < bytes; done *= 2) {
    barrier();
    copy({.from = to, .to = to + done, .width = std::min(done, bytes - done)});
  }
}

std::unique_ptr<backend::Timestamp> Encoder::timestamp() {
  if (queue_ == nullptr)
    throw_invalid("a timestamp cannot be recorded for replay on {}", device_.name());
  ++commands_;
  return queue_->timestamp();
}

/// Adapts a nested command graph for a back end.
class Encoder::NestedView final : public backend::CommandGraph {
 public:
  NestedView(const Encoder& outer, const tideline::CommandGraph& graph)
      : outer_(outer), graph_(graph) {}

  std::size_t size() const override { return graph_.size(); }
  std::span<const std::uint32_t> waits(std::size_t task) const override {
    return graph_.waits(task);
  }
  void write(std::size_t task, backend::CommandSink& sink) const override {
    Encoder encoder(sink, outer_.device_, outer_.locals_);
    graph_.encode(task, encoder);
  }

 private:
  const Encoder& outer_;
  const tideline::CommandGraph& graph_;
};

void Encoder::nest(const CommandGraph& body, const backend::Control& control) {
  if (queue_ != nullptr) throw_invalid("{} can decide only within a recording", device_.name());
  ++commands_;
  sink_.nest(NestedView(*this, body), control);
}

void Encoder::native(const std::function<void(NativeContext&)>& function) {
  // How much a library call enqueues is unknown; a few kernels are typical.
  commands_ += 4;
  sink_.with_native([&](void* handle) {
    auto context = detail::Internals::make<NativeContext>(device_.spec(), handle, locals_);
    function(context);
  });
}

}  // namespace tideline
