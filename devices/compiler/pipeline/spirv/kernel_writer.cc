#include "devices/compiler/pipeline/spirv/kernel_writer.h"

#include <llvm/ADT/PostOrderIterator.h>
#include <llvm/ADT/SetVector.h>

#include "devices/compiler/pipeline/ir/arguments.h"
#include "devices/compiler/pipeline/ir/primitives.h"
#include "devices/compiler/pipeline/spirv/arithmetic.h"
#include "devices/compiler/pipeline/spirv/calls.h"
#include "devices/compiler/pipeline/spirv/memory_access.h"

namespace tideline::compiler {
namespace {

class KernelWriter {
 public:
  KernelWriter(const Kernel& kernel, ModuleBuilder& module, Variables& variables)
      : function_(*kernel.function),
        kernel_(kernel.description),
        module_(module),
        variables_(variables),
        out_(module, function_.getDataLayout()) {}

  void write() {
    const Id id = write_head();
    for (const BasicBlock& block : function_) labels_[&block] = module_.new_id();
    for (const BasicBlock* block : ReversePostOrderTraversal<const Function*>(&function_)) {
      out_.emit_effect(spv::OpLabel, {labels_.at(block)});
      if (block->isEntryBlock()) write_prologue();
      for (const Instruction& instruction : *block) {
        if (!isa<AllocaInst>(instruction)) out_.define(&instruction, write(instruction));
      }
    }
    out_.emit_effect(spv::OpFunctionEnd, {});
    for (const auto& [position, value, index] : incoming_)
      out_.code()[position] = out_.scalars_of(value)[index];

    module_.add_kernel(id, kernel_.name, out_.inputs(), out_.code());
    // The front end has fused what may be fused.
    module_.add_mode(id, spv::ExecutionModeContractionOff);
    // Where a collective kernel's last groups are cut short, they are launched with their own size.
    if (kernel_.required_group_size[0] != 0 &&
        (kernel_.needs_whole_groups || !kernel_.is_collective))
      module_.add_mode(id, spv::ExecutionModeLocalSize, kernel_.required_group_size);
  }

 private:
  bool is_struct(const Argument& argument) const {
    return kernel_.parameters[argument.getArgNo()].kind == ParameterDescription::Kind::kValue &&
           argument.getType()->isPointerTy();
  }

  Id parameter_type(const Argument& argument) {
    const ParameterDescription& parameter = kernel_.parameters[argument.getArgNo()];
    if (is_struct(argument)) {
      const Id bytes =
          storage_type(module_, parameter.size(), argument.getParamAlign().valueOrOne());
      return module_.pointer_type(spv::StorageClassFunction,
                                  module_.type(spv::OpTypeStruct, {bytes}));
    }
    if (parameter.kind != ParameterDescription::Kind::kLocal)
      return out_.type_of(argument.getType());
    // A driver aligns local memory for the type that is pointed to.
    return module_.pointer_type(spv::StorageClassWorkgroup,
                                module_.vector_type(module_.integer_type(64), 16));
  }

  Id write_head() {
    const Id nothing = module_.type(spv::OpTypeVoid);
    Words types = {nothing};
    for (const Argument& argument : function_.args()) types.push_back(parameter_type(argument));
    types.resize(types.size() + kernel_.implicit.size(), module_.integer_type(64));
    const Id id =
        out_.emit(spv::OpFunction, nothing,
                  {spv::FunctionControlMaskNone, module_.type(spv::OpTypeFunction, types)});
    for (const Id type : drop_begin(types))
      parameters_.push_back(out_.emit(spv::OpFunctionParameter, type, {}));
    for (const Argument& argument : function_.args()) {
      const Id parameter = parameters_[argument.getArgNo()];
      if (is_struct(argument)) {
        module_.decorate(parameter, spv::DecorationFuncParamAttr,
                         {spv::FunctionParameterAttributeByVal});
        align(parameter, argument.getParamAlign().valueOrOne());
      } else if (argument.hasNoAliasAttr()) {
        module_.decorate(parameter, spv::DecorationFuncParamAttr,
                         {spv::FunctionParameterAttributeNoAlias});
      }
    }
    return id;
  }

  void align(Id pointer, Align alignment) {
    module_.decorate(pointer, spv::DecorationAlignment, {static_cast<Word>(alignment.value())});
  }

