#pragma once

#include "devices/compiler/format/host_code.h"
#include "devices/compiler/pipeline/ir/program.h"

namespace tideline::compiler {

/// The operands of `Primitive::kWorkspace`.
enum class Area : std::uint8_t {
  kShared,   ///< Local variables, and arrays with an element for each work-item.
  kPrivate,  ///< A block for each work-item, with its private variables.
  // Values that all work-items agree on: as a region finds them, and as it leaves them.
  kUniformIn,
  kUniformOut,
};

Value* address_in(IRBuilderBase& builder, Area area, std::uint64_t offset = 0);

/// Lays out the memory that a kernel's group uses on the host. None of it is on the stack, so no
/// size of a variable can overflow that.
class Workspace {
 public:
  /// Moves the local and private variables of `kernel` here. Fails if they are too large.
  Workspace(Function& kernel, const std::string& name);

  /// The offset in `Area::kShared` of a new array with a `type` for each work-item.
  std::uint64_t add_array(Type* type, const DataLayout& layout);

  std::uint64_t private_start() const { return alignTo(shared_bytes_, kWorkspaceAlignment); }

  /// With `live_items`, only so many work-items need their private variables at once.
  HostKernel describe(std::optional<unsigned> live_items) const;

 private:
  std::uint64_t add_shared(std::uint64_t bytes, Align alignment);
  void move_local_variables(Function& kernel);
  void move_private_variables(Function& kernel);

  std::uint64_t shared_bytes_ = 0;
  std::uint64_t local_bytes_ = 0;
  std::uint64_t private_bytes_ = 0;  // Of one work-item.
};

}  // namespace tideline::compiler
