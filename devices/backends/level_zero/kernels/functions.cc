#include "devices/backends/level_zero/kernels/functions.h"

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/errors.h"
#include "base/logging.h"
#include "base/threading/thread.h"
#include "devices/backends/level_zero/kernels/spirv.h"
#include "devices/backends/level_zero/loader/status.h"
#include "devices/compiler/format/protocol.h"
#include "devices/compiler/images.h"

namespace tideline::level_zero {
namespace {

using Kind = backend::Parameter::Kind;

std::uint32_t narrow(std::size_t value) { return static_cast<std::uint32_t>(value); }

OwnedKernel create_kernel(const Module& module, const std::string& name) {
  auto description = typed<ze_kernel_desc_t>(ZE_STRUCTURE_TYPE_KERNEL_DESC);
  description.pKernelName = name.c_str();
  return TIDELINE_ZE_CREATE(OwnedKernel, zeKernelCreate, module.handle.get(), &description);
}

std::string lack_of_doubles(const std::string& user, const Hardware& hardware) {
  return str_format("{} uses doubles, which {} does not have", user, hardware.properties.name);
}

/// Stands for a kernel that the compiler has left out.
class KernelWithDoubles final : public backend::Function {
 public:
  KernelWithDoubles(std::string name, const Hardware& hardware) {
    info_ = {.name = std::move(name), .problem = lack_of_doubles("it", hardware)};
  }
};

/// Refuses what a driver would report obscurely, or not at all.
void check_fit(const SpirvModule& spirv, const Hardware& hardware, const CompileOptions& options) {
  const std::string& device = hardware.properties.name;
  if (hardware.spirv_version < ZE_MAKE_VERSION(spirv.major_version, spirv.minor_version)) {
    raise(ErrorCode::kCompilation, "{} is SPIR-V {}.{}, and {} takes up to {}.{}", options.name,
          spirv.major_version, spirv.minor_version, device,
          ZE_MAJOR_VERSION(hardware.spirv_version), ZE_MINOR_VERSION(hardware.spirv_version));
  }
  if (spirv.uses_fp64 && !hardware.properties.fp64) {
    raise(ErrorCode::kCompilation, "{}", lack_of_doubles(options.name, hardware));
  }
  for (const auto& [id, value] : options.constants) {
    if (!spirv.constant_sizes.contains(id)) {
      throw_invalid("{} has no specialization constant with id {}", options.name, id);
    }
  }
}

std::string build_flags(const Hardware& hardware, const CompileOptions& options) {
  // Without it, offsets into a larger buffer wrap at 32 bits.
  std::string flags = hardware.properties.max_allocation > (std::size_t{1} << 32)
                          ? "-ze-opt-greater-than-4GB-buffer-required"
                          : "";
  for (const std::string& option : options.build_options) {
    flags += (flags.empty() ? "" : " ") + option;
  }
  return flags;
}

std::string text_of(ze_module_build_log_handle_t log) {
  std::size_t size = 0;
  if (!log || api().zeModuleBuildLogGetString(log, &size, nullptr) != ZE_RESULT_SUCCESS) return "";
  std::string text(size + 1, '\0');
  if (api().zeModuleBuildLogGetString(log, &size, text.data()) != ZE_RESULT_SUCCESS) return "";
  text.resize(text.find('\0'));
  return text;
}

OwnedModule build(const Context& context, const Hardware& hardware, ze_module_format_t format,
                  std::string_view bytes, const CompileOptions& options) {
  // The driver reads as many bytes as a constant has, which are the low ones.
  std::vector<std::uint32_t> ids;
  std::vector<const void*> values;
  for (const auto& [id, value] : options.constants) {
    ids.push_back(id);
    values.push_back(&value);
  }
  const ze_module_constants_t constants{narrow(ids.size()), ids.data(), values.data()};
  const std::string flags = build_flags(hardware, options);

  auto description = typed<ze_module_desc_t>(ZE_STRUCTURE_TYPE_MODULE_DESC);
  description.format = format;
  description.inputSize = bytes.size();
  description.pInputModule = reinterpret_cast<const std::uint8_t*>(bytes.data());
  description.pBuildFlags = flags.c_str();
  description.pConstants = ids.empty() ? nullptr : &constants;

  ze_module_handle_t handle = nullptr;
  ze_module_build_log_handle_t log_handle = nullptr;
  // The loader forgets to wrap the log of a failed build, and then takes it for a wrapped handle.
  const bool has_log = !context.features().is_wrapped;
  const ze_result_t result = api().zeModuleCreate(context.handle(), hardware.handle, &description,
                                                  &handle, has_log ? &log_handle : nullptr);
  OwnedModule module(result == ZE_RESULT_SUCCESS ? handle : nullptr);
  const OwnedBuildLog build_log(log_handle);
  const std::string text = text_of(build_log.get());
  if (result != ZE_RESULT_SUCCESS) {
    raise(error_code(result), "{} did not build for {}: zeModuleCreate failed with {}\n{}",
          options.name, hardware.properties.name, to_string(result),
          has_log ? text
                  : "For the build log, set ZE_ENABLE_ALT_DRIVERS to this device's driver alone.");
  }
  if (!text.empty()) log(LogLevel::kInfo, "building {}: {}", options.name, text);
  return module;
}

std::uint8_t native_float_atomics(const Hardware& hardware) {
  const auto bit_if = [](ze_device_fp_atomic_ext_flags_t has, unsigned global, unsigned local,
                         unsigned bit) {
    return (has & global) != 0 && (has & local) != 0 ? bit : 0;
  };
  const auto bits_of = [&](ze_device_fp_atomic_ext_flags_t has, unsigned add, unsigned min_max) {
    return bit_if(has, ZE_DEVICE_FP_ATOMIC_EXT_FLAG_GLOBAL_ADD,
                  ZE_DEVICE_FP_ATOMIC_EXT_FLAG_LOCAL_ADD, add) |
           bit_if(has, ZE_DEVICE_FP_ATOMIC_EXT_FLAG_GLOBAL_MIN_MAX,
                  ZE_DEVICE_FP_ATOMIC_EXT_FLAG_LOCAL_MIN_MAX, min_max);
  };
  return static_cast<std::uint8_t>(
      bits_of(hardware.float_atomics, compiler::kAddFloat, compiler::kMinMaxFloat) |
      bits_of(hardware.double_atomics, compiler::kAddDouble, compiler::kMinMaxDouble));
}

/// `portable` describes the kernels of portable source that was compiled just now.
backend::Functions load_module(
    const std::shared_ptr<Context>& context, const Hardware& hardware, ze_module_format_t format,
    std::string_view bytes, const CompileOptions& options,
    std::optional<compiler::ProgramDescription> portable = std::nullopt) {
  const bool is_native = format == ZE_MODULE_FORMAT_NATIVE;
  if (is_native && !options.constants.empty()) {
    throw_invalid("{} is a native module, and specialization constants need SPIR-V", options.name);
  }
  const std::string_view words = is_native ? embedded_spirv(bytes, options.name) : bytes;
  SpirvModule spirv = read_spirv(words, options.name);
  if (spirv.kernels.empty()) {
    if (!portable || portable->empty()) return {};
    raise(ErrorCode::kCompilation, "{}", lack_of_doubles(options.name, hardware));
  }
  if (!is_native) check_fit(spirv, hardware, options);
  if (!portable) portable = compiler::find_description(words, options.name);
  const ThreadStartScope scope;
  const auto module = std::make_shared<const Module>(
      Module{context, build(*context, hardware, format, bytes, options)});

  backend::Functions functions;
  const auto add = [&](backend::FunctionInfo info) {
    functions.push_back(std::make_shared<Function>(module, hardware, std::move(info)));
  };
  if (portable) {
    for (compiler::KernelDescription& kernel : *portable) {
      if (hardware.properties.fp64 ||
          std::ranges::count(spirv.kernels, kernel.name, &SpirvKernel::name) != 0) {
        add(function_info_of(std::move(kernel)));
      } else {
        functions.push_back(std::make_shared<KernelWithDoubles>(kernel.name, hardware));
      }
    }
    return functions;
  }
  for (SpirvKernel& kernel : spirv.kernels) {
    add({.name = std::move(kernel.name),
         .parameters = std::move(kernel.parameters),
         .argument_bytes = kernel.argument_bytes,
         .required_group_size = kernel.required_group_size});
  }
  return functions;
}

/// A portable kernel takes its implicit arguments after the user's.
std::vector<ArgumentSlot> slots_of(const backend::FunctionInfo& info) {
  std::vector<ArgumentSlot> slots;
  slots.reserve(info.parameters.size());
  for (const backend::Parameter& parameter : info.parameters) {
    const bool is_local = parameter.kind == Kind::kLocal;
    slots.push_back({parameter.kind, parameter.offset,
                     is_local ? sizeof(compiler::LocalArgument) : parameter.size});
  }
  if (!info.portable) return slots;
  for (const compiler::ImplicitArgument& implicit : info.portable->implicit)
    slots.push_back({Kind::kValue, implicit.offset, sizeof(std::uint64_t)});
  return slots;
}

}  // namespace

std::pair<std::size_t, const void*> ArgumentSlot::read(const std::byte* arguments) const {
  if (kind != Kind::kLocal) return {size, arguments + offset};
  compiler::LocalArgument local = {};
  std::memcpy(&local, arguments + offset, sizeof(local));
  return {std::max(local.bytes, 1U), nullptr};
}

ze_group_count_t to_native(const Dim3& value) {
  return {narrow(value.x), narrow(value.y), narrow(value.z)};
}

Function::Function(std::shared_ptr<const Module> module, const Hardware& hardware,
                   backend::FunctionInfo info)
    : module_(std::move(module)), kernel_(create_kernel(*module_, info.name)) {
  // A struct or a buffer may hold pointers, whose memory the driver must also make resident.
  TIDELINE_ZE_CALL(zeKernelSetIndirectAccess, kernel_.get(),
                   ZE_KERNEL_INDIRECT_ACCESS_FLAG_HOST | ZE_KERNEL_INDIRECT_ACCESS_FLAG_DEVICE |
                       ZE_KERNEL_INDIRECT_ACCESS_FLAG_SHARED);

  auto limit = typed<ze_kernel_max_group_size_properties_ext_t>(
      ZE_STRUCTURE_TYPE_KERNEL_MAX_GROUP_SIZE_EXT_PROPERTIES);
  auto built = typed<ze_kernel_properties_t>(ZE_STRUCTURE_TYPE_KERNEL_PROPERTIES);
  if (module_->context->features().has_kernel_group_limit) built.pNext = &limit;
  TIDELINE_ZE_CALL(zeKernelGetProperties, kernel_.get(), &built);

  const DeviceProperties& device = hardware.properties;
  info_ = std::move(info);
  info_.max_group_size = device.max_group_size;
  for (const std::size_t most : {std::size_t{limit.maxGroupSize},
                                 std::size_t{built.maxSubgroupSize} * built.maxNumSubgroups}) {
    if (most != 0) info_.max_group_size = std::min(info_.max_group_size, most);
  }
  // The driver also knows a size that specialization constants gave.
  if (built.requiredGroupSizeX != 0) {
    info_.required_group_size = {built.requiredGroupSizeX, built.requiredGroupSizeY,
                                 built.requiredGroupSizeZ};
  }
  info_.max_local_bytes =
      device.local_memory - std::min<std::size_t>(built.localMemSize, device.local_memory);
  slots_ = slots_of(info_);
}

/// Skips the values that the kernel has already. A pointer is always set, as the driver looks up
/// its block then, and another block may have taken that address.
void Function::set_arguments(const std::byte* arguments) const {
  std::vector<std::byte> known = std::exchange(arguments_, {});
  std::size_t end = 0;
  for (std::uint32_t index = 0; index < slots_.size(); ++index) {
    const ArgumentSlot& slot = slots_[index];
    end = std::max(end, slot.offset + slot.size);
    if (slot.kind != Kind::kPointer && !known.empty() && slot.is_equal_in(arguments, known.data()))
      continue;
    const auto [size, value] = slot.read(arguments);
    TIDELINE_ZE_CALL(zeKernelSetArgumentValue, kernel_.get(), index, size, value);
  }
  known.assign(arguments, arguments + end);
  arguments_ = std::move(known);
}

void Function::append_part(ze_command_list_handle_t list, const Grid& grid,
                           const std::byte* arguments) const {
  const std::lock_guard lock(mutex_);
  if (grid.group_size != group_size_) {
    group_size_ = {0, 0, 0};  // It is unknown if the call fails.
    const auto [x, y, z] = to_native(grid.group_size);
    TIDELINE_ZE_CALL(zeKernelSetGroupSize, kernel_.get(), x, y, z);
    group_size_ = grid.group_size;
  }
  set_arguments(arguments);
  const ze_group_count_t groups = to_native(grid.groups);
  TIDELINE_ZE_CALL(zeCommandListAppendLaunchKernel, list, kernel_.get(), &groups, nullptr, 0,
                   nullptr);
}

std::optional<backend::Functions> load_functions(const std::shared_ptr<Context>& context,
                                                 const Hardware& hardware, const Image& image,
                                                 bool checks_bounds) {
  switch (image.format) {
    case ImageFormat::kPortable: {
      compiler::CompiledProgram program = compiler::compile_to_spirv(
          image, native_float_atomics(hardware), checks_bounds, hardware.properties.fp64);
      return load_module(context, hardware, ZE_MODULE_FORMAT_IL_SPIRV, program.code, image.options,
                         std::move(program.kernels));
    }
    case ImageFormat::kSpirv:
      return load_module(context, hardware, ZE_MODULE_FORMAT_IL_SPIRV, image.bytes, image.options);
    case ImageFormat::kLevelZeroBinary:
      return load_module(context, hardware, ZE_MODULE_FORMAT_NATIVE, image.bytes, image.options);
    default:
      return std::nullopt;
  }
}

}  // namespace tideline::level_zero
