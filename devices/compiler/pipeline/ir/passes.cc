#include "devices/compiler/pipeline/ir/passes.h"

#include <llvm/Bitcode/BitcodeReader.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/Linker/Linker.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Passes/PassBuilder.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/Transforms/Scalar/InferAddressSpaces.h>
#include <llvm/Transforms/Utils/Cloning.h>

#include "devices/compiler/pipeline/ir/errors.h"

namespace tideline::compiler {
namespace {

/// No call in a kernel is to the C library, and the optimiser must not make any.
TargetLibraryInfoImpl no_library(const Module& module) {
  TargetLibraryInfoImpl library(module.getTargetTriple());
  library.disableAllFunctions();
  return library;
}

class Optimizer {
 public:
  Optimizer(const Module& module, TargetMachine* machine) : builder_(machine) {
    functions_.registerPass([&] { return TargetLibraryAnalysis(no_library(module)); });
    builder_.registerModuleAnalyses(modules_);
    builder_.registerCGSCCAnalyses(components_);
    builder_.registerFunctionAnalyses(functions_);
    builder_.registerLoopAnalyses(loops_);
    builder_.crossRegisterProxies(loops_, functions_, components_, modules_);
    builder_.registerPipelineParsingCallback([this](StringRef name, FunctionPassManager& passes,
                                                    ArrayRef<PassBuilder::PipelineElement>) {
      if (name == "infer-spir-spaces") {
        passes.addPass(InferAddressSpacesPass(kGeneric));
      } else if (name == "simplify") {
        passes.addPass(builder_.buildFunctionSimplificationPipeline(OptimizationLevel::O3,
                                                                    ThinOrFullLTOPhase::None));
      } else {
        return false;
      }
      return true;
    });
  }

  void run(Module& module, StringRef text) { parse<ModulePassManager>(text).run(module, modules_); }
  void run(Function& function, StringRef text) {
    parse<FunctionPassManager>(text).run(function, functions_);
  }

 private:
  template <class Manager>
  Manager parse(StringRef text) {
    Manager passes;
    if (Error error = builder_.parsePassPipeline(passes, text))
      fail("internal error: " + toString(std::move(error)));
    return passes;
  }

  PassBuilder builder_;
  LoopAnalysisManager loops_;
  FunctionAnalysisManager functions_;
  CGSCCAnalysisManager components_;
  ModuleAnalysisManager modules_;
};

}  // namespace

void run_passes(Module& module, StringRef passes, TargetMachine* machine) {
  Optimizer(module, machine).run(module, passes);
}

void run_passes(Function& function, StringRef passes, TargetMachine* machine) {
  Optimizer(*function.getParent(), machine).run(function, passes);
}

std::unique_ptr<TargetMachine> make_machine(StringRef triple, StringRef processor,
                                            StringRef features) {
  std::string problem;
  const llvm::Target* target = TargetRegistry::lookupTarget(Triple(triple), problem);
  if (target == nullptr) fail("internal error: " + problem);
  return std::unique_ptr<TargetMachine>(
      target->createTargetMachine(Triple(triple), processor, features, TargetOptions(), Reloc::PIC_,
                                  CodeModel::Small, CodeGenOptLevel::Default));
}

void retarget(Module& module, const TargetMachine& machine) {
  module.setTargetTriple(machine.getTargetTriple());
  module.setDataLayout(machine.createDataLayout());
}

std::string generate_code(Module& module, TargetMachine& machine, CodeGenFileType type) {
  verify(module, "optimisation");
  SmallString<0> code;
  raw_svector_ostream stream(code);
  legacy::PassManager passes;
  if (machine.addPassesToEmitFile(passes, stream, nullptr, type))
    fail("internal error: the target generates no code");
  passes.run(module);
  return std::string(code);
}

std::unique_ptr<Module> load_bitcode(StringRef bytes, LLVMContext& context) {
  Expected<std::unique_ptr<Module>> module = getLazyBitcodeModule({bytes, "bitcode"}, context);
  if (!module) fail("internal error: " + toString(module.takeError()));
  return std::move(*module);
}

void link_needed(Module& module, std::unique_ptr<Module> library) {
  library->setTargetTriple(module.getTargetTriple());
  library->setDataLayout(module.getDataLayout());
  if (Linker::linkModules(module, std::move(library), Linker::LinkOnlyNeeded))
    fail("internal error: a library does not link");
}

void inline_call(CallInst* call) {
  InlineFunctionInfo info;
  const InlineResult result = InlineFunction(*call, info, false, nullptr, /*InsertLifetime=*/false);
  if (!result.isSuccess()) fail(Twine("internal error: ") + result.getFailureReason());
}

}  // namespace tideline::compiler
