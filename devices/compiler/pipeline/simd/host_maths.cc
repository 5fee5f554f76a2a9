#include "devices/compiler/pipeline/simd/host_maths.h"

#include <llvm/Analysis/VectorUtils.h>

namespace tideline::compiler {
namespace {

constexpr StringLiteral kFromCLibrary[] = {"acosh", "asinh",     "cosh", "fmod",
                                           "ldexp", "remainder", "sinh"};

std::string sleef_symbol(const External& function, unsigned width, StringRef instructions) {
  // SLEEF's names have the bound on the error, in tenths of a unit in the last place.
  const char* accuracy = function.name == "erfc" ? "15" : function.name == "hypot" ? "05" : "10";
  const char* fusion = instructions == "purec" ? "cinz" : "finz";
  return (Twine("Sleef_") + fusion + "_" + function.name + function.type.take_front(1) +
          Twine(width) + "_u" + accuracy + instructions)
      .str();
}

std::string scalar_symbol(const External& function, Processor processor) {
  if (!has_vector_form(function))
    return (function.name + (function.type == "float" ? "f" : "")).str();
  return sleef_symbol(function, 1, processor == Processor::kBaseline ? "purec" : "purecfma");
}

/// The form that takes one of the processor's registers for each operand.
Function* declare_vector_form(Module& module, const External& function, Processor processor,
                              Type* element, std::size_t operands) {
  const unsigned width = lanes_of(processor) / (element->isFloatTy() ? 1 : 2);
  Type* type = FixedVectorType::get(element, width);
  FunctionCallee callee = module.getOrInsertFunction(
      sleef_symbol(function, width, processor == Processor::kAvx512 ? "avx512f" : "avx2"),
      FunctionType::get(type, SmallVector<Type*>(operands, type), false));
  auto* declaration = cast<Function>(callee.getCallee());
  declaration->setDoesNotAccessMemory();
  declaration->setDoesNotThrow();
  declaration->setWillReturn();
  return declaration;
}

}  // namespace

unsigned lanes_of(Processor processor) {
  return processor == Processor::kAvx512 ? 16 : processor == Processor::kAvx2 ? 8 : 1;
}

bool has_vector_form(const External& function) {
  return !is_contained(kFromCLibrary, function.name);
}

void bind_host_maths(Module& module, Processor processor) {
  for (Function& function : module) {
    const std::optional<External> external = external_of(function);
    if (!external) continue;
    const std::string symbol = scalar_symbol(*external, processor);
    if (has_vector_form(*external) && processor != Processor::kBaseline) {
      // LLVM's own vector loops have 256 bits on every processor.
      const Function* vector = declare_vector_form(module, *external, Processor::kAvx2,
                                                   function.getReturnType(), function.arg_size());
      const unsigned width = cast<FixedVectorType>(vector->getReturnType())->getNumElements();
      function.addFnAttr("vector-function-abi-variant",
                         ("_ZGV_LLVM_N" + Twine(width) + std::string(function.arg_size(), 'v') +
                          "_" + symbol + "(" + vector->getName() + ")")
                             .str());
    }
    function.setName(symbol);
  }
}

Value* call_vector_form(IRBuilderBase& builder, const External& function, Processor processor,
                        ArrayRef<Value*> operands) {
  const unsigned lanes = lanes_of(processor);
  Function* callee =
      declare_vector_form(*builder.GetInsertBlock()->getModule(), function, processor,
                          operands[0]->getType()->getScalarType(), operands.size());
  const unsigned width = cast<FixedVectorType>(callee->getReturnType())->getNumElements();
  SmallVector<Value*> results;
  for (unsigned first = 0; first < lanes; first += width) {
    results.push_back(builder.CreateCall(callee, map_to_vector(operands, [&](Value* operand) {
                                           return builder.CreateShuffleVector(
                                               operand, createSequentialMask(first, width, 0));
                                         })));
  }
  return results.size() == 1 ? results[0] : concatenateVectors(builder, results);
}

}  // namespace tideline::compiler
