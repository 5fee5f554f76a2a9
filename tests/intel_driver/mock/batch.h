#pragma once

#include <cstdint>
#include <vector>

#include "tests/intel_driver/mock/address_space.h"

namespace tideline::xe_mock {

/// A batch buffer on its way through an engine. Of its commands, the jumps, the semaphores, the
/// stores that signal completion and the copy engines' `MEM_COPY` are carried out. A kernel is only
/// counted. The names are those of Intel's Programmer's Reference Manuals.
class Batch {
 public:
  Batch(const AddressSpace& space, std::uint64_t start) : space_(space), next_(start) {}

  /// Carries out commands until the batch ends, or until a semaphore holds it back. Returns whether
  /// it has ended.
  bool resume();

  /// The address of the command that comes next.
  std::uint64_t position() const { return next_; }
  std::uint64_t kernels() const { return kernels_; }

 private:
  class Command;
  enum class Step { kNext, kJumped, kBlocked, kEnded };

  Step run_memory_interface(const Command& command);
  void run_blitter(const Command& command) const;
  void run_pipeline(const Command& command);

  bool is_met(const Command& semaphore) const;
  void run_atomic(const Command& command) const;
  /// The write that ends a flush or a kernel.
  void post_sync(std::uint32_t operation, std::uint64_t address, std::uint64_t value) const;

  template <class T>
  T load(std::uint64_t address) const;
  template <class T>
  void store(std::uint64_t address, T value) const;

  const AddressSpace& space_;
  std::uint64_t next_;
  std::vector<std::uint64_t> returns_;  // Where each second-level batch goes back to.
  std::uint64_t kernels_ = 0;
};

}  // namespace tideline::xe_mock
