#include "devices/hal/launch.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>
#include <limits>
#include <string>

#include "base/arithmetic.h"
#include "base/errors.h"

namespace tideline {
namespace {

using Expected = backend::Parameter::Kind;
using Given = KernelArgument::Kind;
using Number = KernelArgument::Number;

constexpr std::size_t kDefaultGroupSize = 64;

std::string to_string(const Dim3& size) {
  return str_format("{} x {} x {}", size.x, size.y, size.z);
}

bool fits(const Dim3& size, const Dim3& limit) {
  return size.x <= limit.x && size.y <= limit.y && size.z <= limit.z;
}

bool takes(const backend::Parameter& parameter, const KernelArgument& argument) {
  if (argument.kind == Given::kPointer) {
    return parameter.kind == Expected::kPointer ||
           (parameter.kind == Expected::kUnknown && parameter.size == sizeof(void*));
  }
  if (parameter.kind == Expected::kPointer) return false;
  const Number number = argument.kind == Given::kStride ? Number::kInteger : argument.number;
  if (number != parameter.number && number != Number::kUnknown &&
      parameter.number != Number::kUnknown) {
    return false;
  }
  if (argument.kind == Given::kStride && parameter.size == sizeof(std::uint32_t)) {
    return *static_cast<const std::size_t*>(argument.bytes) <=
           std::size_t{std::numeric_limits<std::int32_t>::max()};
  }
  return parameter.size == argument.size;
}

std::string describe_value(std::size_t size, Number number) {
  constexpr const char* kNouns[] = {"value", "integer", "float"};
  return str_format("{} {}-byte {}", size == 8 ? "an" : "a", size,
                    kNouns[static_cast<int>(number)]);
}

std::string to_string(const backend::Parameter& parameter) {
  if (parameter.kind == Expected::kPointer) return "a buffer";
  if (parameter.kind == Expected::kUnknown && parameter.size == sizeof(void*)) {
    return "a buffer or an 8-byte value";
  }
  return describe_value(parameter.size, parameter.number);
}

std::string to_string(const KernelArgument& argument) {
  if (argument.kind == Given::kPointer) return "a buffer";
  if (argument.kind == Given::kValue) return describe_value(argument.size, argument.number);
  return str_format("a tile's stride, {},", *static_cast<const std::size_t*>(argument.bytes));
}

bool is_local(const backend::Parameter& parameter) { return parameter.kind == Expected::kLocal; }

}  // namespace

ArgumentBlock::ArgumentBlock(std::size_t size) : size_(size) {
  for (std::size_t line = divide_up(size, sizeof(Line)); line > 0; --line) lines_.push_back({});
}

ArgumentBlock::ArgumentBlock(std::span<const std::byte> bytes) : ArgumentBlock(bytes.size()) {
  std::ranges::copy(bytes, data());
}

Grid check_grid(const backend::FunctionInfo& kernel, const DeviceProperties& device, Grid grid) {
  Dim3& size = grid.group_size;
  if (size == Dim3{0, 0, 0}) size = kernel.required_group_size.value_or(Dim3{kDefaultGroupSize});
  if (kernel.required_group_size && size != *kernel.required_group_size) {
    throw_invalid("kernel \"{}\" requires groups of {}, but {} was given", kernel.name,
                  to_string(*kernel.required_group_size), to_string(size));
  }
  if (!fits({1, 1, 1}, size)) {
    throw_invalid("a group of {} for kernel \"{}\" has no work-items", to_string(size),
                  kernel.name);
  }
  if (!fits(size, device.max_group_extent) || size.count() > kernel.max_group_size) {
    throw_invalid(
        "a group of {} is too large for kernel \"{}\": the limit is {} work-items, within {}",
        to_string(size), kernel.name, kernel.max_group_size, to_string(device.max_group_extent));
  }
  if (!fits(grid.groups, device.max_groups)) {
    throw_invalid("{} groups are too many for kernel \"{}\": the limit is {}",
                  to_string(grid.groups), kernel.name, to_string(device.max_groups));
  }
  if (grid.local_bytes > kernel.max_local_bytes) {
    throw_invalid("{} bytes of local memory are too many for kernel \"{}\": the limit is {}",
                  grid.local_bytes, kernel.name, kernel.max_local_bytes);
  }
  if (grid.local_bytes == 0 && std::ranges::any_of(kernel.parameters, is_local)) {
    throw_invalid("kernel \"{}\" has a __local parameter, so its grid needs local_bytes",
                  kernel.name);
  }
  return grid;
}

void check_arguments(const backend::FunctionInfo& kernel,
                     std::span<const KernelArgument> arguments) {
  const std::size_t expected =
      kernel.parameters.size() - std::ranges::count_if(kernel.parameters, is_local);
  if (arguments.size() != expected) {
    const bool has_tile = std::ranges::count(arguments, Given::kStride, &KernelArgument::kind) != 0;
    throw_invalid("kernel \"{}\" takes {} argument{}, but got {}{}", kernel.name, expected,
                  expected == 1 ? "" : "s", arguments.size(),
                  has_tile ? " (a tile is two: a pointer and a stride)" : "");
  }
  const KernelArgument* argument = arguments.data();
  for (std::size_t index = 0; index < kernel.parameters.size(); ++index) {
    const backend::Parameter& parameter = kernel.parameters[index];
    if (is_local(parameter)) continue;
    if (!takes(parameter, *argument)) {
      throw_invalid("argument {} of kernel \"{}\" is {}, but {} was given", index + 1, kernel.name,
                    to_string(parameter), to_string(*argument));
    }
    ++argument;
  }
}

void pack_arguments(const backend::FunctionInfo& kernel, std::span<const KernelArgument> arguments,
                    ArgumentBlock& block) {
  static_assert(std::endian::native == std::endian::little, "a stride is cut to its first bytes");
  const KernelArgument* argument = arguments.data();
  for (const backend::Parameter& parameter : kernel.parameters) {
    if (is_local(parameter)) continue;
    std::memcpy(block.data() + parameter.offset, (argument++)->bytes, parameter.size);
  }
}

}  // namespace tideline
