#pragma once

#include <string>

#include <tideline/image.h>

namespace tideline::compiler {

/// What CUDA code is for.
struct CudaTarget {
  int architecture = 0;    ///< 90 for sm_90.
  int driver_version = 0;  ///< 12050 for CUDA 12.5; 0 for the oldest that Tideline runs on.
};

enum class CudaOutput {
  kPtx,
  kCubin,
  kLoadable,  ///< A cubin, or else PTX for a device that is newer than NVRTC.
};

/// Compiles CUDA C++ with the newest NVRTC that suits the target, behind the cache. Thread-safe.
/// Throws `kCompilation` with the log, or `kUnavailable` if there is no such NVRTC.
std::string compile_cuda_source(const Image& source, const CudaTarget& target, CudaOutput output);

/// Lets a driver compile `ptx` though a newer toolkit has made it: the version that it declares is
/// lowered to the driver's, which then refuses only an instruction that it really lacks.
std::string fit_ptx_version(std::string ptx, int driver_version);

/// Lets PTX for sm_60 use the independent scheduling of threads on a device that has it.
std::string fit_ptx_target(std::string ptx, int architecture);

}  // namespace tideline::compiler
