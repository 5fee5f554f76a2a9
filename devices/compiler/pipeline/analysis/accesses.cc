#include "devices/compiler/pipeline/analysis/accesses.h"

#include <map>
#include <string>
#include <tuple>

#include <llvm/ADT/StringExtras.h>
#include <llvm/Analysis/CaptureTracking.h>
#include <llvm/IR/DebugInfoMetadata.h>

#include "devices/compiler/pipeline/analysis/symbolic_values.h"
#include "devices/compiler/pipeline/ir/memory.h"
#include "devices/compiler/pipeline/ir/passes.h"

namespace tideline::compiler {
namespace {

/// Bounds the time that submission spends on a summary. Any further accesses count as touching the
/// whole buffer.
constexpr std::size_t kMostAccesses = 128;
/// A message names at most so many of the lines that make the same access.
constexpr std::size_t kMostPlaces = 8;

std::string place_of(const Instruction& instruction) {
  const DILocation* const place = instruction.getDebugLoc();
  if (place == nullptr || place->getLine() == 0) return "one of its lines";
  const std::string line = "line " + std::to_string(place->getLine());
  const DISubprogram* const kernel = instruction.getFunction()->getSubprogram();
  const bool is_in_kernels_file = kernel != nullptr && place->getFile() == kernel->getFile();
  return is_in_kernels_file ? line : line + " of " + place->getFilename().str();
}

class Summarizer {
 public:
  explicit Summarizer(const Kernel& kernel) : kernel_(kernel), values_(kernel, expressions_) {}

  AccessSummary summarize() {
    for (const MemoryOperation& operation : memory_operations(*kernel_.function)) {
      for (const Value* origin : origins_of(operation.pointer)) add(operation, origin);
    }
    std::vector<MemoryAccess> accesses;
    for (Group& group : groups_) {
      MemoryAccess& access = accesses.emplace_back(std::move(group.access));
      access.place = join(group.places, " or ");
      if (group.blocks.empty()) continue;
      access.guard = expressions_.both(values_.reaches(group.blocks), access.guard);
      for (const Loop* loop = values_.loop_of(group.blocks[0]); loop != nullptr;
           loop = loop->getParentLoop()) {
        access.continues.insert(access.continues.begin(), values_.continues(*loop));
      }
    }
    return expressions_.summarize(std::move(accesses));
  }

 private:
  /// Operations on the same bytes count as one access, which happens if any of them does. So it is
  /// sure to happen if both sides of a branch have it.
  struct Group {
    MemoryAccess access;
    SmallVector<const BasicBlock*> blocks = {};
    SmallVector<std::string> places = {};
  };

  bool is_buffer(const Argument& argument) const {
    return kernel_.description.parameters[argument.getArgNo()].kind ==
           ParameterDescription::Kind::kPointer;
  }

  void add(const MemoryOperation& operation, const Value* origin) {
    if (const auto* argument = dyn_cast<Argument>(origin)) {
      if (is_buffer(*argument)) add_through(operation, argument->getArgNo());
    } else if (isa<Instruction>(origin) && !isa<AllocaInst>(origin)) {
      // The pointer was loaded, or made of an integer.
      for (const Argument& other : kernel_.function->args()) {
        if (is_buffer(other) && PointerMayBeCaptured(&other, /*ReturnCaptures=*/true))
          add_anywhere(operation, other.getArgNo());
      }
    }
  }

  void add_through(const MemoryOperation& operation, unsigned parameter) {
    const auto* bytes = dyn_cast<ConstantInt>(operation.bytes);
    if (!values_.is_tractable() || groups_.size() >= kMostAccesses || bytes == nullptr ||
        bytes->isZero() || !isUInt<32>(bytes->getZExtValue())) {
      return add_anywhere(operation, parameter);
    }
    const BasicBlock* block = operation.instruction->getParent();
    const Loop* loop = values_.loop_of(block);
    const bool is_too_deep = loop != nullptr && loop->getLoopDepth() > kMostLoopDepth;
    if (is_too_deep) return add_anywhere(operation, parameter);
    group_of(
        operation, loop,
        {parameter, operation.is_write, static_cast<std::uint32_t>(bytes->getZExtValue()),
         values_.value_of(operation.pointer), values_.is_derived(operation.pointer, parameter)})
        .blocks.push_back(block);
  }

  void add_anywhere(const MemoryOperation& operation, unsigned parameter) {
    group_of(operation, nullptr,
             {parameter, operation.is_write, 0, expressions_.unknown(64), expressions_.unknown(1)});
  }

  Group& group_of(const MemoryOperation& operation, const Loop* loop, MemoryAccess access) {
    const auto [entry, is_new] = indices_.try_emplace(
        {loop, access.parameter, access.is_write, access.bytes, access.offset, access.guard},
        groups_.size());
    Group& group = is_new ? groups_.emplace_back(Group{std::move(access)}) : groups_[entry->second];
    if (std::string place = place_of(*operation.instruction);
        group.places.size() < kMostPlaces && !is_contained(group.places, place))
      group.places.push_back(std::move(place));
    return group;
  }

  const Kernel& kernel_;
  Expressions expressions_;
  SymbolicValues values_;
  std::vector<Group> groups_;
  std::map<std::tuple<const Loop*, unsigned, bool, unsigned, ExpressionId, ExpressionId>,
           std::size_t>
      indices_;
};

}  // namespace

void summarize_accesses(Kernel& kernel) {
  Function& function = *kernel.function;
  run_passes(function, "loop-simplify,lcssa");
  kernel.description.summary = Summarizer(kernel).summarize();

  const bool synchronizes = kernel.description.is_collective ||
                            any_of(instructions(function), std::mem_fn(&Instruction::isAtomic));
  for (const auto [index, parameter] : enumerate(kernel.description.parameters)) {
    const auto number = static_cast<unsigned>(index);
    if (synchronizes && (parameter.kind == ParameterDescription::Kind::kLocal ||
                         kernel.description.summary.may_write(number))) {
      function.removeParamAttr(number, Attribute::NoAlias);
    }
  }
}

}  // namespace tideline::compiler
