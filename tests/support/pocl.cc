#include "tests/support/pocl.h"

#include <map>
#include <stdexcept>

#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>

namespace tideline::test {
namespace {

void check(cl_int status, const std::string& what) {
  if (status != CL_SUCCESS)
    throw std::runtime_error("PoCL failed with " + std::to_string(status) + " in " + what);
}

template <class Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, cl_int (*)(Handle)>;

}  // namespace

struct Pocl::Handles {
  Owned<cl_context> context = {nullptr, clReleaseContext};
  Owned<cl_command_queue> queue = {nullptr, clReleaseCommandQueue};
  Owned<cl_program> program = {nullptr, clReleaseProgram};
  std::map<std::string, Owned<cl_kernel>> kernels;
};

Pocl::Pocl(const std::string& source) : handles_(std::make_unique<Handles>()) {
  cl_platform_id platform = nullptr;
  cl_device_id device = nullptr;
  check(clGetPlatformIDs(1, &platform, nullptr), "clGetPlatformIDs");
  check(clGetDeviceIDs(platform, CL_DEVICE_TYPE_CPU, 1, &device, nullptr), "clGetDeviceIDs");
  cl_int status = CL_SUCCESS;
  handles_->context.reset(clCreateContext(nullptr, 1, &device, nullptr, nullptr, &status));
  check(status, "clCreateContext");
  handles_->queue.reset(
      clCreateCommandQueueWithProperties(handles_->context.get(), device, nullptr, &status));
  check(status, "clCreateCommandQueueWithProperties");
  const char* text = source.c_str();
  handles_->program.reset(
      clCreateProgramWithSource(handles_->context.get(), 1, &text, nullptr, &status));
  check(status, "clCreateProgramWithSource");
  status =
      clBuildProgram(handles_->program.get(), 0, nullptr, "-cl-std=CL3.0 -w", nullptr, nullptr);
  std::string log(1 << 20, '\0');
  clGetProgramBuildInfo(handles_->program.get(), device, CL_PROGRAM_BUILD_LOG, log.size(),
                        log.data(), nullptr);
  check(status, "clBuildProgram:\n" + log.substr(0, log.find('\0')));
}

Pocl::~Pocl() = default;

void Pocl::run_with(const std::string& name, const Grid& grid, const Argument* arguments,
                    std::size_t count) const {
  Owned<cl_kernel>& kernel =
      handles_->kernels.try_emplace(name, nullptr, clReleaseKernel).first->second;
  cl_int status = CL_SUCCESS;
  if (!kernel) kernel.reset(clCreateKernel(handles_->program.get(), name.c_str(), &status));
  check(status, "clCreateKernel");
  for (cl_uint index = 0; index < count; ++index) {
    const auto& [value, size, is_pointer] = arguments[index];
    check(is_pointer
              ? clSetKernelArgSVMPointer(kernel.get(), index, *static_cast<void* const*>(value))
              : clSetKernelArg(kernel.get(), index, size, value),
          "clSetKernelArg");
  }
  const auto& [groups, size, local_bytes] = grid;
  const std::size_t local[] = {size.x, size.y, size.z};
  const std::size_t global[] = {groups.x * size.x, groups.y * size.y, groups.z * size.z};
  check(clEnqueueNDRangeKernel(handles_->queue.get(), kernel.get(), 3, nullptr, global, local, 0,
                               nullptr, nullptr),
        "clEnqueueNDRangeKernel");
  check(clFinish(handles_->queue.get()), "clFinish");
}

}  // namespace tideline::test
