#include "devices/backends/cpu/kernels/groups.h"

#include <memory>
#include <utility>
#include <vector>

#include <boost/context/fiber.hpp>
#include <sys/mman.h>

#include "base/errors.h"
#include "devices/compiler/files.h"
#include "devices/compiler/host_library.h"

namespace tideline::cpu {
namespace {

using boost::context::fiber;
using host_abi::Index;

/// Address space that only grows, and takes memory where it is touched.
class Region {
 public:
  Region() = default;
  Region(const Region&) = delete;
  Region& operator=(const Region&) = delete;
  ~Region() { release(); }

  /// At least `bytes`, aligned to a page. Growing loses the contents.
  std::byte* reserve(std::size_t bytes) {
    if (bytes <= size_) return start_;
    release();
    void* start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (start == MAP_FAILED) {
      raise(ErrorCode::kOutOfMemory, "cannot map {} bytes for the work-items of a group: {}", bytes,
            compiler::last_system_error());
    }
    madvise(start, bytes, MADV_NOHUGEPAGE);  // Little of each stack is ever touched.
    start_ = static_cast<std::byte*>(start);
    size_ = bytes;
    return start_;
  }

 private:
  void release() {
    if (size_ != 0) munmap(start_, std::exchange(size_, 0));
  }

  std::byte* start_ = nullptr;
  std::size_t size_ = 0;
};

// The compiler bounds a kernel's frame, so stacks need no guard pages: with those, a large host
// would run out of memory mappings. The odd part spreads their tops over the sets of the caches.
constexpr std::size_t kStackBytes = 2 * compiler::kMaxPrivateBytes + 4096 + 768;

/// A stack allocator for Boost.Context that lends one stack of a region.
struct LentStack {
  boost::context::stack_context allocate() const {
    boost::context::stack_context stack;
    stack.size = kStackBytes;
    stack.sp = bottom + kStackBytes;
    return stack;
  }
  void deallocate(boost::context::stack_context&) const noexcept {}

  std::byte* bottom;
};

/// The index after `index` within `extent`, x fastest. After the last, z is `extent.z`.
Index successor(Index index, const Index& extent) {
  if (++index.x < extent.x) return index;
  if (++index.y < extent.y) return {0, index.y, index.z};
  return {0, 0, index.z + 1};
}

/// Runs one thread's groups. The first work-item to reach a barrier is the leader: it stays on the
/// thread's own stack, and at each barrier gives every follower one turn.
class GroupRunner : host_abi::Group {
 public:
  GroupRunner() : Group{} {}

  void run(host_abi::Entry entry, const Grid& grid, const std::byte* arguments, std::size_t first,
           std::size_t last) {
    entry_ = entry;
    arguments_ = arguments;
    size = {grid.group_size.x, grid.group_size.y, grid.group_size.z};
    count = {grid.groups.x, grid.groups.y, grid.groups.z};
    id = {first % count.x, first / count.x % count.y, first / count.x / count.y};
    local_memory = local_region_.reserve(grid.local_bytes);
    barrier = [](Group& group, Index item) { static_cast<GroupRunner&>(group).wait(item); };
    for (; first < last; ++first, id = successor(id, count)) {
      has_leader_ = false;
      entry(arguments, *this, {0, 0, 0}, size);
      while (!followers_.empty()) give_turns();
    }
  }

 private:
  void wait(Index item) {
    if (leader_) {
      leader_ = std::move(leader_).resume();
      return;
    }
    if (!std::exchange(has_leader_, true)) create_followers(item);
    give_turns();
  }

  void create_followers(Index leader) {
    const std::size_t items = size.x * size.y * size.z;
    std::byte* stack = stacks_.reserve((items - 1) * kStackBytes);
    followers_.reserve(items - 1);
    for (Index item = successor(leader, size); item.z < size.z; item = successor(item, size)) {
      followers_.emplace_back(std::allocator_arg, LentStack{stack}, [this, item](fiber&& leader) {
        leader_ = std::move(leader);
        entry_(arguments_, *this, item, {item.x + 1, item.y + 1, item.z + 1});
        return std::move(leader_);
      });
      stack += kStackBytes;
    }
  }

  /// Runs each follower to its next barrier or its end.
  void give_turns() {
    for (fiber& follower : followers_) follower = std::move(follower).resume();
    std::erase_if(followers_, [](const fiber& follower) { return !follower; });
  }

  host_abi::Entry entry_ = nullptr;
  const std::byte* arguments_ = nullptr;
  Region local_region_;
  Region stacks_;
  bool has_leader_ = false;
  std::vector<fiber> followers_;
  fiber leader_;  ///< Empty while the leader itself runs.
};

}  // namespace

void run_groups(host_abi::Entry entry, const Grid& grid, const std::byte* arguments,
                std::size_t first, std::size_t last) {
  // A kernel calls nothing that could come back here, so one runner is enough for a thread.
  thread_local GroupRunner runner;
  if (first < last) runner.run(entry, grid, arguments, first, last);
}

}  // namespace tideline::cpu
