// ThreadSanitizer does not see what Open MPI does to a buffer. So here a request reads or writes
// all of its buffer when it starts, and again when it is seen to have ended. Each call that
// ends a request must be wrapped, here and in BUILD.bazel.

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <mutex>
#include <optional>
#include <vector>

#include <mpi.h>

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" {
void __tsan_acquire(void* address);
void __tsan_release(void* address);
void __tsan_read_range(void* address, std::size_t bytes);
void __tsan_write_range(void* address, std::size_t bytes);
void AnnotateIgnoreSyncBegin(const char* file, int line);
void AnnotateIgnoreSyncEnd(const char* file, int line);
void AnnotateIgnoreWritesBegin(const char* file, int line);
void AnnotateIgnoreWritesEnd(const char* file, int line);
}

namespace {

/// Any thread that calls MPI may run the operator of another's reduction. This stands for the lock
/// and the atomics with which Open MPI hands reductions over.
char reductions;

struct Access {
  enum class Kind { kRead, kWrite, kReduce };

  void show() const {
    if (kind == Kind::kReduce) __tsan_acquire(&reductions);
    int size = 0;
    PMPI_Type_size(type, &size);
    const std::size_t bytes = static_cast<std::size_t>(count) * size;
    kind == Kind::kRead ? __tsan_read_range(data, bytes) : __tsan_write_range(data, bytes);
    if (kind == Kind::kReduce) __tsan_release(&reductions);
  }

  Kind kind;
  void* data;
  int count;
  MPI_Datatype type;
};

/// The requests that have not ended. The sanitizer is kept from seeing their lock, which would
/// order all threads that call MPI.
class Pending {
 public:
  Pending() {
    AnnotateIgnoreSyncBegin(__FILE__, __LINE__);
    AnnotateIgnoreWritesBegin(__FILE__, __LINE__);  // And reads.
    mutex_.lock();
  }

  ~Pending() {
    mutex_.unlock();
    AnnotateIgnoreWritesEnd(__FILE__, __LINE__);
    AnnotateIgnoreSyncEnd(__FILE__, __LINE__);
  }

  void put(MPI_Request request, const Access& access) { all_.insert_or_assign(request, access); }

  std::optional<Access> take(MPI_Request request) {
    const auto entry = all_.extract(request);
    return entry ? std::optional(entry.mapped()) : std::nullopt;
  }

 private:
  static inline std::mutex mutex_;
  static inline std::map<MPI_Request, Access> all_;
};

int start(const Access& access, const MPI_Request* request, const auto& post) {
  access.show();
  const int result = post();
  // All requests that end at once have the same handle.
  int has_ended = 0;
  PMPI_Request_get_status(*request, &has_ended, MPI_STATUS_IGNORE);
  has_ended != 0 ? access.show() : Pending().put(*request, access);
  return result;
}

/// The requests are removed first, since another thread may get a handle as soon as its request
/// ends.
int test(const MPI_Request* requests, int count, const auto& call) {
  std::vector<std::optional<Access>> accesses(count);
  for (int i = 0; i < count; ++i) accesses[i] = Pending().take(requests[i]);
  const int result = call();
  for (int i = 0; i < count; ++i) {
    if (const std::optional<Access>& access = accesses[i])
      requests[i] == MPI_REQUEST_NULL ? access->show() : Pending().put(requests[i], *access);
  }
  return result;
}

/// MPI passes an operator nothing of ours, so each needs a wrapper of its own.
std::array<std::atomic<MPI_User_function*>, 4> operators;

template <std::size_t Index>
void run_operator(void* from, void* into, int* count, MPI_Datatype* type) {
  __tsan_acquire(&reductions);
  // Relaxed, like the store: it never changes, and must order nothing.
  operators[Index].load(std::memory_order_relaxed)(from, into, count, type);
  __tsan_release(&reductions);
}

MPI_User_function* wrapper_of(MPI_User_function* function) {
  constexpr std::array kWrappers = {run_operator<0>, run_operator<1>, run_operator<2>,
                                    run_operator<3>};
  for (std::size_t i = 0; i < operators.size(); ++i) {
    MPI_User_function* held = nullptr;
    if (operators[i].compare_exchange_strong(held, function, std::memory_order_relaxed) ||
        held == function) {
      return kWrappers[i];
    }
  }
  std::fputs(__FILE__ " needs room for another operator\n", stderr);
  std::abort();
}

}  // namespace

extern "C" {

int __wrap_MPI_Isend(const void* data, int count, MPI_Datatype type, int to, int tag, MPI_Comm comm,
                     MPI_Request* request) {
  return start({Access::Kind::kRead, const_cast<void*>(data), count, type}, request,
               [&] { return PMPI_Isend(data, count, type, to, tag, comm, request); });
}

int __wrap_MPI_Irecv(void* data, int count, MPI_Datatype type, int from, int tag, MPI_Comm comm,
                     MPI_Request* request) {
  return start({Access::Kind::kWrite, data, count, type}, request,
               [&] { return PMPI_Irecv(data, count, type, from, tag, comm, request); });
}

int __wrap_MPI_Ibcast(void* data, int count, MPI_Datatype type, int root, MPI_Comm comm,
                      MPI_Request* request) {
  int rank = 0;
  PMPI_Comm_rank(comm, &rank);
  return start({rank == root ? Access::Kind::kRead : Access::Kind::kWrite, data, count, type},
               request, [&] { return PMPI_Ibcast(data, count, type, root, comm, request); });
}

int __wrap_MPI_Iallreduce(const void* from, void* into, int count, MPI_Datatype type, MPI_Op op,
                          MPI_Comm comm, MPI_Request* request) {
  return start({Access::Kind::kReduce, into, count, type}, request,
               [&] { return PMPI_Iallreduce(from, into, count, type, op, comm, request); });
}

int __wrap_MPI_Op_create(MPI_User_function* function, int commutes, MPI_Op* op) {
  return PMPI_Op_create(wrapper_of(function), commutes, op);
}

int __wrap_MPI_Test(MPI_Request* request, int* has_ended, MPI_Status* status) {
  return test(request, 1, [&] { return PMPI_Test(request, has_ended, status); });
}

int __wrap_MPI_Testsome(int count, MPI_Request* requests, int* ended, int* indices,
                        MPI_Status* statuses) {
  return test(requests, count,
              [&] { return PMPI_Testsome(count, requests, ended, indices, statuses); });
}

int __wrap_MPI_Wait(MPI_Request* request, MPI_Status* status) {
  return test(request, 1, [&] { return PMPI_Wait(request, status); });
}

}  // extern "C"
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)
