#pragma once

#include <memory>
#include <vector>

#include <llvm/ADT/SmallVectorExtras.h>
#include <llvm/IR/Function.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/Module.h>

#include "devices/compiler/format/kernel_description.h"

namespace tideline::compiler {

using namespace llvm;  // The pipeline is a program of its own, and nearly all its names are LLVM's.

/// The address spaces of the front end's target, SPIR.
enum AddressSpace : unsigned { kPrivate, kGlobal, kConstant, kLocal, kGeneric };

struct Kernel {
  /// Has one argument for each parameter. A struct is passed as a pointer to it.
  Function* function = nullptr;
  KernelDescription description = {};
};

/// One source on its way through the pipeline.
struct Program {
  std::unique_ptr<Module> module;
  std::vector<Kernel> kernels = {};
};

/// The instructions of `function` that are a `T`, as a list that changes to the function leave
/// valid.
template <class T>
std::vector<T*> all_of_type(Function& function) {
  std::vector<T*> found;
  for (Instruction& instruction : instructions(function)) {
    if (auto* one = dyn_cast<T>(&instruction)) found.push_back(one);
  }
  return found;
}

inline void replace(Instruction* instruction, Value* value) {
  if (!instruction->use_empty()) instruction->replaceAllUsesWith(value);
  instruction->eraseFromParent();
}

}  // namespace tideline::compiler
