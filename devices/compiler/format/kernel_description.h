#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string>
#include <tuple>
#include <vector>

#include "devices/compiler/format/access_summary.h"

/// What the compiler tells about a portable kernel. It travels with the code, in every format.
///
/// A kernel's entry point takes one block of packed arguments: the user's, each at the offset of
/// its parameter, and then the implicit ones.
namespace tideline::compiler {

enum class NumberKind : std::uint8_t { kOther, kInteger, kFloat };

/// A value's type, or the type that a pointer points to.
struct DataType {
  std::string name = {};
  std::uint32_t size = 0;         ///< 0 for `void`.
  std::uint32_t scalar_size = 0;  ///< Of a vector's or an array's elements; else `size`.
  std::uint32_t alignment = 1;
  NumberKind number = NumberKind::kOther;
  bool is_signed = false;  ///< For an integer.

  static auto fields(auto& self) {
    return std::tie(self.name, self.size, self.scalar_size, self.alignment, self.number,
                    self.is_signed);
  }
};

/// The argument of a `local` pointer: its part of the launch's dynamic local memory.
struct LocalArgument {
  static constexpr std::uint32_t kAlignment = 128;

  std::uint32_t offset;
  std::uint32_t bytes;
};

struct ParameterDescription {
  enum class Kind : std::uint8_t { kValue, kPointer, kLocal };

  std::string name = {};
  Kind kind = Kind::kValue;
  DataType type = {};
  bool is_const = false;  ///< It points to `const` or `constant` memory.
  std::uint32_t offset = 0;

  std::uint32_t size() const { return kind == Kind::kValue ? type.size : 8; }

  static auto fields(auto& self) {
    return std::tie(self.name, self.kind, self.type, self.is_const, self.offset);
  }
};

/// Eight bytes that the library adds to a launch's arguments. A kernel has only those that it uses.
///
/// What a device runs may be a chunk of a launch, whose last group along each axis may be cut
/// short. Implicit arguments let the kernel still see the ids and sizes of the whole launch.
struct ImplicitArgument {
  enum class Kind : std::uint8_t {
    // `index` is an axis.
    kFirstItem,   ///< The global id of the chunk's first work-item.
    kFirstGroup,  ///< The id of its first group.
    kGlobalSize,
    kGroupCount,
    kEnqueuedSize,
    // `index` is 0.
    kDimensions,
    /// For each axis, 16 bits: the size of the chunk's last group if that is cut short, and else 0.
    kLastGroupSizes,
    kFault,  ///< For bounds checks: the address of a `BoundsFault`.
    // For bounds checks. `index` is a pointer parameter.
    kReadableBytes,  ///< From the pointer to the end of the view.
    kWritableBytes,  ///< As `kReadableBytes`, or 0 for a view that is only read.
    kRowPitch,       ///< In bytes; 0 unless the view is a tile with gaps between its rows.
    kRowWidth,
    /// `index` is a pointer parameter. Its argument points so many bytes into its view, where the
    /// chunk's part starts. A kernel without this is given the address at which the view would
    /// start.
    kOrigin,
  };

  /// Whether it is 0 if a chunk is all of its launch, and has no group that is cut short.
  bool is_zero_if_whole() const {
    return kind == Kind::kFirstItem || kind == Kind::kFirstGroup || kind == Kind::kLastGroupSizes;
  }

  Kind kind = Kind::kFirstItem;
  std::uint32_t index = 0;
  std::uint32_t offset = 0;

  static auto fields(auto& self) { return std::tie(self.kind, self.index, self.offset); }
};

/// As the readable or writable bytes of a pointer whose memory is not known.
inline constexpr std::uint64_t kUnbounded = ~std::uint64_t{0};

/// The first access of a launch that failed its check. It is all zeros until then.
struct BoundsFault {
  std::uint32_t site;    ///< One more than an index into `KernelDescription::sites`.
  std::uint32_t object;  ///< An index into `KernelDescription::objects`.
  std::int64_t offset;   ///< In bytes, from `origin`.
  std::uint64_t bytes;   ///< How far the object reaches from there, for this kind of access.
  std::uint64_t origin;  ///< Where a chunk's part of the object starts.
  std::uint64_t global_id[3];
};

/// A place in the source that accesses memory under a check.
struct CheckedSite {
  std::string location = {};  ///< As in "blur.cl:12".
  bool is_write = false;
  std::uint32_t bytes = 0;  ///< 0 if that varies.

  static auto fields(auto& self) { return std::tie(self.location, self.is_write, self.bytes); }
};

/// What a checked pointer may point into: a parameter's memory, or a variable.
struct CheckedObject {
  std::string name = {};  ///< As in `parameter "x"`.
  std::uint32_t element_size = 1;

  static auto fields(auto& self) { return std::tie(self.name, self.element_size); }
};

struct KernelDescription {
  std::string name = {};
  std::vector<ParameterDescription> parameters = {};
  std::vector<ImplicitArgument> implicit = {};
  std::uint32_t argument_bytes = 0;
  std::array<std::uint32_t, 3> required_group_size = {};  ///< All 0 if it requires none.

  bool observes_group = false;  ///< Its results may depend on the size of its groups.
  /// The kernel calls `barrier` or has local memory, so its groups must not be cut short.
  bool needs_whole_groups = false;
  bool is_collective = false;  ///< It calls a function that several work-items must reach.
  /// A group of it takes less time than a launch: it has few instructions, and no loop, call or
  /// barrier. Only the PTX target tells.
  bool is_brief = false;
  AccessSummary summary = {};

  std::vector<CheckedSite> sites = {};  ///< Both are empty without bounds checks.
  std::vector<CheckedObject> objects = {};

  /// The first of `implicit` that is of `kind`, or null.
  const ImplicitArgument* find_implicit(ImplicitArgument::Kind kind) const {
    const auto found = std::ranges::find(implicit, kind, &ImplicitArgument::kind);
    return found != implicit.end() ? &*found : nullptr;
  }

  /// Whether each implicit argument that `is_zero_if_whole` is 0 in these packed arguments.
  bool is_whole_launch(const std::byte* arguments) const {
    return std::ranges::none_of(implicit, [&](const ImplicitArgument& argument) {
      std::uint64_t value = 0;
      std::memcpy(&value, arguments + argument.offset, sizeof(value));
      return argument.is_zero_if_whole() && value != 0;
    });
  }

  static auto fields(auto& self) {
    return std::tie(self.name, self.parameters, self.implicit, self.argument_bytes,
                    self.required_group_size, self.observes_group, self.needs_whole_groups,
                    self.is_collective, self.is_brief, self.summary, self.sites, self.objects);
  }
};

/// The kernels of one source, in the order of their definitions.
using ProgramDescription = std::vector<KernelDescription>;

}  // namespace tideline::compiler
