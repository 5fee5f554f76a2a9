#include "devices/compiler/pipeline/simd/divergence.h"

#include <llvm/Analysis/CycleAnalysis.h>
#include <llvm/Analysis/TargetTransformInfoImpl.h>
#include <llvm/Analysis/UniformityAnalysis.h>
#include <llvm/IR/Dominators.h>
#include <llvm/IR/PassInstrumentation.h>

#include "devices/compiler/pipeline/builtins/printf.h"
#include "devices/compiler/pipeline/ir/primitives.h"

namespace tideline::compiler {
namespace {

bool is_source(const Value* value, Divergence::Among among) {
  const bool in_group = among == Divergence::Among::kGroup;
  if (const std::optional<Primitive> primitive = primitive_of(value)) {
    if (primitive == Primitive::kGlobalId || primitive == Primitive::kLocalId)
      return in_group || operand_of(value) == 0;
    return primitive == Primitive::kNarrowGlobalId || primitive == Primitive::kItemIndex;
  }
  // Another thread may change such memory between two work-items.
  if (const auto* load = dyn_cast<LoadInst>(value)) return in_group && !load->isSimple();
  return isa<AtomicRMWInst, AtomicCmpXchgInst>(value) || is_printf(value);
}

/// Tells LLVM's analysis, which is made for GPUs, where divergence starts.
class WorkItemTarget final : public TargetTransformInfoImplCRTPBase<WorkItemTarget> {
 public:
  WorkItemTarget(const DataLayout& layout, Divergence::Among among)
      : TargetTransformInfoImplCRTPBase(layout), among_(among) {}

  bool hasBranchDivergence(const Function*) const override { return true; }
  InstructionUniformity getInstructionUniformity(const Value* value) const override {
    return is_source(value, among_) ? InstructionUniformity::NeverUniform
                                    : InstructionUniformity::Default;
  }

 private:
  Divergence::Among among_;
};

}  // namespace

Divergence::Divergence(Function& function, Among among) {
  FunctionAnalysisManager analyses;
  analyses.registerPass([] { return PassInstrumentationAnalysis(); });
  analyses.registerPass([] { return DominatorTreeAnalysis(); });
  analyses.registerPass([] { return CycleAnalysis(); });
  analyses.registerPass([] { return UniformityInfoAnalysis(); });
  analyses.registerPass([&] {
    return TargetIRAnalysis([among](const Function& one) {
      return TargetTransformInfo(std::make_unique<WorkItemTarget>(one.getDataLayout(), among));
    });
  });
  const UniformityInfo& uniformity = analyses.getResult<UniformityInfoAnalysis>(function);
  for (const Instruction& instruction : instructions(function)) {
    const bool has_divergent_operand = any_of(instruction.operands(), [&](const Value* operand) {
      return isa<Instruction>(operand) && uniformity.isDivergent(operand);
    });
    if (has_divergent_operand || uniformity.isDivergent(&instruction))
      divergent_.insert(&instruction);
  }
}

}  // namespace tideline::compiler
