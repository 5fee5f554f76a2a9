#include "devices/backends/cuda/kernels/module.h"

#include <array>
#include <tuple>
#include <utility>

#include "base/errors.h"
#include "base/threading/thread.h"
#include "devices/backends/cuda/context/stall.h"
#include "devices/backends/cuda/loader/status.h"

namespace tideline::cuda {
namespace {

/// Otherwise the first launch that needs more does this, and stalls. If there is no room now, that
/// launch tries again and reports it.
void reserve_stack(std::size_t bytes) {
  std::size_t reserved = 0;
  TIDELINE_CUDA(cuCtxGetLimit, &reserved, CU_LIMIT_STACK_SIZE);
  if (bytes <= reserved) return;
  const Stall stall;
  std::ignore = api().cuCtxSetLimit(CU_LIMIT_STACK_SIZE, bytes);
}

}  // namespace

Module::Module(std::shared_ptr<Context> context, const std::string& code, const std::string& name)
    : context_(std::move(context)) {
  std::array<char, 16 << 10> log{};
  std::array options = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
  std::array<void*, 2> values = {log.data(), reinterpret_cast<void*>(log.size() - 1)};
  const bool has_programmatic_edges = architecture_of(context_->device()) >= 90;
  const ThreadStartScope scope;
  const Stall stall;
  // PTX is given to this call as it is. The driver's linker could compile it outside the stall, but
  // makes relocatable code, which is slower.
  const CUresult result = api().cuModuleLoadDataEx(&handle_, code.c_str(), options.size(),
                                                   options.data(), values.data());
  if (result != CUDA_SUCCESS) {
    raise(ErrorCode::kCompilation, "CUDA cannot load \"{}\": {}\n{}", name, to_string(result),
          log.data());
  }
  // The driver stalls now anyway, which a burst could not afford.
  context_->chains().build(has_programmatic_edges);
}

Module::~Module() {
  const CurrentContext current(context_->handle());
  context_->chains().clear();
  TIDELINE_CUDA_RELEASE(cuModuleUnload, handle_);
}

std::vector<CUfunction> Module::functions() const {
  unsigned count = 0;
  TIDELINE_CUDA(cuModuleGetFunctionCount, &count, handle_);
  std::vector<CUfunction> functions(count);
  if (count != 0) TIDELINE_CUDA(cuModuleEnumerateFunctions, functions.data(), count, handle_);
  return functions;
}

CUfunction Module::function(const std::string& name) const {
  CUfunction function = nullptr;
  TIDELINE_CUDA(cuModuleGetFunction, &function, handle_, name.c_str());
  return function;
}

CUfunction Module::find(const std::string& name) const {
  // To ask the driver for a name that it lacks would count as an error under compute-sanitizer.
  for (CUfunction function : functions()) {
    const char* symbol = nullptr;
    TIDELINE_CUDA(cuFuncGetName, &symbol, function);
    if (symbol == name) return function;
  }
  return nullptr;
}

int driver_version() {
  int version = 0;
  TIDELINE_CUDA(cuDriverGetVersion, &version);
  return version;
}

std::size_t function_attribute(CUfunction function, CUfunction_attribute attribute) {
  int value = 0;
  TIDELINE_CUDA(cuFuncGetAttribute, &value, attribute, function);
  return value;
}

std::size_t make_ready(CUfunction function, CUdevice device) {
  TIDELINE_CUDA(cuFuncLoad, function);
  reserve_stack(function_attribute(function, CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES));
  const std::size_t bytes =
      device_attribute(device, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN) -
      function_attribute(function, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES);
  // A launch can ask for more than 48 KiB only after this.
  TIDELINE_CUDA(cuFuncSetAttribute, function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                static_cast<int>(bytes));
  return bytes;
}

}  // namespace tideline::cuda
