#pragma once

#include <llvm/ADT/DenseSet.h>

#include "devices/compiler/pipeline/ir/program.h"

namespace tideline::compiler {

/// Which values and branches of a function may differ between the work-items that reach them
/// together. The function's loops must be in closed SSA form.
class Divergence {
 public:
  enum class Among : std::uint8_t {
    kGroup,  ///< Work-items of one group, which run one after another.
    kLanes,  ///< Neighbours along x, which run as one vector.
  };

  Divergence(Function& function, Among among);

  /// For an instruction with no result: whether to run it once is not enough.
  bool is_divergent(const Value* value) const { return divergent_.contains(value); }

 private:
  DenseSet<const Value*> divergent_;
};

}  // namespace tideline::compiler
