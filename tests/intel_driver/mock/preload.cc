// The functions of the C library through which Intel's user-mode driver reaches the kernel's.

// With it, the headers would define `open` themselves.
#undef _FORTIFY_SOURCE

#include <cerrno>
#include <cstdarg>
#include <cstdlib>
#include <string>
#include <string_view>

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tests/intel_driver/mock/kernel_driver.h"

namespace tideline::xe_mock {
namespace {

bool is_mock_gpu(std::string_view path) {
  constexpr int kFirstRenderNode = 128;
  const char* count = std::getenv("TIDELINE_TEST_INTEL_GPUS");
  for (int gpu = 0; count != nullptr && gpu < std::strtol(count, nullptr, 10); ++gpu) {
    if (path == "/dev/dri/renderD" + std::to_string(kFirstRenderNode + gpu)) return true;
  }
  return false;
}

/// Hides the machine's real GPUs, if it has any.
int open_file(const char* path, int flags, mode_t mode) {
  if (!std::string_view(path).starts_with("/dev/dri/"))
    return static_cast<int>(syscall(SYS_openat, AT_FDCWD, path, flags, mode));
  if (is_mock_gpu(path)) return KernelDriver::instance().open();
  errno = ENOENT;
  return -1;
}

}  // namespace
}  // namespace tideline::xe_mock

using tideline::xe_mock::KernelDriver;

#pragma GCC visibility push(default)
// NOLINTBEGIN(bugprone-reserved-identifier, readability-*): the C library has chosen the names.
extern "C" {

int open(const char* path, int flags, ...) {
  std::va_list rest;
  va_start(rest, flags);
  const bool has_mode = (flags & O_CREAT) != 0 || (flags & O_TMPFILE) == O_TMPFILE;
  const mode_t mode = has_mode ? va_arg(rest, mode_t) : 0;
  va_end(rest);
  return tideline::xe_mock::open_file(path, flags, mode);
}

int __open_2(const char* path, int flags) { return tideline::xe_mock::open_file(path, flags, 0); }

[[gnu::alias("open")]] int open64(const char* path, int flags, ...);
[[gnu::alias("__open_2")]] int __open64_2(const char* path, int flags);

int ioctl(int file, unsigned long request, ...) noexcept {
  std::va_list rest;
  va_start(rest, request);
  void* argument = va_arg(rest, void*);
  va_end(rest);
  const std::optional<int> error =
      _IOC_TYPE(request) == DRM_IOCTL_BASE
          ? KernelDriver::instance().ioctl(file, static_cast<std::uint32_t>(request), argument)
          : std::nullopt;
  if (!error) return static_cast<int>(syscall(SYS_ioctl, file, request, argument));
  if (*error == 0) return 0;
  errno = *error;
  return -1;
}

tideline::xe_mock::Control* xe_mock_control() { return &KernelDriver::instance(); }
}
// NOLINTEND(bugprone-reserved-identifier, readability-*)
#pragma GCC visibility pop
