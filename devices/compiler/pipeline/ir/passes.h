#pragma once

#include <memory>
#include <string>

#include <llvm/Support/CodeGen.h>

#include "devices/compiler/pipeline/ir/program.h"

namespace llvm {
class TargetMachine;
}

/// LLVM's own optimiser and code generator.
namespace tideline::compiler {

/// `passes` is a pipeline as `opt -passes` takes it, which may also name "infer-spir-spaces" and
/// "simplify", the scalar optimisations of -O3.
void run_passes(Module& module, StringRef passes, TargetMachine* machine = nullptr);
void run_passes(Function& function, StringRef passes, TargetMachine* machine = nullptr);

/// The target must have been initialised.
std::unique_ptr<TargetMachine> make_machine(StringRef triple, StringRef processor,
                                            StringRef features);

/// Gives `module` the triple and the data layout of `machine`.
void retarget(Module& module, const TargetMachine& machine);

std::string generate_code(Module& module, TargetMachine& machine, CodeGenFileType type);

/// Adds to `module` the definitions that it needs from `library`, which is loaded lazily.
std::unique_ptr<Module> load_bitcode(StringRef bytes, LLVMContext& context);
void link_needed(Module& module, std::unique_ptr<Module> library);

void inline_call(CallInst* call);

}  // namespace tideline::compiler
