// Modules, their build logs, and kernels.

#include "tests/level_zero_driver/modules.h"

#include <cstring>
#include <set>
#include <sstream>

#include <elf.h>
#include <spirv/unified1/spirv.hpp>

#include <tideline/error.h>

namespace tideline::test_driver {
namespace {

using Kind = backend::Parameter::Kind;

/// Below the device's limit, as for a kernel that needs many registers.
constexpr std::uint32_t kLargestKernelGroup = kLargestGroup / 2;

struct BuildLog : Object {
  std::string text;
};

/// What Intel's compiler refuses in `spirv`, although the validator takes it; or null.
const char* refusal_by_intel(const std::string& spirv) {
  constexpr std::size_t kHeaderWords = 5;
  std::vector<std::uint32_t> words(spirv.size() / sizeof(std::uint32_t));
  std::memcpy(words.data(), spirv.data(), words.size() * sizeof(std::uint32_t));
  std::set<std::uint32_t> saturated;
  for (std::size_t at = kHeaderWords; at + 2 < words.size();
       at += words[at] >> spv::WordCountShift) {
    const std::uint32_t opcode = words[at] & spv::OpCodeMask;
    if (opcode == spv::OpDecorate && words[at + 2] == spv::DecorationSaturatedConversion)
      saturated.insert(words[at + 1]);
    if ((opcode == spv::OpSatConvertSToU || opcode == spv::OpSatConvertUToS) &&
        saturated.contains(words[at + 2]))
      return "a conversion that saturates anyway has the decoration SaturatedConversion";
    if (opcode == spv::OpUMulExtended) return "undefined reference to __spirv_UMulExtended";
  }
  return nullptr;
}

/// Builds `module`, and returns the log of a failure or "".
std::string build_module(Module& module, const ze_module_desc_t& description) {
  std::istringstream flags(description.pBuildFlags != nullptr ? description.pBuildFlags : "");
  for (std::string flag; flags >> flag;) {
    if (!flag.starts_with("-ze-") && !flag.starts_with("-cl-") && flag != "-g") {
      return "unknown build option " + flag;
    }
    module.has_wide_offsets |= flag == "-ze-opt-greater-than-4GB-buffer-required";
  }
  const std::string_view input(reinterpret_cast<const char*>(description.pInputModule),
                               description.inputSize);
  try {
    const bool is_native = description.format == ZE_MODULE_FORMAT_NATIVE;
    module.spirv = is_native ? level_zero::embedded_spirv(input, "the module") : input;
    module.contents = level_zero::read_spirv(module.spirv, "the module");
  } catch (const Error& error) {
    return error.what();
  }
  if (module.contents.uses_fp64 && !module.device->model.has_doubles)
    return "Double type is not supported on this platform";
  if (const char* problem = refusal_by_intel(module.spirv)) return problem;
  std::map<std::uint32_t, std::string> constants;
  for (std::uint32_t i = 0; description.pConstants && i < description.pConstants->numConstants;
       ++i) {
    const auto known = module.contents.constant_sizes.find(description.pConstants->pConstantIds[i]);
    if (known == module.contents.constant_sizes.end()) return "unknown specialization constant";
    constants[known->first].assign(
        static_cast<const char*>(description.pConstants->pConstantValues[i]), known->second);
  }
  const std::size_t lane = module.device->index + driver_index();
  const Unlocked unlocked;
  module.build = &build(lane, module.spirv, constants);
  return module.build->problem;
}

ze_result_t create_module(ze_context_handle_t context, ze_device_handle_t device,
                          const ze_module_desc_t* description, ze_module_handle_t* handle,
                          ze_module_build_log_handle_t* log) {
  Module& module = make<Module>(handle, &get<Context>(context));
  module.device = &get<Device>(device);
  const std::string problem = build_module(module, *description);
  if (log != nullptr) make<BuildLog>(log, &get<Context>(context)).text = problem;
  if (problem.empty()) return ZE_RESULT_SUCCESS;
  destroy(module);
  *handle = nullptr;
  return ZE_RESULT_ERROR_MODULE_BUILD_FAILURE;
}

void destroy_module(ze_module_handle_t module) { destroy(get<Module>(module)); }

void copy_out(std::string_view bytes, std::size_t* size, void* buffer) {
  if (buffer != nullptr) std::memcpy(buffer, bytes.data(), std::min(*size, bytes.size()));
  *size = bytes.size();
}

/// An ELF file whose one section is the SPIR-V.
void get_native_binary(ze_module_handle_t handle, std::size_t* size, std::uint8_t* buffer) {
  const std::string& spirv = get<Module>(handle).spirv;
  struct {
    Elf64_Ehdr file;
    Elf64_Shdr section;
  } headers = {};
  std::memcpy(headers.file.e_ident, ELFMAG, SELFMAG);
  headers.file.e_ident[EI_CLASS] = ELFCLASS64;
  headers.file.e_shoff = sizeof(headers.file);
  headers.file.e_shnum = 1;
  headers.section.sh_offset = sizeof(headers);
  headers.section.sh_size = spirv.size();
  copy_out(std::string(reinterpret_cast<char*>(&headers), sizeof(headers)) + spirv, size, buffer);
}

void get_log(ze_module_build_log_handle_t log, std::size_t* size, char* buffer) {
  copy_out(get<BuildLog>(log).text + '\0', size, buffer);
}

void destroy_log(ze_module_build_log_handle_t log) { destroy(get<BuildLog>(log)); }

ze_result_t create_kernel(ze_module_handle_t module_handle, const ze_kernel_desc_t* description,
                          ze_kernel_handle_t* handle) {
  Module& module = get<Module>(module_handle);
  const auto found = std::ranges::find(module.contents.kernels, description->pKernelName,
                                       &level_zero::SpirvKernel::name);
  if (found == module.contents.kernels.end()) return ZE_RESULT_ERROR_INVALID_KERNEL_NAME;
  Kernel& kernel = make<Kernel>(handle, &module);
  kernel.signature = *found;
  kernel.code = module.build->kernels.at(found->name);
  for (const backend::Parameter& parameter : found->parameters) {
    kernel.arguments.push_back({parameter.kind});
  }
  return ZE_RESULT_SUCCESS;
}

void destroy_kernel(ze_kernel_handle_t kernel) { destroy(get<Kernel>(kernel)); }

void get_kernel_properties(ze_kernel_handle_t handle, ze_kernel_properties_t* properties) {
  const Kernel& kernel = get<Kernel>(handle);
  const Dim3 required = kernel.signature.required_group_size.value_or(Dim3{0, 0, 0});
  properties->numKernelArgs = static_cast<std::uint32_t>(kernel.arguments.size());
  properties->requiredGroupSizeX = static_cast<std::uint32_t>(required.x);
  properties->requiredGroupSizeY = static_cast<std::uint32_t>(required.y);
  properties->requiredGroupSizeZ = static_cast<std::uint32_t>(required.z);
  properties->localMemSize = static_cast<std::uint32_t>(kernel.code->local_bytes());
  properties->maxSubgroupSize = 16;
  properties->maxNumSubgroups =
      (profile().has_extensions() ? kLargestGroup : kLargestKernelGroup) / 16;
  if (auto* limit = extension<ze_kernel_max_group_size_properties_ext_t>(
          properties->pNext, ZE_STRUCTURE_TYPE_KERNEL_MAX_GROUP_SIZE_EXT_PROPERTIES)) {
    require(profile().has_extensions(), "versions", "the driver does not have that extension");
    limit->maxGroupSize = kLargestKernelGroup;
  }
}

ze_result_t set_group_size(ze_kernel_handle_t handle, std::uint32_t x, std::uint32_t y,
                           std::uint32_t z) {
  Kernel& kernel = get<Kernel>(handle);
  const Exclusive exclusive(kernel);
  const Dim3 size{x, y, z};
  if (size.count() == 0 || size.count() > kLargestKernelGroup ||
      size != kernel.signature.required_group_size.value_or(size)) {
    return ZE_RESULT_ERROR_INVALID_GROUP_SIZE_DIMENSION;
  }
  kernel.group_size = size;
  return ZE_RESULT_SUCCESS;
}

void set_argument(ze_kernel_handle_t handle, std::uint32_t index, std::size_t size,
                  const void* value) {
  Kernel& kernel = get<Kernel>(handle);
  const Exclusive exclusive(kernel);
  kernel.set_argument(kernel.arguments, index, size, value);
}

void set_indirect_access(ze_kernel_handle_t handle, ze_kernel_indirect_access_flags_t flags) {
  Kernel& kernel = get<Kernel>(handle);
  const Exclusive exclusive(kernel);
  kernel.indirect_access = flags;
}

}  // namespace

void Kernel::set_argument(std::vector<Argument>& target, std::uint32_t index, std::size_t size,
                          const void* value) const {
  require(index < target.size(), "arguments", "the kernel has no such parameter");
  const backend::Parameter& parameter = signature.parameters[index];
  require(parameter.kind == Kind::kLocal ? size != 0 && value == nullptr : size == parameter.size,
          "arguments", "the argument does not fit the parameter");
  std::string& bytes = target[index].bytes;
  bytes.assign(size, '\0');
  if (value != nullptr) std::memcpy(bytes.data(), value, size);
}

Launch Kernel::next_launch(const ze_group_count_t& groups) const {
  Launch launch{
      {groups.groupCountX, groups.groupCountY, groups.groupCountZ}, group_size, arguments};
  require(launch.groups.count() != 0 && group_size.count() != 0, "arguments",
          "there are no groups, or their size was never set");
  std::size_t local_bytes = code->local_bytes();
  for (const Argument& argument : arguments) {
    require(!argument.bytes.empty(), "arguments", "an argument was never set");
    if (argument.kind == Kind::kLocal) local_bytes += argument.bytes.size();
  }
  require(local_bytes <= kLocalBytes, "arguments", "they need too much local memory");
  return launch;
}

}  // namespace tideline::test_driver

