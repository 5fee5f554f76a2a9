#include "scheduler/coherence/transfers.h"

#include <string>
#include <utility>

#include "devices/hal/host_memory.h"
#include "scheduler/coherence/buffer_state.h"
#include "scheduler/regions/small_transfer.h"

namespace tideline::scheduler {
namespace {

/// Calls `visit` for `region`, or for each of its rows if they are not evenly spaced in both.
template <class Visit>
void for_each_even_part(const Region& region, const Instance& a, const Instance& b, Visit visit) {
  if (holds(a.region(), region) && holds(b.region(), region)) return visit(region);
  for (std::size_t row = 0; row < region.rows; ++row) {
    visit(linear(region.offset + row * region.pitch, region.width));
  }
}

class Transfer final : public Body {
 public:
  Transfer(InstanceRef from, InstanceRef to, const Region& region, bool may_merge)
      : from_(std::move(from)), to_(std::move(to)), region_(region), may_merge_(may_merge) {}

  void encode(Encoder& encoder, const Binding*) override {
    for_each_even_part(region_, *from_, *to_, [&](const Region& part) {
      const Binding from = from_->locate(part);
      const Binding to = to_->locate(part);
      const StridedCopy copy{from.data, from.pitch, to.data, to.pitch, part.width, part.rows};
      may_merge_ ? encoder.copy_together({&copy, 1}) : encoder.copy(copy);
    });
  }

 private:
  InstanceRef from_;
  InstanceRef to_;
  Region region_;
  bool may_merge_;  // The back end may do it as a kernel, which suits a compute queue.
};

class Fill final : public Body {
 public:
  Fill(InstanceRef to, const Region& region, const FillPattern& pattern)
      : to_(std::move(to)), region_(region), pattern_(pattern) {}

  void execute(Device*, const Binding*) override {
    const Binding to = to_->locate(region_);
    for (std::size_t row = 0; row < region_.rows; ++row)
      host_memory::fill(to.data + row * to.pitch, region_.width, pattern_.bytes());
  }

  void encode(Encoder& encoder, const Binding*) override {
    for_each_even_part(region_, *to_, *to_, [&](const Region& part) {
      const Binding to = to_->locate(part);
      encoder.fill({to.data, to.pitch, part.width, part.rows}, pattern_.bytes());
    });
  }

