#include "devices/backends/level_zero/kernels/functions.h"

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/errors.h"
#include "base/logging.h"
#include "base/threading/thread.h"
#include "devices/backends/level_zero/loader/status.h"
#include "devices/compiler/compiler.h"

namespace tideline::level_zero {
namespace {

using Kind = backend::Parameter::Kind;

/// The grid's limits come from 32-bit properties.
std::uint32_t narrow(std::size_t value) { return static_cast<std::uint32_t>(value); }

OwnedKernel create_kernel(const Module& module, const std::string& name) {
  auto description = typed<ze_kernel_desc_t>(ZE_STRUCTURE_TYPE_KERNEL_DESC);
  description.pKernelName = name.c_str();
  return TIDELINE_ZE_CREATE(OwnedKernel, zeKernelCreate, module.handle.get(), &description);
}

/// Refuses what a driver would report obscurely, or not at all.
void check_fit(const SpirvModule& spirv, const Hardware& hardware, const CompileOptions& options) {
  const std::string& device = hardware.properties.name;
  if (hardware.spirv_version < ZE_MAKE_VERSION(spirv.major_version, spirv.minor_version)) {
    raise(ErrorCode::kCompilation, "{} is SPIR-V {}.{}, and {} takes up to {}.{}", options.name,
          spirv.major_version, spirv.minor_version, device,
          ZE_MAJOR_VERSION(hardware.spirv_version), ZE_MINOR_VERSION(hardware.spirv_version));
  }
  if (spirv.uses_fp64 && !hardware.properties.fp64) {
    raise(ErrorCode::kCompilation, "{} uses doubles, which {} does not have", options.name, device);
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

backend::Functions load_module(const std::shared_ptr<Context>& context, const Hardware& hardware,
                               ze_module_format_t format, std::string_view bytes,
                               const CompileOptions& options) {
  const bool is_native = format == ZE_MODULE_FORMAT_NATIVE;
  if (is_native && !options.constants.empty()) {
    throw_invalid("{} is a native module, and specialization constants need SPIR-V", options.name);
  }
  SpirvModule spirv =
      read_spirv(is_native ? embedded_spirv(bytes, options.name) : bytes, options.name);
  if (spirv.kernels.empty()) return {};
  if (!is_native) check_fit(spirv, hardware, options);
  const ThreadStartScope scope;
  const auto module = std::make_shared<const Module>(
      Module{context, build(*context, hardware, format, bytes, options)});
  backend::Functions functions;
  for (SpirvKernel& kernel : spirv.kernels) {
    functions.push_back(std::make_shared<Function>(module, hardware, std::move(kernel)));
  }
  return functions;
}

}  // namespace

Function::Function(std::shared_ptr<const Module> module, const Hardware& hardware,
                   SpirvKernel kernel)
    : module_(std::move(module)), kernel_(create_kernel(*module_, kernel.name)) {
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
  info_ = {.name = std::move(kernel.name),
           .parameters = std::move(kernel.parameters),
           .argument_bytes = kernel.argument_bytes,
           .max_group_size = device.max_group_size,
           .required_group_size = kernel.required_group_size};
  for (const std::size_t most : {std::size_t{limit.maxGroupSize},
                                 std::size_t{built.maxSubgroupSize} * built.maxNumSubgroups}) {
    if (most != 0) info_.max_group_size = std::min(info_.max_group_size, most);
  }
  // The driver also knows a size that specialization constants gave.
  if (built.requiredGroupSizeX != 0) {
    info_.required_group_size = {built.requiredGroupSizeX, built.requiredGroupSizeY,
                                 built.requiredGroupSizeZ};
  }
  const std::size_t locals =
      std::ranges::count(info_.parameters, Kind::kLocal, &backend::Parameter::kind);
  const std::size_t taken = std::min<std::size_t>(built.localMemSize, device.local_memory);
  info_.max_local_bytes = (device.local_memory - taken) / std::max<std::size_t>(locals, 1);
}

void Function::append_to(ze_command_list_handle_t list, const Grid& grid,
                         std::span<const std::byte> arguments) const {
  const std::lock_guard lock(mutex_);
  if (const Dim3& size = grid.group_size; size != group_size_) {
    group_size_ = {0, 0, 0};  // It is unknown if the call fails.
    TIDELINE_ZE_CALL(zeKernelSetGroupSize, kernel_.get(), narrow(size.x), narrow(size.y),
                     narrow(size.z));
    group_size_ = size;
  }
  for (std::uint32_t index = 0; index < info_.parameters.size(); ++index) {
    const backend::Parameter& parameter = info_.parameters[index];
    const bool is_local = parameter.kind == Kind::kLocal;
    TIDELINE_ZE_CALL(zeKernelSetArgumentValue, kernel_.get(), index,
                     is_local ? std::max<std::size_t>(grid.local_bytes, 1) : parameter.size,
                     is_local ? nullptr : arguments.data() + parameter.offset);
  }
  const ze_group_count_t groups{narrow(grid.groups.x), narrow(grid.groups.y),
                                narrow(grid.groups.z)};
  TIDELINE_ZE_CALL(zeCommandListAppendLaunchKernel, list, kernel_.get(), &groups, nullptr, 0,
                   nullptr);
}

std::optional<backend::Functions> load_functions(const std::shared_ptr<Context>& context,
                                                 const Hardware& hardware, const Image& image) {
  switch (image.format) {
    case ImageFormat::kPortable:
      return load_module(context, hardware, ZE_MODULE_FORMAT_IL_SPIRV, compiler::to_spirv(image),
                         image.options);
    case ImageFormat::kSpirv:
      return load_module(context, hardware, ZE_MODULE_FORMAT_IL_SPIRV, image.bytes, image.options);
    case ImageFormat::kLevelZeroBinary:
      return load_module(context, hardware, ZE_MODULE_FORMAT_NATIVE, image.bytes, image.options);
    default:
      return std::nullopt;
  }
}

}  // namespace tideline::level_zero
