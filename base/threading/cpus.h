#pragma once

#include <cstddef>

/// The process's CPUs are those of its main thread when Tideline first asks. If an OpenMP runtime
/// has bound that thread to one place, they are the CPUs of all places. Thread-safe.
namespace tideline {

/// How many of the process's CPUs its cgroup's quota can keep busy. It is at least 1.
std::size_t available_cpus();

/// Lets the calling thread run on all of the process's CPUs, however its creator was pinned.
void unpin_this_thread() noexcept;

}  // namespace tideline
