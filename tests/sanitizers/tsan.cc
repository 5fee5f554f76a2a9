// What ThreadSanitizer must be told about the libraries that are not instrumented.

#include <atomic>
#include <cstddef>
#include <exception>

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" {

/// These libraries order their threads with atomics that the sanitizer cannot see.
/// `called_from_lib` drops only the calls of the C library that one of them makes itself, so our
/// code is checked even on their threads and in their callbacks.
///
/// Add no other kind: `race:` matches any frame of a stack, ours among them. Nor will the option
/// `ignore_noninstrumented_modules` do, which on Linux drops our own `memcpy` and `delete` too.
[[gnu::visibility("default"), gnu::no_sanitize_thread]] const char* __tsan_default_suppressions() {
  return "called_from_lib:libtbb.so\n"
         "called_from_lib:libtbbmalloc.so\n"
         "called_from_lib:libmpi.so\n"
         "called_from_lib:libopen-pal.so\n"
         "called_from_lib:libpmix.so\n"
         "called_from_lib:libevent_core\n"
         "called_from_lib:libevent_pthreads\n";
}

void __real___cxa_end_catch();
void __real__ZNSt15__exception_ptr13exception_ptr10_M_releaseEv(std::byte** exception);

/// `exception_ptr::_M_release`. It counts down as libstdc++ does, but in sight of the sanitizer,
/// and leaves only the last share to libstdc++.
void __wrap__ZNSt15__exception_ptr13exception_ptr10_M_releaseEv(std::byte** exception) {
  // The count starts `__cxa_refcounted_exception`, which lies before the object.
  constexpr std::size_t kHeaderBytes = 128;
  if (*exception == nullptr) return;
  const std::atomic_ref shares(*reinterpret_cast<int*>(*exception - kHeaderBytes));
  if (shares.fetch_sub(1, std::memory_order_acq_rel) != 1) return;
  shares.store(1, std::memory_order_relaxed);  // No other thread has it now.
  __real__ZNSt15__exception_ptr13exception_ptr10_M_releaseEv(exception);
}

/// A handler has a share too, and so gives it up through the function above.
void __wrap___cxa_end_catch() {
  const std::exception_ptr share = std::current_exception();
  __real___cxa_end_catch();
}

}  // extern "C"
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)
