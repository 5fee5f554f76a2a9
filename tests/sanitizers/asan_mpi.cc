// What Open MPI leaks by itself. No code of ours runs within either of these, so a leak of ours,
// even of an MPI object or in a callback, is still reported.

#include <mpi.h>
#include <sanitizer/lsan_interface.h>

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" {

int __wrap_MPI_Init_thread(int* argc, char*** argv, int wanted, int* provided) {
  const __lsan::ScopedDisabler unwatched;
  return PMPI_Init_thread(argc, argv, wanted, provided);
}

/// Its client of the launcher, which has a thread of its own.
[[gnu::visibility("default")]] const char* __lsan_default_suppressions() {
  return "leak:libpmix.so\n";
}

}  // extern "C"
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)
