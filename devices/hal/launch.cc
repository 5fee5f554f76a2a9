#include "devices/hal/launch.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>
#include <limits>
#include <string>

#include "base/arithmetic.h"
#include "base/errors.h"
#include "devices/hal/portable.h"

namespace tideline {
namespace {

using Expected = backend::Parameter::Kind;
using Given = KernelArgument::Kind;
using Number = KernelArgument::Number;

bool fits(const Dim3& size, const Dim3& limit) {
  return size.x <= limit.x && size.y <= limit.y && size.z <= limit.z;
}

bool takes(const backend::Parameter& parameter, const KernelArgument& argument) {
  if (argument.kind == Given::kLocal || parameter.kind == Expected::kLocal)
    return argument.kind == Given::kLocal && parameter.kind == Expected::kLocal;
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

std::string describe(const backend::Parameter& parameter) {
  if (parameter.kind == Expected::kPointer) return "a buffer";
  if (parameter.kind == Expected::kLocal) return "a local pointer";
  if (parameter.kind == Expected::kUnknown && parameter.size == sizeof(void*)) {
    return "a buffer or an 8-byte value";
  }
  return describe_value(parameter.size, parameter.number);
}

std::string describe(const KernelArgument& argument) {
  if (argument.kind == Given::kLocal) return "local memory";
  if (argument.kind == Given::kPointer) return "a buffer";
  if (argument.kind == Given::kValue) return describe_value(argument.size, argument.number);
  return str_format("a tile's stride, {},", *static_cast<const std::size_t*>(argument.bytes));
}

bool is_local(const backend::Parameter& parameter) { return parameter.kind == Expected::kLocal; }

/// Most arguments have one of two sizes, whose copies need no call.
void copy_argument(std::byte* to, const void* from, std::size_t size) {
  if (size == 8) {
    std::memcpy(to, from, 8);
  } else if (size == 4) {
    std::memcpy(to, from, 4);
  } else {
    std::memcpy(to, from, size);
  }
}

/// Calls `place(parameter, offset, bytes)` for each `local` parameter, and returns where the last
/// ends.
template <class Place>
std::size_t lay_out_locals(const backend::FunctionInfo& kernel,
                           std::span<const KernelArgument> arguments, std::size_t local_bytes,
                           Place place) {
  // Sizes are capped far above what any device has, so that their sum cannot overflow.
  constexpr std::size_t kHuge = std::size_t{1} << 48;
  const bool has_all = arguments.size() == kernel.parameters.size();
  std::size_t end = 0;
  for (std::size_t index = 0; index < kernel.parameters.size(); ++index) {
    if (!is_local(kernel.parameters[index])) continue;
    const std::size_t offset = round_up(end, compiler::LocalArgument::kAlignment);
    const std::size_t bytes = std::min(has_all ? arguments[index].size : local_bytes, kHuge);
    place(index, offset, bytes);
    end = offset + bytes;
  }
  return end;
}

void check_count(const backend::FunctionInfo& kernel, std::span<const KernelArgument> arguments,
                 std::size_t locals, std::size_t local_bytes) {
  const auto has = [&](Given kind) {
    return std::ranges::count(arguments, kind, &KernelArgument::kind) != 0;
  };
  const std::size_t expected = kernel.parameters.size() - (has(Given::kLocal) ? 0 : locals);
  if (arguments.size() != expected) {
    throw_invalid("kernel \"{}\" takes {} argument{}, but got {}{}", kernel.name, expected,
                  expected == 1 ? "" : "s", arguments.size(),
                  has(Given::kStride) ? " (a tile is two: a pointer and a stride)" : "");
  }
  if (locals > 1 && kernel.portable)
    throw_invalid("kernel \"{}\" has {} local parameters, so each needs a tl::local argument",
                  kernel.name, locals);
  if (local_bytes == 0) {
    throw_invalid(
        "kernel \"{}\" has a __local parameter, so it needs a tl::local argument, or local_bytes "
        "in its grid",
        kernel.name);
  }
}

}  // namespace

std::string to_string(const Dim3& size) {
  return str_format("{} x {} x {}", size.x, size.y, size.z);
}

ArgumentBlock::ArgumentBlock(std::size_t size) : size_(size) {
  for (std::size_t line = divide_up(size, sizeof(Line)); line > 0; --line) lines_.emplace_back();
}

ArgumentBlock::ArgumentBlock(std::span<const std::byte> bytes) : ArgumentBlock(bytes.size()) {
  std::ranges::copy(bytes, data());
}

void check_limits(const backend::FunctionInfo& kernel, const DeviceProperties& device,
                  const Dim3& groups, const Dim3& size, std::size_t local_bytes) {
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
  if (!fits(groups, device.max_groups)) {
    throw_invalid("{} groups are too many for kernel \"{}\": the limit is {}", to_string(groups),
                  kernel.name, to_string(device.max_groups));
  }
  if (local_bytes > kernel.max_local_bytes) {
    throw_invalid("{} bytes of local memory are too many for kernel \"{}\": the limit is {}",
                  local_bytes, kernel.name, kernel.max_local_bytes);
  }
}

Grid check_grid(const backend::FunctionInfo& kernel, const DeviceProperties& device, Grid grid) {
  grid.group_size = group_size_of(kernel, grid);
  check_limits(kernel, device, grid.groups, grid.group_size, grid.local_bytes);
  return grid;
}

std::size_t check_arguments(const backend::FunctionInfo& kernel,
                            std::span<const KernelArgument> arguments, std::size_t local_bytes) {
  bool has_locals = arguments.size() != kernel.parameters.size();
  if (has_locals)
    check_count(kernel, arguments, std::ranges::count_if(kernel.parameters, is_local), local_bytes);
  for_each_argument(kernel, arguments.size(), [&](std::size_t index, std::size_t argument) {
    const backend::Parameter& parameter = kernel.parameters[index];
    has_locals |= is_local(parameter);
    if (takes(parameter, arguments[argument])) return;
    const std::string name =
        kernel.portable ? str_format(" for \"{}\"", kernel.portable->parameters[index].name) : "";
    throw_invalid("argument {} of kernel \"{}\" is {}, but {} was given{}", index + 1, kernel.name,
                  describe(parameter), describe(arguments[argument]), name);
  });
  return !has_locals ? local_bytes : lay_out_locals(kernel, arguments, local_bytes, [](auto...) {});
}

void pack_arguments(const backend::FunctionInfo& kernel, std::span<const KernelArgument> arguments,
                    std::size_t local_bytes, std::byte* block) {
  static_assert(std::endian::native == std::endian::little, "a stride is cut to its first bytes");
  bool has_locals = arguments.size() != kernel.parameters.size();
  for_each_argument(kernel, arguments.size(), [&](std::size_t index, std::size_t argument) {
    const backend::Parameter& parameter = kernel.parameters[index];
    if (is_local(parameter)) {
      has_locals = true;
    } else {
      copy_argument(block + parameter.offset, arguments[argument].bytes, parameter.size);
    }
  });
  if (kernel.fault_offset) {
    for_each_argument(kernel, arguments.size(), [&](std::size_t index, std::size_t) {
      pack_bounds(*kernel.portable, index, nullptr, /*is_writable=*/true, block);
    });
  }
  if (!has_locals) return;
  lay_out_locals(kernel, arguments, local_bytes,
                 [&](std::size_t index, std::size_t offset, std::size_t bytes) {
                   const compiler::LocalArgument argument = {static_cast<std::uint32_t>(offset),
                                                             static_cast<std::uint32_t>(bytes)};
                   std::memcpy(block + kernel.parameters[index].offset, &argument,
                               sizeof(argument));
                   const ViewShape memory = {bytes};
                   if (kernel.fault_offset)
                     pack_bounds(*kernel.portable, index, &memory, /*is_writable=*/true, block);
                 });
}

}  // namespace tideline
