#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <tuple>
#include <vector>

/// Portable kernels as machine code for the host, and how to call them.
namespace tideline::compiler {

/// The levels of x86-64 that there is code for: v1, v3 and v4.
enum class Processor : std::uint8_t { kBaseline, kAvx2, kAvx512 };

inline constexpr std::size_t kMaxHostGroupSize = 1024;
inline constexpr std::size_t kWorkspaceAlignment = 4096;

struct HostGrid {
  std::uint64_t groups[3];
  std::uint64_t group_size[3];
};

/// Runs the groups from `first` up to `last`, of which there is at least one; x counts fastest.
using HostEntry = void (*)(const std::byte* arguments, const HostGrid* grid, std::uint64_t first,
                           std::uint64_t last, std::byte* workspace, std::byte* local_memory);

struct HostKernel {
  std::uint64_t entry = 0;        ///< Its offset in the code.
  std::uint64_t local_bytes = 0;  ///< Of its `local` variables.
  /// The workspace is memory of the calling thread, for all variables that are not in registers.
  /// It has `workspace_bytes`, and `bytes_per_item` for each work-item of a group.
  std::uint64_t workspace_bytes = 0;
  std::uint64_t bytes_per_item = 0;

  static auto fields(auto& self) {
    return std::tie(self.entry, self.local_bytes, self.workspace_bytes, self.bytes_per_item);
  }
};

/// Eight bytes of the code to which the loader adds an address.
struct Relocation {
  std::uint64_t offset = 0;
  std::string symbol = {};  ///< A function of another library. If empty, the code's own start.

  static auto fields(auto& self) { return std::tie(self.offset, self.symbol); }
};

/// Instructions and constants, linked to run at any address that is aligned to a page.
struct HostCode {
  std::string bytes = {};
  std::vector<Relocation> relocations = {};
  std::vector<HostKernel> kernels = {};  ///< In the order of the program's description.

  static auto fields(auto& self) { return std::tie(self.bytes, self.relocations, self.kernels); }
};

}  // namespace tideline::compiler
