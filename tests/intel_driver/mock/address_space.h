#pragma once

#include <cstddef>
#include <cstdint>
#include <map>

namespace tideline::xe_mock {

/// A GPU's page tables: where the host finds the bytes at each GPU address.
class AddressSpace {
 public:
  explicit AddressSpace(unsigned address_bits) : mask_((std::uint64_t{1} << address_bits) - 1) {}

  /// Both replace whatever was bound within the range.
  void bind(std::uint64_t address, std::size_t bytes, std::byte* memory);
  void unbind(std::uint64_t address, std::size_t bytes);

  /// Faults unless all of `bytes` lie in one binding.
  std::byte* translate(std::uint64_t address, std::size_t bytes) const;

  std::size_t bound_bytes() const;

 private:
  struct Binding {
    std::uint64_t start;
    std::byte* memory;
  };

  /// Commands repeat an address's highest bit in the bits above it.
  std::uint64_t without_sign(std::uint64_t address) const { return address & mask_; }

  /// Cuts the binding that `address` lies within, if any, in two.
  void split_at(std::uint64_t address);

  std::uint64_t mask_;
  std::map<std::uint64_t, Binding> by_end_;
};

}  // namespace tideline::xe_mock
