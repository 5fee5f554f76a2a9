#include <algorithm>
#include <memory>

#include <tideline/buffer.h>

#include "base/arithmetic.h"
#include "base/errors.h"
#include "scheduler/coherence/buffer_state.h"
#include "scheduler/regions/region.h"

namespace tideline::detail {
namespace {

std::size_t fixed_size(const View& view) {
  if (view.window) throw_invalid("a window has no parts: take them from its buffer");
  return view.region.width / view.element_size;
}

std::string label_of(const View& view) { return view.buffer ? view.buffer->label() : "the buffer"; }

std::size_t most(const Amount& amount, std::size_t limit) {
  return std::min(amount.param ? amount.param->max.value_or(limit) : amount.constant, limit);
}

View slice(const View& whole, std::size_t offset, std::size_t count) {
  const std::size_t element = whole.element_size;
  const std::size_t size = fixed_size(whole);
  if (offset > size || count > size - offset) refuse_slice(whole, offset, count);
  return {whole.buffer, scheduler::linear(whole.region.offset + offset * element, count * element),
          whole.element_size, false};
}

}  // namespace

void set_name(const View& view, std::string_view name) {
  if (!view.buffer) throw_invalid("an empty handle cannot be named: make one with Runtime::buffer");
  view.buffer->set_name(name);
}

void refuse_slice(const View& whole, std::size_t offset, std::size_t count) {
  throw_invalid("a slice of {} elements at offset {} is out of range: {} has {}", count, offset,
                label_of(whole), fixed_size(whole));
}

View tile(const View& whole, std::size_t offset, std::size_t rows, std::size_t columns,
          std::size_t stride) {
  const std::size_t element = whole.element_size;
  const std::size_t size = fixed_size(whole);
  if (stride < columns) {
    throw_invalid("a tile's rows of {} elements would overlap at a stride of {}", columns, stride);
  }
  const auto extent =
      rows == 0 || columns == 0 ? 0 : checked_multiply_add(rows - 1, stride, columns);
  const auto pitch = checked_multiply_add(stride, element);
  if (!extent || !pitch || offset > size || *extent > size - offset) {
    throw_invalid(
        "a tile of {} x {} elements with stride {} at offset {} is out of range: {} has {}", rows,
        columns, stride, offset, label_of(whole), size);
  }
  return {whole.buffer,
          {whole.region.offset + offset * element, columns * element, rows, *pitch},
          whole.element_size,
          true};
}

View reinterpret(const View& view, std::size_t element_size, std::size_t alignment) {
  const Region& region = view.region;
  if (view.window && element_size != view.element_size)
    throw_invalid(
        "a window cannot change the size of its elements: take it from a view of the other type");
  if (region.width % element_size != 0 || (view.is_tile && region.pitch % element_size != 0)) {
    throw_invalid("{} of {} are no whole number of {}-byte elements",
                  view.is_tile ? str_format("a tile's rows of {} bytes, {} apart,", region.width,
                                            region.pitch)
                               : str_format("{} bytes", region.width),
                  label_of(view), element_size);
  }
  if (region.offset % alignment != 0) {
    throw_invalid("a view that starts {} bytes into {} cannot have elements that are aligned to {}",
                  region.offset, label_of(view), alignment);
  }
  View result = view;
  result.element_size = static_cast<std::uint32_t>(element_size);
  return result;
}

View window(const View& whole, const Amount& offset, const Amount& count) {
  // Even with its parameters at 0, it has to fit.
  View view = slice(whole, offset.constant, count.constant);
  if (!offset.param && !count.param) return view;
  const std::size_t size = fixed_size(whole);
  view = slice(whole, offset.constant,
               std::min(most(offset, size) + most(count, size), size) - offset.constant);
  view.window = std::make_shared<Window>(Window{whole.region, offset, count});
  return view;
}

}  // namespace tideline::detail
