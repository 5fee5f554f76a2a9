#include "devices/backends/cuda/loader/api.h"

#include "base/errors.h"
#include "base/shared_library.h"

namespace tideline::cuda {
namespace {

SharedLibrary open_library() {
  try {
    return SharedLibrary({"libcuda.so.1"});
  } catch (const Error& error) {
    raise(ErrorCode::kUnavailable, "NVIDIA's driver is not installed ({})", error.what());
  }
}

}  // namespace

Api load_api() {
  const SharedLibrary library = open_library();
  Api api;
// The second macro level lets cuda.h turn cuMemAlloc into cuMemAlloc_v2 first.
#define TIDELINE_QUOTE(name) #name
#define TIDELINE_LOAD(name) api.name = library.require<decltype(api.name)>(TIDELINE_QUOTE(name));
  TIDELINE_CUDA_FUNCTIONS(TIDELINE_LOAD)
#undef TIDELINE_LOAD
#undef TIDELINE_QUOTE
  api.elapsed_time = library.require<decltype(api.elapsed_time)>("cuEventElapsedTime");
  return api;
}

}  // namespace tideline::cuda
