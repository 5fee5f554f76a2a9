#include "devices/compiler/pipeline/builtins/builtins.h"

#include <llvm/ADT/SetVector.h>
#include <llvm/ADT/StringMap.h>

#include "devices/compiler/pipeline/builtins/generated.h"
#include "devices/compiler/pipeline/ir/embedded.h"
#include "devices/compiler/pipeline/ir/memory.h"
#include "devices/compiler/pipeline/ir/passes.h"
#include "devices/compiler/pipeline/ir/primitives.h"

TIDELINE_EMBED(host_library, TIDELINE_HOST_LIBRARY)
TIDELINE_EMBED(ptx_library, TIDELINE_PTX_LIBRARY)
TIDELINE_EMBED(spirv_library, TIDELINE_SPIRV_LIBRARY)

namespace tideline::compiler {
namespace {

/// Whether a call of `wanted` can go to `offered`, as it is or for each element of its vectors.
bool serves(const Overload& offered, const Overload& wanted, bool by_element) {
  return equal(offered.parameters, wanted.parameters, [&](const auto& has, const auto& needs) {
    return has.scalar == needs.scalar && has.is_pointer == needs.is_pointer &&
           has.width == (by_element ? 1 : needs.width) &&
           (has.address_space == needs.address_space ||
            (has.address_space == kGeneric && needs.address_space != kConstant));
  });
}

class Library {
 public:
  explicit Library(Module& module) {
    for (Function& function : module) {
      if (!function.isDeclaration() && !function.hasLocalLinkage())
        by_name_[Overload::name_of(function)].push_back(&function);
    }
  }

  /// The library's function that can serve calls of `wanted`, or null.
  const Function* find(const Overload& wanted) const {
    for (const bool by_element : {false, true}) {
      for (const Function* function : by_name_.lookup(wanted.name)) {
        const std::optional<Overload> offered = Overload::of(*function);
        if (offered && serves(*offered, wanted, by_element)) return function;
      }
    }
    return nullptr;
  }

 private:
  StringMap<SmallVector<const Function*, 8>> by_name_;
};

/// `kernel`, and all that it calls.
SetVector<const Function*> reachable_from(const Function& kernel) {
  SetVector<const Function*> functions;
  functions.insert(&kernel);
  for (std::size_t i = 0; i < functions.size(); ++i) {
    for (const Instruction& instruction : instructions(functions[i])) {
      const auto* call = dyn_cast<CallInst>(&instruction);
      if (call != nullptr && call->getCalledFunction() != nullptr)
        functions.insert(call->getCalledFunction());
    }
  }
  return functions;
}

void note_builtin(StringRef name, KernelDescription& kernel) {
  const bool is_barrier = name == "barrier" || name == "work_group_barrier";
  kernel.needs_whole_groups |= is_barrier;
  kernel.is_collective |=
      is_barrier || name.starts_with("work_group_") || name.contains("sub_group");
  kernel.observes_group |= name.contains("_local_") || name.contains("group");
}

/// Whether memory may change under `function`, by other work-items that it is ordered with.
bool synchronizes(const Function& function) {
  return any_of(reachable_from(function), [](const Function* callee) {
    const StringRef name = callee->isDeclaration() ? Overload::name_of(*callee) : "";
    return name.contains("barrier") || name.contains("fence") || name.starts_with("atom");
  });
}

}  // namespace

void describe_group_use(Program& program) {
  for (auto& [function, kernel] : program.kernels) {
    kernel.needs_whole_groups =
        any_of(kernel.parameters, [](const ParameterDescription& parameter) {
          return parameter.kind == ParameterDescription::Kind::kLocal;
        });
    for (const Function* callee : reachable_from(*function)) {
      if (callee->isDeclaration()) note_builtin(Overload::name_of(*callee), kernel);
      kernel.needs_whole_groups |=
          any_of(program.module->globals(), [&](const GlobalVariable& variable) {
            return variable.getAddressSpace() == kLocal && uses_variable(*callee, variable);
          });
    }
    kernel.observes_group |= kernel.needs_whole_groups;
  }
}

void link_builtins(Module& module, Target target) {
  std::vector<Function*> declarations;
  for (Function& function : module) {
    if (function.isDeclaration()) {
      declarations.push_back(&function);
      continue;
    }
    // The source's own functions must not take the place of those that the library calls.
    if (function.getCallingConv() != CallingConv::SPIR_KERNEL)
      function.setLinkage(Function::InternalLinkage);
    function.setName("source." + function.getName().str());
    // LLVM takes `restrict` to say that no other work-item writes there either.
    if (function.getCallingConv() != CallingConv::SPIR_KERNEL && synchronizes(function)) {
      for (Argument& argument : function.args()) argument.removeAttr(Attribute::NoAlias);
    }
  }

  std::unique_ptr<Module> bitcode = load_bitcode(target == Target::kHost  ? host_library()
                                                 : target == Target::kPtx ? ptx_library()
                                                                          : spirv_library(),
                                                 module.getContext());
  const Library library(*bitcode);
  for (Function* function : declarations) {
    const std::optional<Overload> overload = Overload::of(*function);
    if (!overload || generate_builtin(*function, *overload)) continue;
    const Function* found = library.find(*overload);
    if (found == nullptr || found->getName() == function->getName()) continue;
    FunctionCallee callee = module.getOrInsertFunction(found->getName(), found->getFunctionType(),
                                                       found->getAttributes());
    generate_adapter(*function, *overload, *cast<Function>(callee.getCallee()));
    function->setLinkage(Function::InternalLinkage);
  }
  link_needed(module, std::move(bitcode));
}

}  // namespace tideline::compiler
