#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

namespace tideline {

/// Work to run later. A job is in at most one `JobQueue` at a time, and the queue does not own it.
class Job {
 public:
  virtual void run() noexcept = 0;
  int priority() const { return priority_; }

  /// For a job that another has forked: from here on, the job may outlive that one.
  virtual void detach() noexcept {}

  /// What an executor knows of a forked job. It is set before any other thread knows the job.
  struct Fork {
    std::uint16_t queue = 0;
    std::uint8_t slot = 0;
    /// How many forks lead to the job, up to 255. It is 0 if the job has been in no fork queue.
    std::uint8_t depth = 0;
  };
  const Fork& fork() const { return fork_; }
  void set_fork(const Fork& fork) { fork_ = fork; }

 protected:
  explicit Job(int priority = 0) : priority_(priority) {}
  ~Job() = default;

 private:
  friend class JobQueue;
  Job* next_ = nullptr;
  int priority_;
  Fork fork_;
};

/// A queue of jobs, by falling priority and then by arrival. A job of priority 0, the usual kind,
/// costs no allocation and constant time. Not thread-safe.
class JobQueue {
 public:
  bool empty() const { return size_ == 0; }
  std::size_t size() const { return size_; }

  void push(Job& job) {
    ++size_;
    if (job.priority_ != 0) return push_prioritized(job);
    job.next_ = nullptr;
    (head_ == nullptr ? head_ : tail_->next_) = &job;
    tail_ = &job;
  }

  /// Moves all jobs of `other` to this queue, in constant time. Their priorities must be 0.
  void splice(JobQueue& other) {
    if (other.empty()) return;
    (head_ == nullptr ? head_ : tail_->next_) = std::exchange(other.head_, nullptr);
    tail_ = other.tail_;
    size_ += std::exchange(other.size_, 0);
  }

  /// The queue must not be empty.
  Job& pop() {
    --size_;
    if (prioritized_is_next()) return pop_prioritized();
    Job& job = *head_;
    head_ = job.next_;
    return job;
  }

  /// The priority of the job that `pop` would return. The queue must not be empty.
  int top_priority() const { return prioritized_is_next() ? prioritized_.front().priority : 0; }

  template <class Visit>
  void for_each(const Visit& visit) const {
    for (Job* job = head_; job != nullptr; job = job->next_) visit(*job);
    for (const Prioritized& entry : prioritized_) visit(*entry.job);
  }

 private:
  struct Prioritized {
    int priority;
    std::uint64_t arrival;
    Job* job;

    bool operator<(const Prioritized& other) const {
      return priority != other.priority ? priority < other.priority : arrival > other.arrival;
    }
  };

  bool prioritized_is_next() const {
    return !prioritized_.empty() && (head_ == nullptr || prioritized_.front().priority > 0);
  }
  void push_prioritized(Job& job);
  Job& pop_prioritized();

  Job* head_ = nullptr;
  Job* tail_ = nullptr;
  std::size_t size_ = 0;
  std::vector<Prioritized> prioritized_;  // A heap.
  std::uint64_t arrivals_ = 0;
};

/// A scope that runs deferred jobs in a loop on the calling thread. Finishing one job often makes
/// the next ready. Deferring the next job to the thread's outermost scope runs it outside of every
/// lock that was taken within the scope, and keeps long chains from growing the stack.
class Trampoline {
 public:
  Trampoline() noexcept;
  /// The outermost scope runs the deferred jobs, and those that they defer.
  ~Trampoline();
  Trampoline(const Trampoline&) = delete;
  Trampoline& operator=(const Trampoline&) = delete;

  /// The calling thread must be within a scope.
  static void defer(Job& job);

  /// Whether the calling thread is within a scope.
  static bool active() noexcept { return outermost != nullptr; }
  /// Like `active`, but a paused scope counts too.
  static bool entered() noexcept { return active() || is_paused; }

  /// Suspends the calling thread's scopes, for user code that may wait for work that it starts. The
  /// caller must hold no lock.
  class Pause {
   public:
    Pause() noexcept;
    ~Pause();
    Pause(const Pause&) = delete;
    Pause& operator=(const Pause&) = delete;

   private:
    bool was_paused_;
    Trampoline* paused_;
  };

 private:
  static inline constinit thread_local Trampoline* outermost = nullptr;
  static inline constinit thread_local bool is_paused = false;

  JobQueue jobs_;
};

}  // namespace tideline
