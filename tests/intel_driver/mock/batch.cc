#include "tests/intel_driver/mock/batch.h"

#include <atomic>
#include <cstring>

#include "tests/intel_driver/mock/family.h"
#include "tests/intel_driver/mock/fault.h"

namespace tideline::xe_mock {
namespace {

enum Client : std::uint8_t { kMemoryInterface = 0, kBlitter = 2, kPipeline = 3, kBarrier = 5 };

// The opcodes of each client.
constexpr std::uint32_t kBatchBufferEnd = 0x0a;
constexpr std::uint32_t kFirstWithLength = 0x10;
constexpr std::uint32_t kSemaphoreWait = 0x1c;
constexpr std::uint32_t kStoreDataImmediate = 0x20;
constexpr std::uint32_t kStoreRegisterMemory = 0x24;
constexpr std::uint32_t kFlushDw = 0x26;
constexpr std::uint32_t kAtomic = 0x2f;
constexpr std::uint32_t kBatchBufferStart = 0x31;

constexpr std::uint32_t kMemCopy = 0x5a;

constexpr std::uint32_t kGpgpuWalker = 0x7105;
constexpr std::uint32_t kComputeWalker = 0x7208;
constexpr std::uint32_t kPipeControl = 0x7a00;

}  // namespace

/// The dwords of one command.
class Batch::Command {
 public:
  Command(const AddressSpace& space, std::uint64_t address)
      : dwords_(reinterpret_cast<const std::uint32_t*>(space.translate(address, 4))) {
    space.translate(address, bytes());
  }

  std::uint32_t dword(std::size_t index) const { return dwords_[index]; }
  std::uint64_t qword(std::size_t index) const {
    return dword(index) | std::uint64_t{dword(index + 1)} << 32;
  }
  /// An address of a dword, whose low bits may be flags.
  std::uint64_t address(std::size_t index) const { return qword(index) & ~std::uint64_t{3}; }
  std::uint32_t bits(std::size_t index, unsigned high, unsigned low) const {
    return dword(index) >> low & ((2U << (high - low)) - 1);
  }
  bool has_flag(unsigned bit) const { return bits(0, bit, bit) != 0; }

  std::uint32_t client() const { return bits(0, 31, 29); }
  std::uint32_t opcode() const {
    if (client() == kMemoryInterface) return bits(0, 28, 23);
    return client() == kBlitter ? bits(0, 28, 22) : bits(0, 31, 16);
  }

  std::size_t dwords() const {
    if (client() == kPipeline && bits(0, 28, 27) == 1) return 1;
    if (client() != kMemoryInterface) return bits(0, 7, 0) + 2;
    if (opcode() < kFirstWithLength) return 1;
    return bits(0, opcode() == kFlushDw ? 5 : 7, 0) + 2;
  }
  std::size_t bytes() const { return dwords() * 4; }