 private:
  InstanceRef to_;
  Region region_;
  FillPattern pattern_;
};

/// As in `a transfer of buffer "halo" to the host`.
std::string name_of(const char* what, const BufferState& buffer, const char* whither = "") {
  const std::string label = buffer.label("");
  return (label.empty() ? what : what + (" of " + label)) + whither;
}

bool is_next_on(const Device* device, Op* reader) {
  return reader != nullptr && reader->device() == device && reader->is_next_in_line();
}

/// In a copy queue, a small transfer would cost less than the events and waits around it.
Route route_of(const BufferState& buffer, const Instance& from, const OpRef& producer,
               const Instance& to, const Region& region, Op* reader) {
  // A kernel may not reach the application's memory, and a copy to that memory may block.
  const CoherenceDirectory& directory = buffer.directory();
  const auto is_wrapped = [&](const Instance& instance) {
    return directory.external_data() != nullptr && instance.device() == directory.home_device();
  };
  const bool may_go_beside = from.device() != nullptr && is_small_transfer(region.bytes()) &&
                             !is_wrapped(from) && !is_wrapped(to);
  if (to.device() == nullptr)
    return may_go_beside && is_last_computed(producer) ? Route::kCopyAfterTask : Route::kCopyOut;
  return may_go_beside && is_next_on(to.device(), reader) ? Route::kCopyBeforeTask : Route::kCopyIn;
}

Route route_of_fill(const Instance& to, const Region& region, Op* reader) {
  if (to.device() == nullptr) return Route::kInline;
  return is_small_transfer(region.bytes()) && is_next_on(to.device(), reader)
             ? Route::kCopyBeforeTask
             : Route::kCopyIn;
}

/// Makes a small transfer or fill go to the queue that its `reader` will go to.
void put_before(Op& op, Op& reader) {
  op.copy_waits(reader);
  op.device_state().is_quick = reader.device_state().is_quick;
}

OpRef create_fill(const BufferState& buffer, Instance& to, const Region& region,
                  const FillPattern& pattern, int priority, Route route) {
  OpContext& context = buffer.context().ops();
  OpRef op(Op::create<Fill>({.context = context,
                             .device = to.device(),
                             .route = route,
                             .name = name_of("a zero fill", buffer),
                             .priority = priority,
                             .traffic = {Trace::Kind::kFill, region.bytes()}},
                            0, to.shared_from_this(), region, pattern));
  if (op->trace_id() != 0)
    context.tracer().on_moves(op->trace_id(), buffer.name(), trace::kNowhere,
                              index_in_trace(to.device()));
  to.order_after_former_users(*op);
  return op;
}

}  // namespace

bool can_transfer(const Instance& from, const Instance& to) {
  return from.device() == nullptr || to.device() == nullptr ||
         to.device()->can_read(*from.device());
}

bool is_last_computed(const OpRef& producer) {
  return producer && producer->route() == Route::kCompute &&
         producer->state() == Op::State::kEnqueued &&
         producer->find_device_state()->queue->last_value() == producer->value();
}

[[gnu::flatten]] OpRef start_transfer(const BufferState& buffer, Instance& from,
                                      const OpRef& producer, Instance& to, const Region& region,
                                      int priority, Op* reader, bool may_be_unwritten) {
  OpContext& context = buffer.context().ops();
  const bool inwards = to.device() != nullptr;
  const Route route = route_of(buffer, from, producer, to, region, reader);
  Device& device = inwards ? *to.device() : *from.device();
  OpRef op(Op::create<Transfer>(
      {.context = context,
       .device = &device,
       .route = route,
       .name = name_of("a transfer", buffer, inwards ? "" : " to the host"),
       .priority = priority,
       .traffic = {Trace::Kind::kTransfer, region.bytes()}},
      0, from.shared_from_this(), to.shared_from_this(), region, is_beside_task(route)));
  if (op->trace_id() != 0)
    context.tracer().on_moves(op->trace_id(), buffer.name(), index_in_trace(from.device()),
                              index_in_trace(to.device()));
  if (from.device() != to.device()) {
    device.core().counters().transfers.fetch_add(1, std::memory_order_relaxed);
    device.core().counters().transfer_bytes.fetch_add(region.bytes(), std::memory_order_relaxed);
    const Device& source = from.device() != nullptr ? *from.device() : device;
    if (context.devices().size() > 1)
      op->device_state().sample = device.link_times(source).note_transfer(device, region.bytes());
  }
  to.order_after_former_users(*op);
  if (producer) op->add_producer(*producer);
  if (route == Route::kCopyBeforeTask) {
    put_before(*op, *reader);
  } else if (reader != nullptr && may_be_unwritten) {
    op->copy_waits(*reader);
  }
  op->commit();
  return op;
}

OpRef start_fill(const BufferState& buffer, Instance& to, const Region& region,
                 const FillPattern& pattern, int priority, Op* reader) {
  const Route route = route_of_fill(to, region, reader);
  OpRef op = create_fill(buffer, to, region, pattern, priority, route);
  if (route == Route::kCopyBeforeTask) put_before(*op, *reader);
  op->commit();
  return op;
}

[[gnu::noinline]] OpRef start_clearing(const BufferState& buffer, Instance& to,
                                       const Region& region, Op& writer,
                                       std::span<Op* const> former_writers) {
  OpRef op =
      create_fill(buffer, to, region, {}, writer.priority(), route_of_fill(to, region, nullptr));
  for (Op* other : former_writers) op->add_dependency(*other, EdgeKind::kOrderOnly);
  op->copy_waits(writer);
  op->commit();
  return op;
}

}  // namespace tideline::scheduler
