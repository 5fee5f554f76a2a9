#pragma once

#include <cstddef>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <span>

#include "scheduler/coherence/buffer_state.h"

namespace tideline::scheduler {

/// The scratch of a runtime's plans between their runs. Its contents are dead, so an eviction does
/// not write them back. Only the scratch that was used last keeps its memory, and the rest returns
/// to the allocators, where other plans find it. Thread-safe; its lock comes before a memory
/// space's.
class IdleScratch {
 public:
  /// The scratch buffers that one run at a time uses.
  class Set {
   public:
    Set() = default;
    ~Set() { wake(); }
    Set(const Set&) = delete;
    Set& operator=(const Set&) = delete;

    /// Every op that uses `buffers` has ended or is enqueued, and no other comes before `wake`. The
    /// buffers must live until then.
    void rest(IdleScratch& owner, std::span<const std::shared_ptr<BufferState>> buffers);
    void wake();

   private:
    IdleScratch* owner_ = nullptr;  // Null unless the set rests.
    std::span<const std::shared_ptr<BufferState>> buffers_;
    std::size_t bytes_ = 0;
    // Under the owner's lock. Empty once the memory is given back.
    std::optional<std::list<Set*>::iterator> place_;
  };

 private:
  std::mutex mutex_;
  std::list<Set*> with_memory_;  // The most recently used last.
  std::size_t bytes_ = 0;        // Of those.
};

}  // namespace tideline::scheduler
