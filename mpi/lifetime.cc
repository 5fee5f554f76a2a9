#include "mpi/lifetime.h"

#include <mutex>
#include <vector>

namespace tideline::mpi::detail {
namespace {

/// What `MPI_Finalize` ends: the engines that have not been joined, and the notices.
class ProcessState {
 public:
  /// Never destroyed, because a program may exit without `MPI_Finalize` while engines run.
  static ProcessState& get() {
    static ProcessState& state = *new ProcessState;
    return state;
  }

  FinalizeNotices& notices() { return notices_; }

  void add(const std::shared_ptr<ProgressEngine>& engine) {
    const std::lock_guard lock(mutex_);
    std::erase_if(engines_, [](const std::shared_ptr<ProgressEngine>& old) {
      if (!old->is_over()) return false;
      old->join();
      return true;
    });
    engines_.push_back(engine);
  }

 private:
  /// `MPI_Finalize` first deletes the attributes of `MPI_COMM_SELF`, while all of MPI still works.
  ProcessState() {
    const auto on_delete = [](MPI_Comm, int, void* self, void*) {
      static_cast<ProcessState*>(self)->end_all();
      return MPI_SUCCESS;
    };
    int key = MPI_KEYVAL_INVALID;
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, on_delete, &key, nullptr);
    MPI_Comm_set_attr(MPI_COMM_SELF, key, this);
    MPI_Comm_free_keyval(&key);
  }

  void end_all() {
    const std::lock_guard lock(mutex_);
    // Abandon in all engines before joining any: other ranks may have their engines in another
    // order.
    for (const auto& engine : engines_) engine->abandon_all("it called MPI_Finalize first");
    // The notices come before the joins: a rank that waits for this rank in a rendezvous ends its
    // engines only after the notice.
    notices_.exchange();
    for (const auto& engine : engines_) engine->join();
    engines_.clear();
  }

  std::mutex mutex_;
  std::vector<std::shared_ptr<ProgressEngine>> engines_;
  FinalizeNotices notices_;
};

}  // namespace

void keep_until_over(const std::shared_ptr<ProgressEngine>& engine) {
  ProcessState::get().add(engine);
}

FinalizeNotices& finalize_notices() { return ProcessState::get().notices(); }

}  // namespace tideline::mpi::detail
