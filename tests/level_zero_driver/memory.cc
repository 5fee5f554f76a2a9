#include "tests/level_zero_driver/memory.h"

#include <csignal>
#include <cstring>

#include <sys/mman.h>
#include <unistd.h>

namespace tideline::test_driver {
namespace {

constexpr std::size_t kPageBytes = 4096;
/// New memory is not zero. Filling all of a huge block would commit its pages.
constexpr std::size_t kMostGarbage = 1 << 20;

// In the default TLS model, a thread's first use would call `malloc` within the signal handler.
[[gnu::tls_model("initial-exec")]] thread_local KernelAccess* running_kernel = nullptr;
struct sigaction earlier_handler;

std::map<const std::byte*, Allocation*>& allocations() {
  static auto* by_address = new std::map<const std::byte*, Allocation*>;
  return *by_address;
}

/// The allocation that `address` is in, or at the end of.
std::shared_ptr<Allocation> find_allocation(const void* address) {
  const auto* byte = static_cast<const std::byte*>(address);
  auto after = allocations().upper_bound(byte);
  if (after == allocations().begin()) return nullptr;
  const Allocation* found = (--after)->second;
  return byte <= found->address + found->bytes ? share<Allocation>(found) : nullptr;
}

void on_fault(int signal, siginfo_t* fault, void*) {
  // The thread may have faulted within the driver, with the lock held.
  for (int attempt = 0; attempt < 2000; ++attempt) {
    if (const std::unique_lock lock(state().mutex, std::try_to_lock); lock) {
      const std::shared_ptr<Allocation> allocation = find_allocation(fault->si_addr);
      if (!allocation || allocation->type != ZE_MEMORY_TYPE_DEVICE) break;
      state().current_call = running_kernel != nullptr ? "a kernel" : "host code";
      require(running_kernel != nullptr, "device memory", "the host touched device memory");
      return running_kernel->open(allocation);
    }
    usleep(1000);
  }
  // The fault is not the driver's, and will be raised again.
  sigaction(signal, &earlier_handler, nullptr);
}

void watch_for_faults() {
  static const int once = [] {
    struct sigaction action = {};
    action.sa_sigaction = on_fault;
    action.sa_flags = SA_SIGINFO;
    return sigaction(SIGSEGV, &action, &earlier_handler);
  }();
  static_cast<void>(once);
}

/// A page more than asked for, so that no block starts at another's end.
std::byte* map(std::size_t bytes, int protection, int file) {
  const int flags = MAP_NORESERVE | (file < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED);
  void* address = mmap(nullptr, bytes + kPageBytes, protection, flags, file, 0);
  return address == MAP_FAILED ? nullptr : static_cast<std::byte*>(address);
}

bool map_allocation(Allocation& block) {
  if (block.type != ZE_MEMORY_TYPE_DEVICE) {
    block.address = block.contents = map(block.bytes, PROT_READ | PROT_WRITE, -1);
    return block.address != nullptr;
  }
  watch_for_faults();
  const int file = memfd_create("device memory", MFD_CLOEXEC);
  if (ftruncate(file, static_cast<off_t>(block.bytes)) == 0) {
    block.address = map(block.bytes, PROT_NONE, file);
    block.contents = map(block.bytes, PROT_READ | PROT_WRITE, file);
  }
  close(file);
  return block.address != nullptr && block.contents != nullptr;
}

ze_result_t allocate(ze_memory_type_t type, ze_context_handle_t context, const void* extensions,
                     std::size_t bytes, std::size_t alignment, Device* device, void** address) {
  if (get<Context>(context).is_lost()) return ZE_RESULT_ERROR_DEVICE_LOST;
  const bool is_relaxed = extension<ze_relaxed_allocation_limits_exp_desc_t>(
      extensions, ZE_STRUCTURE_TYPE_RELAXED_ALLOCATION_LIMITS_EXP_DESC);
  require(!is_relaxed || profile().has_extensions(), "versions", "it has no relaxed limits");
  if (bytes > kLargestPlainAllocation && !is_relaxed) return ZE_RESULT_ERROR_UNSUPPORTED_SIZE;
  if (alignment > kPageBytes) return ZE_RESULT_ERROR_UNSUPPORTED_ALIGNMENT;
  if (device == nullptr && bytes > kMemoryBytes) return ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY;
  if (device != nullptr && bytes > kMemoryBytes - device->allocated) {
    return ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY;
  }

  void* handle = nullptr;
  Allocation& block = make<Allocation>(&handle, &get<Context>(context));
  block.type = type;
  block.bytes = bytes;
  if (!map_allocation(block)) {
    destroy(block);
    return ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY;
  }
  block.device = device;
  if (device != nullptr) device->allocated += bytes;
  std::memset(block.contents, 0xa5, std::min(bytes, kMostGarbage));
  allocations()[block.address] = &block;
  *address = block.address;
  return ZE_RESULT_SUCCESS;
}

ze_result_t allocate_device(ze_context_handle_t context, const ze_device_mem_alloc_desc_t* desc,
                            std::size_t bytes, std::size_t alignment, ze_device_handle_t device,
                            void** address) {
  return allocate(ZE_MEMORY_TYPE_DEVICE, context, desc->pNext, bytes, alignment,
                  &get<Device>(device), address);
}

ze_result_t map_system_memory(ze_context_handle_t context,
                              const ze_external_memmap_sysmem_ext_desc_t& system, void** address) {
  require(profile().maps_system_memory(), "versions", "it cannot map system memory");
  auto* pages = static_cast<std::byte*>(system.pSystemMemory);
  require((reinterpret_cast<std::uintptr_t>(pages) | system.size) % kPageBytes == 0, "mapping",
          "the memory is not whole pages");
  require(!allocations().contains(pages), "mapping", "the driver knows the memory already");
  void* handle = nullptr;
  Allocation& block = make<Allocation>(&handle, &get<Context>(context));
  block.type = ZE_MEMORY_TYPE_HOST;
  block.bytes = system.size;
  block.is_borrowed = true;
  *address = block.address = block.contents = pages;
  allocations()[pages] = &block;
  return ZE_RESULT_SUCCESS;
}

ze_result_t allocate_host(ze_context_handle_t context, const ze_host_mem_alloc_desc_t* desc,
                          std::size_t bytes, std::size_t alignment, void** address) {
  if (const auto* system = extension<ze_external_memmap_sysmem_ext_desc_t>(
          desc->pNext, ZE_STRUCTURE_TYPE_EXTERNAL_MEMMAP_SYSMEM_EXT_DESC)) {
    return map_system_memory(context, *system, address);
  }
  return allocate(ZE_MEMORY_TYPE_HOST, context, desc->pNext, bytes, alignment, nullptr, address);
}

ze_result_t allocate_shared(ze_context_handle_t context, const ze_device_mem_alloc_desc_t* desc,
                            const ze_host_mem_alloc_desc_t*, std::size_t bytes,
                            std::size_t alignment, ze_device_handle_t device, void** address) {
  return allocate(ZE_MEMORY_TYPE_SHARED, context, desc->pNext, bytes, alignment,
                  device != nullptr ? &get<Device>(device) : nullptr, address);
}

void free_memory(ze_context_handle_t context, void* address) {
  const std::shared_ptr<Allocation> block = find_allocation(address);
  require(block && block->address == address, "freeing", "it is not the start of a live block");
  require(block->parent == &get<Context>(context), "contexts", "the block is another context's");
  require(!block->is_borrowed || msync(address, block->bytes, MS_ASYNC) == 0, "mapping",
          "the pages were freed before their mapping");
  destroy(*block);
  allocations().erase(block->address);
  if (block->device != nullptr) block->device->allocated -= block->bytes;
}

/// To one context, the memory of another is unknown.
std::shared_ptr<Allocation> find_in(ze_context_handle_t context, const void* address) {
  const std::shared_ptr<Allocation> block = find_allocation(address);
  return block && block->parent == &get<Context>(context) ? block : nullptr;
}

void get_allocation_properties(ze_context_handle_t context, const void* address,
                               ze_memory_allocation_properties_t* properties,
                               ze_device_handle_t* device) {
  const std::shared_ptr<Allocation> block = find_in(context, address);
  properties->type = block ? block->type : ZE_MEMORY_TYPE_UNKNOWN;
  if (device != nullptr)
    *device = block ? reinterpret_cast<ze_device_handle_t>(block->device) : nullptr;
}

ze_result_t get_address_range(ze_context_handle_t context, const void* address, void** start,
                              std::size_t* bytes) {
  const std::shared_ptr<Allocation> block = find_in(context, address);
  if (!block) return ZE_RESULT_ERROR_ADDRESS_NOT_FOUND;
  if (start != nullptr) *start = block->address;
  if (bytes != nullptr) *bytes = block->bytes;
  return ZE_RESULT_SUCCESS;
}

}  // namespace

Allocation::~Allocation() {
  if (is_borrowed) return;
  if (address != nullptr) munmap(address, bytes + kPageBytes);
  if (contents != nullptr && contents != address) munmap(contents, bytes + kPageBytes);
}

Reach reach(const Context& context, const Device& device, const void* address, std::size_t bytes) {
  auto* first = static_cast<std::byte*>(const_cast<void*>(address));
  const std::shared_ptr<Allocation> block = find_allocation(address);
  // To one context, the host memory of another is like any other.
  if (!block || (block->parent != &context && block->type == ZE_MEMORY_TYPE_HOST)) return {first};
  require(block->parent == &context, "contexts", "the memory is another context's");
  const auto offset = static_cast<std::size_t>(first - block->address);
  require(bytes <= block->bytes - offset, "bounds", "a command runs past the end of a block");
  require(block->device == nullptr || device.can_access(*block->device), "peers",
          "the memory is on a device that this one cannot access");
  return {block->contents + offset, block};
}

KernelAccess::KernelAccess(const Context& context, const Device& device, bool indirect)
    : context_(context), device_(device), indirect_(indirect) {
  // So that `open` does not allocate, within the signal handler.
  if (indirect) opened_.reserve(allocations().size());
  running_kernel = this;
}

KernelAccess::~KernelAccess() {
  running_kernel = nullptr;
  for (const auto& block : opened_) mprotect(block->address, block->bytes, PROT_NONE);
}

void KernelAccess::open(std::shared_ptr<Allocation> allocation) {
  require(indirect_, "indirect access", "it followed a pointer without zeKernelSetIndirectAccess");
  reach(context_, device_, allocation->address, 0);
  mprotect(allocation->address, allocation->bytes, PROT_READ | PROT_WRITE);
  opened_.push_back(std::move(allocation));
}

}  // namespace tideline::test_driver

using namespace tideline::test_driver;

ze_result_t zeGetMemProcAddrTable(ze_api_version_t, ze_mem_dditable_t* table) {
  table->pfnAllocDevice = entry<"zeMemAllocDevice", allocate_device>;
  table->pfnAllocHost = entry<"zeMemAllocHost", allocate_host>;
  table->pfnAllocShared = entry<"zeMemAllocShared", allocate_shared>;
  table->pfnGetAllocProperties = entry<"zeMemGetAllocProperties", get_allocation_properties>;
  table->pfnGetAddressRange = entry<"zeMemGetAddressRange", get_address_range>;
  table->pfnFree = entry<"zeMemFree", free_memory>;
  return ZE_RESULT_SUCCESS;
}
