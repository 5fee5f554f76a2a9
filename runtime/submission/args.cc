#include <utility>

#include <tideline/args.h>

#include "base/errors.h"

namespace tideline {

Args& Args::add_bytes(const void* value, std::size_t size) {
  if (value == nullptr || size == 0) throw_invalid("an argument needs at least one byte");
  return append({.value = {.bytes = value, .size = size}});
}

Args& Args::append(const detail::Argument& argument) {
  Entry entry{.value = argument.value, .offset = values_.size()};
  if (argument.view != nullptr) {
    entry = {{*argument.view, argument.mode, argument.elements}, true, argument.is_bare};
    if (argument.division != nullptr) entry.access.division = *argument.division;
  } else if (argument.param != nullptr) {
    entry.param = *argument.param;
  } else if (argument.value.kind != KernelArgument::Kind::kLocal) {
    const auto* first = static_cast<const std::byte*>(std::exchange(entry.value.bytes, nullptr));
    values_.insert(values_.end(), first, first + entry.value.size);
  }
  entries_.push_back(std::move(entry));
  return *this;
}

std::vector<detail::Argument> Args::arguments() const {
  std::vector<detail::Argument> list;
  list.reserve(entries_.size());
  for (const Entry& entry : entries_) {
    list.push_back(entry.is_view ? detail::argument_of(entry.access)
                                 : detail::Argument{.param = entry.param ? &entry.param : nullptr,
                                                    .value = entry.value});
    list.back().is_bare = entry.is_bare;
    if (!entry.is_view && !entry.param) list.back().value.bytes = values_.data() + entry.offset;
  }
  return list;
}

Args Args::without_buffers() const {
  Args copy = *this;
  for (Entry& entry : copy.entries_) entry.access.view.buffer.reset();
  return copy;
}

BoundArgs::BoundArgs(const Args& args, const detail::Binding* bindings) : args_(args) {
  bindings_.reserve(args.size());
  for (const Args::Entry& entry : args.entries_) {
    bindings_.push_back(entry.is_view || entry.param ? bindings++ : nullptr);
  }
}

const Args::Entry& BoundArgs::entry(std::size_t index) const {
  if (index >= size())
    throw_invalid("there is no argument at index {}: the task has {}", index, size());
  return args_.entries_[index];
}

const detail::Binding& BoundArgs::view(std::size_t index, std::size_t element_size, bool is_const,
                                       bool is_tile) const {
  const Args::Entry& found = entry(index);
  const detail::View& view = found.access.view;
  if (!found.is_view || view.is_tile != is_tile) {
    const char* kind = view.is_tile ? "tile" : "buffer";
    throw_invalid("the argument at index {} is a {}, not a {}", index,
                  found.is_view ? kind : "value", is_tile ? "tile" : "buffer");
  }
  if (view.element_size != element_size) {
    throw_invalid("the argument at index {} has elements of {} bytes, not {}", index,
                  view.element_size, element_size);
  }
  if (found.access.mode == AccessMode::kRead && !is_const) {
    throw_invalid("the argument at index {} is read-only, so its elements must be const", index);
  }
  return *bindings_[index];
}

const std::byte* BoundArgs::bytes(std::size_t index, std::size_t size) const {
  const Args::Entry& found = entry(index);
  if (found.is_view)
    throw_invalid("the argument at index {} is a buffer or a tile, not a value", index);
  if (found.value.size != size) {
    throw_invalid("the argument at index {} has {} bytes, not {}", index, found.value.size, size);
  }
  return found.param ? bindings_[index]->data : &args_.values_[found.offset];
}

}  // namespace tideline
