#include "tests/intel_driver/mock/kernel_driver.h"

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstring>
#include <span>
#include <string_view>
#include <thread>

#include "tests/intel_driver/mock/fault.h"

namespace tideline::xe_mock {
namespace {

using namespace std::chrono_literals;

/// If the semaphores of all jobs stay unmet for so long, the GPUs count as hung.
constexpr auto kHangAfter = 60s;
constexpr auto kPollPeriod = 200us;

/// The interface passes the host's addresses as integers.
template <class T>
T* to_pointer(std::uint64_t address) {
  return reinterpret_cast<T*>(address);  // NOLINT(performance-no-int-to-ptr)
}

template <class Request>
std::span<const drm_xe_sync> fences_of(const Request& request) {
  return {to_pointer<const drm_xe_sync>(request.syncs), request.num_syncs};
}

void signal(const drm_xe_sync& fence, void* word) {
  std::atomic_ref(*static_cast<std::uint64_t*>(word)).store(fence.timeline_value);
}

bool is_met(const drm_xe_wait_user_fence& wait) {
  const std::uint64_t found =
      std::atomic_ref(*to_pointer<std::uint64_t>(wait.addr)).load() & wait.mask;
  const std::uint64_t given = wait.value & wait.mask;
  // In the order of DRM_XE_UFENCE_WAIT_OP_*.
  const bool by_comparison[] = {found == given, found != given, found > given,
                                found >= given, found < given,  found <= given};
  return by_comparison[wait.op];
}

int name_driver(drm_version& version) {
  constexpr std::string_view kName = "xe";
  if (version.name != nullptr) kName.copy(version.name, version.name_len);
  version.name_len = kName.size();
  return 0;
}

}  // namespace

KernelDriver& KernelDriver::instance() {
  static auto* const driver = new KernelDriver;
  return *driver;
}

int KernelDriver::open() {
  const std::lock_guard lock(mutex_);
  return *files_.insert(buffers_.duplicate_file()).first;
}

std::optional<int> KernelDriver::ioctl(int file, std::uint32_t request, void* argument) {
  std::unique_lock lock(mutex_);
  if (!files_.contains(file)) return std::nullopt;
  switch (request) {
    case DRM_IOCTL_VERSION:
      return name_driver(*static_cast<drm_version*>(argument));
    case DRM_IOCTL_XE_DEVICE_QUERY:
      return query(*static_cast<drm_xe_device_query*>(argument));

    case DRM_IOCTL_XE_GEM_CREATE: {
      auto& buffer = *static_cast<drm_xe_gem_create*>(argument);
      buffer.handle = buffers_.create(buffer.size);
      return 0;
    }
    case DRM_IOCTL_XE_GEM_MMAP_OFFSET: {
      auto& buffer = *static_cast<drm_xe_gem_mmap_offset*>(argument);
      if (buffer.flags != 0) return EINVAL;  // It asks for the PCI barrier's page.
      buffer.offset = buffers_.offset(buffer.handle);
      return 0;
    }
    case DRM_IOCTL_GEM_CLOSE:
      buffers_.close(static_cast<drm_gem_close*>(argument)->handle);
      return 0;
    case DRM_IOCTL_PRIME_HANDLE_TO_FD: {
      auto& shared = *static_cast<drm_prime_handle*>(argument);
      shared.fd = buffers_.export_buffer(shared.handle);
      return 0;
    }
    case DRM_IOCTL_PRIME_FD_TO_HANDLE: {
      auto& shared = *static_cast<drm_prime_handle*>(argument);
      shared.handle = buffers_.import_buffer(shared.fd);
      return 0;
    }

    case DRM_IOCTL_XE_VM_CREATE:
      return create_space(*static_cast<drm_xe_vm_create*>(argument));
    case DRM_IOCTL_XE_VM_BIND:
      return bind(*static_cast<drm_xe_vm_bind*>(argument));
    case DRM_IOCTL_XE_VM_DESTROY:
      // Its queues may be destroyed later, so the space stays.
      spaces_.at(static_cast<drm_xe_vm_destroy*>(argument)->vm_id) =
          AddressSpace(family_.address_bits);
      return 0;

    case DRM_IOCTL_XE_EXEC_QUEUE_CREATE: {
      auto& queue = *static_cast<drm_xe_exec_queue_create*>(argument);
      queue.exec_queue_id = next_id_++;
      queues_.emplace(queue.exec_queue_id, ExecutionQueue{spaces_.at(queue.vm_id)});
      return 0;
    }
    case DRM_IOCTL_XE_EXEC_QUEUE_GET_PROPERTY:
      static_cast<drm_xe_exec_queue_get_property*>(argument)->value = 0;  // It is not banned.
      return 0;
    case DRM_IOCTL_XE_EXEC_QUEUE_DESTROY: {
      const std::uint32_t id = static_cast<drm_xe_exec_queue_destroy*>(argument)->exec_queue_id;
      queues_.erase(id);
      busy_queues_.erase(id);
      return 0;
    }
    case DRM_IOCTL_XE_EXEC:
      return execute(*static_cast<drm_xe_exec*>(argument));
    case DRM_IOCTL_XE_WAIT_USER_FENCE:
      return wait(*static_cast<drm_xe_wait_user_fence*>(argument), lock);

    default:
      return EINVAL;
  }
}

int KernelDriver::query(drm_xe_device_query& request) const {
  const std::optional<std::vector<std::byte>> answer = answer_query(family_, request.query);
  if (!answer || (request.size != 0 && request.size < answer->size())) return EINVAL;
  if (request.size != 0) std::ranges::copy(*answer, to_pointer<std::byte>(request.data));
  request.size = static_cast<std::uint32_t>(answer->size());
  return 0;
}

int KernelDriver::create_space(drm_xe_vm_create& request) {
  if ((request.flags & DRM_XE_VM_CREATE_FLAG_FAULT_MODE) != 0) return EINVAL;
  request.vm_id = next_id_++;
  spaces_.emplace(request.vm_id, family_.address_bits);
  return 0;
}

int KernelDriver::bind(const drm_xe_vm_bind& request) {
  if (request.num_binds != 1) return EINVAL;
  const drm_xe_vm_bind_op& change = request.bind;
  AddressSpace& space = spaces_.at(request.vm_id);
  switch (change.op) {
    case DRM_XE_VM_BIND_OP_MAP:
      space.bind(change.addr, change.range, buffers_.memory(change.obj) + change.obj_offset);
      break;
    case DRM_XE_VM_BIND_OP_MAP_USERPTR:
      space.bind(change.addr, change.range, to_pointer<std::byte>(change.userptr));
      break;
    case DRM_XE_VM_BIND_OP_UNMAP:
      space.unbind(change.addr, change.range);
      break;
    case DRM_XE_VM_BIND_OP_PREFETCH:
      break;
    default:
      return EINVAL;
  }
  // The fences of a bind are at the host's addresses, and those of a job at the GPU's.
  for (const drm_xe_sync& fence : fences_of(request)) signal(fence, to_pointer<void>(fence.addr));
  return 0;
}

int KernelDriver::execute(const drm_xe_exec& request) {
  ExecutionQueue& queue = queues_.at(request.exec_queue_id);
  const std::span<const drm_xe_sync> fences = fences_of(request);
  queue.jobs.push_back({Batch(queue.space, request.address), {fences.begin(), fences.end()}});
  if (busy_queues_.empty()) last_progress_ = Clock::now();
  busy_queues_.insert(request.exec_queue_id);
  run_jobs();
  return 0;
}

int KernelDriver::wait(const drm_xe_wait_user_fence& request, std::unique_lock<std::mutex>& lock) {
  const Clock::time_point start = Clock::now();
  // The host may write the fence too, which notifies nobody.
  while (!is_met(request)) {
    if (request.timeout >= 0 && Clock::now() - start >= std::chrono::nanoseconds(request.timeout))
      return ETIME;
    job_ended_.wait_for(lock, kPollPeriod);
  }
  return 0;
}

void KernelDriver::run_jobs() {
  if (is_paused_) return;
  for (bool has_advanced = true; has_advanced;) {
    has_advanced = false;
    for (const std::uint32_t id : busy_queues_) has_advanced |= run_jobs_of(queues_.at(id));
    std::erase_if(busy_queues_, [&](std::uint32_t id) { return queues_.at(id).jobs.empty(); });
    if (busy_queues_.empty()) return;
    if (has_advanced) last_progress_ = Clock::now();
  }
  std::call_once(poller_started_, [&] { std::thread([this] { poll_semaphores(); }).detach(); });
  job_blocked_.notify_one();
}

bool KernelDriver::run_jobs_of(ExecutionQueue& queue) {
  bool has_advanced = false;
  for (; !queue.jobs.empty(); queue.jobs.pop_front()) {
    Job& job = queue.jobs.front();
    const std::uint64_t before = job.batch.position();
    if (!job.batch.resume()) return has_advanced || job.batch.position() != before;
    for (const drm_xe_sync& fence : job.fences) {
      if (fence.addr != 0) signal(fence, queue.space.translate(fence.addr, sizeof(std::uint64_t)));
    }
    ++batches_;
    kernels_ += job.batch.kernels();
    has_advanced = true;
    job_ended_.notify_all();
  }
  return has_advanced;
}

void KernelDriver::poll_semaphores() {
  std::unique_lock lock(mutex_);
  for (;;) {
    job_blocked_.wait(lock, [&] { return !is_paused_ && !busy_queues_.empty(); });
    if (Clock::now() - last_progress_ > kHangAfter) {
      fault("nothing signals the semaphore at",
            queues_.at(*busy_queues_.begin()).jobs.front().batch.position());
    }
    run_jobs();
    lock.unlock();
    std::this_thread::sleep_for(kPollPeriod);
    lock.lock();
  }
}

void KernelDriver::set_paused(bool paused) {
  const std::lock_guard lock(mutex_);
  is_paused_ = paused;
  last_progress_ = Clock::now();
  run_jobs();
}

Statistics KernelDriver::statistics() {
  const std::lock_guard lock(mutex_);
  Statistics result{.buffers = buffers_.count(),
                    .queues = queues_.size(),
                    .batches = batches_,
                    .kernels = kernels_};
  for (const auto& [id, space] : spaces_) result.bound_bytes += space.bound_bytes();
  return result;
}

}  // namespace tideline::xe_mock
