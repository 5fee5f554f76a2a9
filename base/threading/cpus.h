#pragma once

#include <cstddef>

/// The process's CPUs are those of its main thread when Tideline first queries them. If an OpenMP
/// runtime has bound that thread to one place, they are the CPUs of all places. Thread-safe.
namespace tideline {

/// The number of the process's CPUs, limited by its cgroup's quota. It is at least 1.
std::size_t available_cpus();

/// Lets the calling thread run on all of the process's CPUs, even if its creator was pinned.
void unpin_this_thread() noexcept;

}  // namespace tideline