using namespace tideline::test_driver;

ze_result_t zeGetModuleProcAddrTable(ze_api_version_t, ze_module_dditable_t* table) {
  table->pfnCreate = entry<"zeModuleCreate", create_module>;
  table->pfnDestroy = entry<"zeModuleDestroy", destroy_module>;
  table->pfnGetNativeBinary = entry<"zeModuleGetNativeBinary", get_native_binary>;
  return ZE_RESULT_SUCCESS;
}

ze_result_t zeGetModuleBuildLogProcAddrTable(ze_api_version_t,
                                             ze_module_build_log_dditable_t* table) {
  table->pfnGetString = entry<"zeModuleBuildLogGetString", get_log>;
  table->pfnDestroy = entry<"zeModuleBuildLogDestroy", destroy_log>;
  return ZE_RESULT_SUCCESS;
}

ze_result_t zeGetKernelProcAddrTable(ze_api_version_t, ze_kernel_dditable_t* table) {
  table->pfnCreate = entry<"zeKernelCreate", create_kernel>;
  table->pfnDestroy = entry<"zeKernelDestroy", destroy_kernel>;
  table->pfnGetProperties = entry<"zeKernelGetProperties", get_kernel_properties>;
  table->pfnSetGroupSize = entry<"zeKernelSetGroupSize", set_group_size>;
  table->pfnSetArgumentValue = entry<"zeKernelSetArgumentValue", set_argument>;
  table->pfnSetIndirectAccess = entry<"zeKernelSetIndirectAccess", set_indirect_access>;
  return ZE_RESULT_SUCCESS;
}
