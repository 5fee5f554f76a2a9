#include "tests/level_zero_driver/pocl.h"

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <tuple>

#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_2_2_APIS
#include <CL/cl.h>
#include <spirv-tools/libspirv.h>

#include "tests/level_zero_driver/half_maths.h"

namespace tideline::test_driver {
namespace {

void check(cl_int status, const char* what) {
  if (status == CL_SUCCESS) return;
  std::fprintf(stderr, "test driver: PoCL failed with %d in %s\n", status, what);
  std::abort();
}

/// One of the devices in POCL_DEVICES. Like everything of PoCL's here, it is never released.
struct Lane {
  explicit Lane(std::size_t index) {
    cl_platform_id platform = nullptr;
    check(clGetPlatformIDs(1, &platform, nullptr), "clGetPlatformIDs");
    cl_device_id devices[16];
    cl_uint count = 0;
    check(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, std::size(devices), devices, &count),
          "clGetDeviceIDs");
    check(index < count ? CL_SUCCESS : CL_DEVICE_NOT_FOUND, "POCL_DEVICES");
    device = devices[index];
    cl_int status = CL_SUCCESS;
    context = clCreateContext(nullptr, 1, &device, nullptr, nullptr, &status);
    check(status, "clCreateContext");
    queue = clCreateCommandQueueWithProperties(context, device, nullptr, &status);
    check(status, "clCreateCommandQueueWithProperties");
  }

  cl_device_id device = nullptr;
  cl_context context = nullptr;
  cl_command_queue queue = nullptr;
  std::mutex running;
};

class PoclCode final : public Code {
 public:
  PoclCode(Lane& lane, cl_kernel kernel) : lane_(lane), kernel_(kernel) {
    check(clGetKernelWorkGroupInfo(kernel, lane.device, CL_KERNEL_LOCAL_MEM_SIZE,
                                   sizeof(local_bytes_), &local_bytes_, nullptr),
          "clGetKernelWorkGroupInfo");
  }

  std::size_t local_bytes() const override { return local_bytes_; }

  void run(const Launch& launch) const override {
    const std::lock_guard lock(lane_.running);
    for (cl_uint index = 0; index < launch.arguments.size(); ++index) {
      check(set(index, launch.arguments[index]), "clSetKernelArg");
    }
    const Dim3& size = launch.group_size;
    const std::size_t local[] = {size.x, size.y, size.z};
    const std::size_t global[] = {size.x * launch.groups.x, size.y * launch.groups.y,
                                  size.z * launch.groups.z};
    check(clEnqueueNDRangeKernel(lane_.queue, kernel_, 3, nullptr, global, local, 0, nullptr,
                                 nullptr),
          "clEnqueueNDRangeKernel");
    check(clFinish(lane_.queue), "clFinish");
  }

 private:
  cl_int set(cl_uint index, const Argument& argument) const {
    using Kind = backend::Parameter::Kind;
    if (argument.kind != Kind::kPointer) {
      return clSetKernelArg(kernel_, index, argument.bytes.size(),
                            argument.kind == Kind::kLocal ? nullptr : argument.bytes.data());
    }
    return clSetKernelArgSVMPointer(kernel_, index, argument.pointer());
  }

  Lane& lane_;
  cl_kernel kernel_;
  cl_ulong local_bytes_ = 0;
};

/// What `spirv-val` finds wrong, or "".
std::string validate(const std::string& spirv, spv_target_env rules = SPV_ENV_OPENCL_2_2) {
  std::vector<std::uint32_t> words(spirv.size() / sizeof(std::uint32_t));
  std::memcpy(words.data(), spirv.data(), words.size() * sizeof(std::uint32_t));
  spv_context context = spvContextCreate(rules);
  spv_diagnostic diagnostic = nullptr;
  std::string problem;
  if (spvValidateBinary(context, words.data(), words.size(), &diagnostic) != SPV_SUCCESS) {
    problem = std::string("spirv-val: ") + (diagnostic != nullptr ? diagnostic->error : "invalid");
  }
  spvDiagnosticDestroy(diagnostic);
  spvContextDestroy(context);
  // The validator's rules for OpenCL do not know these optional features.
  const bool retry =
      rules == SPV_ENV_OPENCL_2_2 && (problem.starts_with("spirv-val: Capability Int64Atomics") ||
                                      problem.starts_with("spirv-val: Capability Float16"));
  return retry ? validate(spirv, SPV_ENV_UNIVERSAL_1_2) : problem;
}

template <class Query>
std::string text_from(Query query) {
  std::size_t size = 0;
  check(query(0, nullptr, &size), "a query for text");
  std::string text(size + 1, '\0');
  check(query(size, text.data(), nullptr), "a query for text");
  return text.substr(0, text.find('\0'));
}

Build compile(Lane& lane, const std::string& spirv,
              const std::map<std::uint32_t, std::string>& constants) {
  cl_int status = CL_SUCCESS;
  cl_program program = clCreateProgramWithIL(lane.context, spirv.data(), spirv.size(), &status);
  if (status != CL_SUCCESS) return {.problem = "PoCL cannot read the module"};
  for (const auto& [id, value] : constants) {
    check(clSetProgramSpecializationConstant(program, id, value.size(), value.data()),
          "clSetProgramSpecializationConstant");
  }
  if (clBuildProgram(program, 0, nullptr, "", nullptr, nullptr) != CL_SUCCESS) {
    return {.problem = "PoCL: " + text_from([&](auto... buffer) {
                         return clGetProgramBuildInfo(program, lane.device, CL_PROGRAM_BUILD_LOG,
                                                      buffer...);
                       })};
  }
  cl_uint count = 0;
  check(clCreateKernelsInProgram(program, 0, nullptr, &count), "clCreateKernelsInProgram");
  std::vector<cl_kernel> kernels(count);
  check(clCreateKernelsInProgram(program, count, kernels.data(), nullptr),
        "clCreateKernelsInProgram");
  Build result;
  for (cl_kernel kernel : kernels) {
    const std::string name = text_from([&](auto... buffer) {
      return clGetKernelInfo(kernel, CL_KERNEL_FUNCTION_NAME, buffer...);
    });
    result.kernels[name] = std::make_shared<PoclCode>(lane, kernel);
  }
  return result;
}

struct Cache {
  std::mutex mutex;
  std::map<std::size_t, Lane> lanes;
  std::map<std::tuple<std::size_t, std::string, std::map<std::uint32_t, std::string>>, Build>
      builds;
};

}  // namespace

const Build& build(std::size_t lane, const std::string& spirv,
                   const std::map<std::uint32_t, std::string>& constants) {
  static auto* cache = new Cache;
  const std::lock_guard lock(cache->mutex);
  const auto [entry, is_new] = cache->builds.try_emplace({lane, spirv, constants});
  Build& result = entry->second;
  if (is_new) result.problem = validate(spirv);
  if (is_new && result.problem.empty()) {
    result = compile(cache->lanes.try_emplace(lane, lane).first->second, widen_half_maths(spirv),
                     constants);
  }
  return result;
}

}  // namespace tideline::test_driver
