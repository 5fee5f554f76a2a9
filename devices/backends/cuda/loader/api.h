#pragma once

#include <cuda.h>

/// Every function of the driver that the back end calls. The newest are from CUDA 12.5.
#define TIDELINE_CUDA_FUNCTIONS(X)               \
  X(cuCtxEnablePeerAccess)                       \
  X(cuCtxFromGreenCtx)                           \
  X(cuCtxGetCurrent)                             \
  X(cuCtxGetLimit)                               \
  X(cuCtxGetStreamPriorityRange)                 \
  X(cuCtxPopCurrent)                             \
  X(cuCtxPushCurrent)                            \
  X(cuCtxSetLimit)                               \
  X(cuDevResourceGenerateDesc)                   \
  X(cuDevSmResourceSplitByCount)                 \
  X(cuDeviceCanAccessPeer)                       \
  X(cuDeviceGet)                                 \
  X(cuDeviceGetAttribute)                        \
  X(cuDeviceGetCount)                            \
  X(cuDeviceGetDevResource)                      \
  X(cuDeviceGetName)                             \
  X(cuDeviceGetUuid)                             \
  X(cuDevicePrimaryCtxRelease)                   \
  X(cuDevicePrimaryCtxRetain)                    \
  X(cuDeviceTotalMem)                            \
  X(cuDriverGetVersion)                          \
  X(cuEventCreate)                               \
  X(cuEventDestroy)                              \
  X(cuEventQuery)                                \
  X(cuEventRecord)                               \
  X(cuEventSynchronize)                          \
  X(cuFuncGetAttribute)                          \
  X(cuFuncGetName)                               \
  X(cuFuncGetParamInfo)                          \
  X(cuFuncLoad)                                  \
  X(cuFuncSetAttribute)                          \
  X(cuGetErrorName)                              \
  X(cuGetErrorString)                            \
  X(cuGraphAddEmptyNode)                         \
  X(cuGraphAddNode)                              \
  X(cuGraphConditionalHandleCreate)              \
  X(cuGraphCreate)                               \
  X(cuGraphDestroy)                              \
  X(cuGraphExecDestroy)                          \
  X(cuGraphExecNodeSetParams)                    \
  X(cuGraphExecUpdate)                           \
  X(cuGraphInstantiate)                          \
  X(cuGraphKernelNodeGetAttribute)               \
  X(cuGraphKernelNodeSetAttribute)               \
  X(cuGraphLaunch)                               \
  X(cuGraphNodeSetEnabled)                       \
  X(cuGraphNodeSetParams)                        \
  X(cuGraphUpload)                               \
  X(cuGreenCtxCreate)                            \
  X(cuGreenCtxDestroy)                           \
  X(cuGreenCtxStreamCreate)                      \
  X(cuInit)                                      \
  X(cuLaunchCooperativeKernel)                   \
  X(cuLaunchKernel)                              \
  X(cuMemAlloc)                                  \
  X(cuMemAllocAsync)                             \
  X(cuMemAllocManaged)                           \
  X(cuMemFree)                                   \
  X(cuMemFreeAsync)                              \
  X(cuMemFreeHost)                               \
  X(cuMemHostAlloc)                              \
  X(cuMemcpy2DAsync)                             \
  X(cuMemcpyAsync)                               \
  X(cuMemcpyHtoDAsync)                           \
  X(cuMemsetD16Async)                            \
  X(cuMemsetD32Async)                            \
  X(cuMemsetD8Async)                             \
  X(cuModuleEnumerateFunctions)                  \
  X(cuModuleGetFunction)                         \
  X(cuModuleGetFunctionCount)                    \
  X(cuModuleLoadDataEx)                          \
  X(cuModuleUnload)                              \
  X(cuOccupancyMaxActiveBlocksPerMultiprocessor) \
  X(cuPointerGetAttributes)                      \
  X(cuStreamBeginCaptureToGraph)                 \
  X(cuStreamCreateWithPriority)                  \
  X(cuStreamDestroy)                             \
  X(cuStreamEndCapture)                          \
  X(cuStreamGetCaptureInfo)                      \
  X(cuStreamGetId)                               \
  X(cuStreamSynchronize)                         \
  X(cuStreamWaitEvent)

namespace tideline::cuda {

/// The driver's functions, with the types and the versioned names that cuda.h gives them.
struct Api {
// NOLINTNEXTLINE(bugprone-macro-parentheses): it declares a name.
#define TIDELINE_DECLARE(name) decltype(&::name) name = nullptr;
  TIDELINE_CUDA_FUNCTIONS(TIDELINE_DECLARE)
#undef TIDELINE_DECLARE
  /// The first version of `cuEventElapsedTime`. The second version has the same type, and needs
  /// CUDA 12.8.
  decltype(&::cuEventElapsedTime) elapsed_time = nullptr;
};

/// Only for `api`.
Api load_api();

/// Opens the driver's library at first use. Throws `kUnavailable` if the library is missing or too
/// old.
inline const Api& api() {
  static Api instance = load_api();  // Not const, so that a test can count calls.
  return instance;
}

}  // namespace tideline::cuda
