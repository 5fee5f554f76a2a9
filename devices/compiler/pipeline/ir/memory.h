#pragma once

#include <vector>

#include "devices/compiler/pipeline/ir/program.h"

namespace tideline::compiler {

/// One read or write by an instruction. An atomic operation and a block copy have one of each.
struct MemoryOperation {
  Instruction* instruction;
  Value* pointer;
  Value* bytes;  ///< A constant, except for some block operations.
  bool is_write;
};

std::vector<MemoryOperation> memory_operations(Function& function);

/// All that `pointer` may be derived from: arguments, variables, or instructions such as loads.
SmallVector<const Value*, 2> origins_of(const Value* pointer);

/// Whether `function` uses `variable`, also through constant expressions.
bool uses_variable(const Function& function, const Constant& variable);

}  // namespace tideline::compiler
