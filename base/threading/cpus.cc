#include "base/threading/cpus.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <limits>
#include <memory>
#include <string>
#include <vector>

#include <dlfcn.h>
#include <sched.h>
#include <unistd.h>

#include "base/logging.h"

namespace tideline {
namespace {

/// Room for 8,192 CPUs, which is the most that Linux supports.
using CpuMask = std::array<cpu_set_t, 8192 / CPU_SETSIZE>;

constexpr double kNoQuota = std::numeric_limits<double>::infinity();

/// The quota of one cgroup, in CPUs. Version 2 writes "max" for none, and version 1 writes -1.
double quota_in(const std::filesystem::path& cgroup) {
  double quota = 0;
  double period = 0;
  if (!(std::ifstream(cgroup / "cpu.max") >> quota >> period)) {
    std::ifstream(cgroup / "cpu.cfs_quota_us") >> quota;
    std::ifstream(cgroup / "cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? quota / period : kNoQuota;
}

/// The least quota of the process's cgroup and of those above it. A container may have its own
/// cgroup mounted as the root.
double cgroup_quota() {
  double least = kNoQuota;
  std::ifstream memberships("/proc/self/cgroup");
  for (std::string id, controllers, path; std::getline(memberships, id, ':') &&
                                          std::getline(memberships, controllers, ':') &&
                                          std::getline(memberships, path);) {
    const bool is_version_2 = controllers.empty();
    if (!is_version_2 && (',' + controllers + ',').find(",cpu,") == std::string::npos) continue;
    std::filesystem::path cgroup = is_version_2 ? "/sys/fs/cgroup" : "/sys/fs/cgroup/cpu";
    least = std::min(least, quota_in(cgroup));
    for (const auto& name : std::filesystem::path(path).relative_path())
      least = std::min(least, quota_in(cgroup /= name));
  }
  return least;
}

bool openmp_may_bind() {
  return std::ranges::any_of(std::array{"OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY"},
                             [](const char* name) { return std::getenv(name) != nullptr; });
}

/// GCC's OpenMP runtime binds the main thread to its first place while the library loads.
void add_openmp_places(CpuMask& mask) {
  // A plug-in may have loaded the library privately.
  const std::unique_ptr<void, int (*)(void*)> libgomp(
      dlopen("libgomp.so.1", RTLD_LAZY | RTLD_NOLOAD), dlclose);
  void* const scope = libgomp ? libgomp.get() : RTLD_DEFAULT;
  const auto count_places = reinterpret_cast<int (*)()>(dlsym(scope, "omp_get_num_places"));
  const auto count_cpus = reinterpret_cast<int (*)(int)>(dlsym(scope, "omp_get_place_num_procs"));
  const auto get_cpus =
      reinterpret_cast<void (*)(int, int*)>(dlsym(scope, "omp_get_place_proc_ids"));
  if (count_places == nullptr || count_cpus == nullptr || get_cpus == nullptr) return;
  for (int place = 0; place < count_places(); ++place) {
    std::vector<int> cpus(count_cpus(place));
    get_cpus(place, cpus.data());
    for (const int cpu : cpus) CPU_SET_S(cpu, sizeof(mask), mask.data());
  }
}

struct ProcessCpus {
  ProcessCpus() {
    const bool is_known = sched_getaffinity(process, sizeof(mask), mask.data()) == 0;
    if (is_known && openmp_may_bind()) add_openmp_places(mask);
    const long online = sysconf(_SC_NPROCESSORS_ONLN);
    const long allowed = is_known ? CPU_COUNT_S(sizeof(mask), mask.data()) : online;
    count = static_cast<std::size_t>(
        std::max(std::min(static_cast<double>(allowed), std::ceil(cgroup_quota())), 1.0));
    if (allowed == 1 && online > 1 && openmp_may_bind()) {
      log(LogLevel::kWarning,
          "Tideline's threads share one of {} CPUs: the main thread is bound to it, and "
          "OMP_PROC_BIND, OMP_PLACES or GOMP_CPU_AFFINITY may be why",
          online);
    }
  }

  const pid_t process = getpid();
  CpuMask mask = {};
  std::size_t count = 1;
  const ProcessCpus* inherited = nullptr;  // Keeps a parent's record from looking like a leak.
};

/// A child of `fork` queries the CPUs again, because its parent may have given it other CPUs. This
/// takes no lock, because the child could inherit the lock in a locked state.
const ProcessCpus& process_cpus() {
  static constinit std::atomic<const ProcessCpus*> current{nullptr};
  const ProcessCpus* known = current.load();
  if (known != nullptr && known->process == getpid()) return *known;
  auto fresh = std::make_unique<ProcessCpus>();
  fresh->inherited = known;
  return current.compare_exchange_strong(known, fresh.get()) ? *fresh.release() : *known;
}

}  // namespace

std::size_t available_cpus() { return process_cpus().count; }

void unpin_this_thread() noexcept {
  // If the system no longer allows those CPUs, the thread keeps its creator's.
  sched_setaffinity(0, sizeof(CpuMask), process_cpus().mask.data());
}

}  // namespace tideline