  void write_prologue() {
    SmallVector<std::pair<const Value*, Id>> typed;
    for (const AllocaInst* variable : all_of_type<AllocaInst>(function_)) {
      const std::uint64_t bytes =
          variable->getAllocationSize(out_.layout()).value_or(TypeSize::getZero());
      const Id type = module_.pointer_type(spv::StorageClassFunction,
                                           storage_type(module_, bytes, variable->getAlign()));
      typed.emplace_back(variable, out_.emit(spv::OpVariable, type, {spv::StorageClassFunction}));
      align(typed.back().second, variable->getAlign());
    }
    SetVector<GlobalVariable*> used;
    for (Instruction& instruction : instructions(function_)) {
      for (Value* operand : instruction.operands()) {
        if (auto* variable = dyn_cast<GlobalVariable>(operand)) used.insert(variable);
      }
    }
    for (GlobalVariable* variable : used) typed.emplace_back(variable, variables_.id_of(*variable));
    for (const Argument& argument : function_.args()) {
      const Id parameter = parameters_[argument.getArgNo()];
      if (parameter_type(argument) != out_.type_of(argument.getType())) {
        typed.emplace_back(&argument, parameter);
      } else {
        out_.define(&argument, take_apart(parameter, argument.getType()));
      }
    }
    for (const auto& [value, id] : typed)
      out_.define(value, {out_.emit(spv::OpBitcast, out_.type_of(value->getType()), {id})});
  }

  Scalars take_apart(Id value, Type* type) {
    if (!type->isVectorTy()) return {value};
    Scalars elements(cast<FixedVectorType>(type)->getNumElements());
    for (Word index = 0; index < elements.size(); ++index)
      elements[index] =
          out_.emit(spv::OpCompositeExtract, out_.type_of(type->getScalarType()), {value, index});
    return elements;
  }

  Scalars write(const Instruction& instruction) {
    if (const auto* phi = dyn_cast<PHINode>(&instruction)) return write_phi(*phi);
    if (const auto* call = dyn_cast<CallInst>(&instruction)) {
      if (primitive_of(call) != Primitive::kImplicit) return write_call(out_, *call);
      return {parameters_[function_.arg_size() + implicit_index(call, kernel_)]};
    }
    if (instruction.mayReadOrWriteMemory()) return write_memory_access(out_, instruction);
    if (!instruction.isTerminator()) return write_arithmetic(out_, instruction);

    const auto target = [&](unsigned index) { return labels_.at(instruction.getSuccessor(index)); };
    if (instruction.getNumSuccessors() == 0) {
      out_.emit_effect(spv::OpReturn, {});
    } else if (instruction.getNumSuccessors() == 1 || target(0) == target(1)) {
      out_.emit_effect(spv::OpBranch, {target(0)});
    } else {
      out_.emit_effect(spv::OpBranchConditional,
                       {out_.scalar_of(instruction.getOperand(0)), target(0), target(1)});
    }
    return {};
  }

  /// The incoming values may come later, so their places are filled in at the end.
  Scalars write_phi(const PHINode& phi) {
    const SetVector<const BasicBlock*> sources(from_range, phi.blocks());
    Scalars scalars;
    for (const Leaf& leaf : leaves_of(phi.getType(), out_.layout())) {
      constexpr std::size_t kWordsBefore = 3;
      Words operands;
      for (const BasicBlock* source : sources) {
        incoming_.push_back({out_.code().size() + kWordsBefore + operands.size(),
                             phi.getIncomingValueForBlock(source), scalars.size()});
        operands.insert(operands.end(), {0, labels_.at(source)});
      }
      scalars.push_back(out_.emit(spv::OpPhi, out_.type_of(leaf.type), operands));
    }
    return scalars;
  }

  struct Incoming {
    std::size_t position;  ///< In the code.
    const Value* value;
    std::size_t index;  ///< Among its scalars.
  };

  Function& function_;
  const KernelDescription& kernel_;
  ModuleBuilder& module_;
  Variables& variables_;
  Emitter out_;
  Scalars parameters_;
  DenseMap<const BasicBlock*, Id> labels_;
  std::vector<Incoming> incoming_;
};

}  // namespace

void write_kernel(const Kernel& kernel, ModuleBuilder& module, Variables& variables) {
  KernelWriter(kernel, module, variables).write();
}

}  // namespace tideline::compiler
