#include "tests/intel_driver/mock/address_space.h"

#include "tests/intel_driver/mock/fault.h"

namespace tideline::xe_mock {

void AddressSpace::bind(std::uint64_t address, std::size_t bytes, std::byte* memory) {
  unbind(address, bytes);
  by_end_[without_sign(address) + bytes] = {without_sign(address), memory};
}

void AddressSpace::unbind(std::uint64_t address, std::size_t bytes) {
  const std::uint64_t start = without_sign(address);
  split_at(start);
  split_at(start + bytes);
  by_end_.erase(by_end_.upper_bound(start), by_end_.upper_bound(start + bytes));
}

void AddressSpace::split_at(std::uint64_t address) {
  const auto found = by_end_.upper_bound(address);
  if (found == by_end_.end() || found->second.start >= address) return;
  const Binding whole = found->second;
  found->second = {address, whole.memory + (address - whole.start)};
  by_end_[address] = whole;
}

std::byte* AddressSpace::translate(std::uint64_t address, std::size_t bytes) const {
  const std::uint64_t start = without_sign(address);
  const auto found = by_end_.upper_bound(start);
  if (found == by_end_.end() || start < found->second.start || bytes > found->first - start)
    fault("nothing is bound at", address);
  return found->second.memory + (start - found->second.start);
}

std::size_t AddressSpace::bound_bytes() const {
  std::size_t sum = 0;
  for (const auto& [end, binding] : by_end_) sum += end - binding.start;
  return sum;
}

}  // namespace tideline::xe_mock
