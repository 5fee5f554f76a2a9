#pragma once

#include <optional>
#include <vector>

#include "devices/compiler/pipeline/ir/program.h"

/// The functions that stand for what only a target knows. All operands of a call are constants.
namespace tideline::compiler {

enum class Primitive : std::uint8_t {
  // What the kernel sees, along an axis: the ids and sizes of the whole launch.
  kGlobalId,
  kLocalId,
  kGroupId,
  kGlobalSize,
  kLocalSize,
  kEnqueuedSize,
  kGroupCount,
  // What the device runs, along an axis: a chunk of the launch, in groups of one size.
  kThreadId,
  kBlockId,
  kBlockSize,
  kBlockCount,
  kDimensions,
  kImplicit,     ///< The `ImplicitArgument` of a kind and an index.
  kScratch,      ///< Local memory of some 8-byte words, for the built-in functions.
  kLocalMemory,  ///< The start of the launch's dynamic local memory.
  // Only the host has these.
  kNarrowGlobalId,  ///< The lower half of `kGlobalId`.
  kItemIndex,       ///< A work-item's position in the arrays of the workspace.
  kWorkspace,
  kBarrier,  ///< The only one that has an effect.
};

/// Functions of a target's maths library, or of SPIR-V, are named with this, as in
/// "__tl_external.sin.float".
inline constexpr StringLiteral kExternalPrefix = "__tl_external.";

struct External {
  StringRef name;
  StringRef type;
};

std::optional<External> external_of(const Function& function);

/// Nothing unless `value` is a call of a primitive.
std::optional<Primitive> primitive_of(const Value* value);

/// The constant operand of a primitive's call, such as its axis.
unsigned operand_of(const Value* call, unsigned index = 0);

CallInst* call_primitive(IRBuilderBase& builder, Primitive primitive,
                         ArrayRef<unsigned> operands = {});
Value* call_implicit(IRBuilderBase& builder, ImplicitArgument::Kind kind, unsigned index = 0);

std::vector<CallInst*> calls_of(Function& function, Primitive primitive);

/// Replaces each call of `primitive` with what `lower` builds in its place, unless that is null.
void lower_primitive(Function& function, Primitive primitive,
                     function_ref<Value*(IRBuilderBase&, CallInst*)> lower);

/// Tells the optimiser all that holds for the primitives and external functions of `module`.
void describe_primitives(Module& module);

}  // namespace tideline::compiler
