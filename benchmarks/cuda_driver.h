#pragma once

#include <string>

#include <cuda.h>

// NOLINTBEGIN(bugprone-macro-parentheses): `name` is a name.
#define TIDELINE_STRINGIFY(name) #name
/// Calls the CUDA driver with no Tideline in between. cuda.h's macros choose the symbol's version.
#define PLAIN_CUDA(name, ...)                                                             \
  [&] {                                                                                   \
    static const auto entry =                                                             \
        ::tideline::benchmarks::cuda_symbol<decltype(&::name)>(TIDELINE_STRINGIFY(name)); \
    ::tideline::benchmarks::check_cuda(entry(__VA_ARGS__), #name);                        \
  }()
// NOLINTEND(bugprone-macro-parentheses)

namespace tideline::benchmarks {

void* find_cuda_symbol(const char* name);

template <class Function>
Function cuda_symbol(const char* name) {
  return reinterpret_cast<Function>(find_cuda_symbol(name));
}

void check_cuda(CUresult result, const char* call);

/// The entry point that Tideline launches for a portable kernel in `ptx`, if no group is cut short.
inline std::string entry_name(const std::string& ptx, const std::string& kernel) {
  const std::string whole = "tideline_whole_" + kernel;
  return ptx.find(whole + "(") != std::string::npos ? whole : "tideline_entry_" + kernel;
}

/// The first GPU's primary context, current on this thread, and a stream in it.
class PlainCuda {
 public:
  PlainCuda();
  ~PlainCuda();
  PlainCuda(const PlainCuda&) = delete;
  PlainCuda& operator=(const PlainCuda&) = delete;

  CUstream stream() const { return stream_; }
  void synchronize() const;

  /// The kernel lasts as long as the context.
  static CUfunction load(const std::string& ptx, const char* name);

 private:
  CUstream stream_ = nullptr;
};

}  // namespace tideline::benchmarks
