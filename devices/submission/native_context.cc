#include <tideline/native_context.h>

#include "base/errors.h"
#include "devices/submission/queue_locals.h"

namespace tideline {

void* NativeContext::find_local(std::type_index type,
                                const std::function<std::shared_ptr<void>()>& make) {
  return locals_.find(type, make);
}

CUstream_st* NativeContext::cuda_stream() const {
  if (device_.backend != Backend::kCuda) throw_invalid("{} has no CUDA stream", device_.name());
  return static_cast<CUstream_st*>(queue_);
}

_ze_command_list_handle_t* NativeContext::level_zero_list() const {
  if (device_.backend != Backend::kLevelZero)
    throw_invalid("{} has no Level Zero list", device_.name());
  return static_cast<_ze_command_list_handle_t*>(queue_);
}

}  // namespace tideline