 private:
  const std::uint32_t* dwords_;
};

// The driver's threads poll what a batch stores, and store what a batch waits for.
template <class T>
T Batch::load(std::uint64_t address) const {
  return std::atomic_ref(*reinterpret_cast<T*>(space_.translate(address, sizeof(T)))).load();
}

template <class T>
void Batch::store(std::uint64_t address, T value) const {
  std::atomic_ref(*reinterpret_cast<T*>(space_.translate(address, sizeof(T))))
      .store(value, std::memory_order_release);
}

bool Batch::resume() {
  for (;;) {
    const Command command(space_, next_);
    // A command's last store may let the driver reuse the buffer.
    const std::size_t bytes = command.bytes();
    Step step = Step::kNext;
    switch (command.client()) {
      case kMemoryInterface:
        step = run_memory_interface(command);
        break;
      case kBlitter:
        run_blitter(command);
        break;
      case kPipeline:
        run_pipeline(command);
        break;
      case kBarrier:
        break;
      default:
        fault("there is no command at", next_);
    }
    if (step == Step::kBlocked || step == Step::kEnded) return step == Step::kEnded;
    if (step == Step::kNext) next_ += bytes;
  }
}

Batch::Step Batch::run_memory_interface(const Command& command) {
  switch (command.opcode()) {
    case kBatchBufferStart:
      if (command.has_flag(15)) break;  // Predicated, and no predicate is ever set.
      if (command.has_flag(22)) returns_.push_back(next_ + command.bytes());
      next_ = command.address(1);
      return Step::kJumped;
    case kBatchBufferEnd:
      if (returns_.empty()) return Step::kEnded;
      next_ = returns_.back();
      returns_.pop_back();
      return Step::kJumped;
    case kSemaphoreWait:
      return is_met(command) ? Step::kNext : Step::kBlocked;
    case kStoreDataImmediate:
      command.has_flag(21) ? store(command.address(1), command.qword(3))
                           : store(command.address(1), command.dword(3));
      break;
    case kStoreRegisterMemory: {
      // The driver stores only its clocks.
      const bool is_upper_half = command.bits(1, 11, 0) == 0x35c;
      store(command.address(2), static_cast<std::uint32_t>(read_clock() >> (is_upper_half * 32)));
      break;
    }
    case kFlushDw:
      post_sync(command.bits(0, 15, 14), command.qword(1) & ~std::uint64_t{7}, command.qword(3));
      break;
    case kAtomic:
      run_atomic(command);
      break;
    default:
      break;
  }
  return Step::kNext;
}

bool Batch::is_met(const Command& semaphore) const {
  if (semaphore.has_flag(16)) return true;  // It polls a register.
  const auto found = load<std::uint32_t>(semaphore.address(2));
  const std::uint32_t given = semaphore.dword(1);
  const bool by_comparison[] = {found > given,  found >= given, found < given,
                                found <= given, found == given, found != given};
  const std::uint32_t comparison = semaphore.bits(0, 14, 12);
  if (comparison >= std::size(by_comparison)) fault("an unknown comparison is at", next_);
  return by_comparison[comparison];
}

void Batch::run_atomic(const Command& command) const {
  constexpr std::uint32_t kMove = 0x04;
  constexpr std::uint32_t kIncrement = 0x05;
  constexpr std::uint32_t kIncrementQword = 0x25;
  const std::uint64_t address = command.address(1);
  switch (command.bits(0, 15, 8)) {
    case kMove:
      return store(address, command.dword(3));
    case kIncrement:
      return store(address, load<std::uint32_t>(address) + 1);
    case kIncrementQword:
      return store(address, load<std::uint64_t>(address) + 1);
    default:
      fault("an unknown atomic operation is at", next_);
  }
}

void Batch::run_blitter(const Command& command) const {
  if (command.opcode() != kMemCopy) return;
  const bool is_matrix = command.has_flag(17);
  const std::size_t unit = !is_matrix && command.has_flag(19) ? 256 : 1;
  const std::size_t width = (command.bits(1, 23, 0) + 1) * unit;
  const std::size_t rows = is_matrix ? command.bits(2, 17, 0) + 1 : 1;
  const std::size_t from_pitch = command.bits(3, 17, 0) + 1;
  const std::size_t to_pitch = command.bits(4, 17, 0) + 1;
  for (std::size_t row = 0; row < rows; ++row) {
    std::memmove(space_.translate(command.qword(7) + row * to_pitch, width),
                 space_.translate(command.qword(5) + row * from_pitch, width), width);
  }
}

void Batch::run_pipeline(const Command& command) {
  if (command.opcode() == kPipeControl) {
    post_sync(command.bits(1, 15, 14), command.address(2), command.qword(4));
  } else if (command.opcode() == kGpgpuWalker) {
    ++kernels_;
  } else if (command.opcode() == kComputeWalker) {
    ++kernels_;
    // The command ends with five dwords of POSTSYNC_DATA, and eight of inline data.
    const std::size_t data = command.dwords() - 13;
    post_sync(command.bits(data, 1, 0), command.qword(data + 1), command.qword(data + 3));
  }
}

void Batch::post_sync(std::uint32_t operation, std::uint64_t address, std::uint64_t value) const {
  constexpr std::uint32_t kWriteImmediate = 1;
  constexpr std::uint32_t kWriteTimestamp = 3;
  if (operation == kWriteImmediate) store(address, value);
  if (operation == kWriteTimestamp) store(address, read_clock());
}

}  // namespace tideline::xe_mock
