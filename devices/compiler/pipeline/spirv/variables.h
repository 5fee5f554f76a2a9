#pragma once

#include "devices/compiler/pipeline/ir/program.h"
#include "devices/compiler/pipeline/spirv/module_builder.h"

namespace tideline::compiler {

/// An array of integers that has at least `bytes`. They are as wide as `alignment` allows.
Id storage_type(ModuleBuilder& module, std::uint64_t bytes, Align alignment);

/// The variables outside of functions. Each is declared at its first use.
class Variables {
 public:
  explicit Variables(ModuleBuilder& module) : module_(module) {}

  Id id_of(GlobalVariable& variable);

 private:
  Id initializer_of(GlobalVariable& variable, Id type, unsigned word_bits);
  Id word_of(Constant* word);

  ModuleBuilder& module_;
  DenseMap<const GlobalVariable*, Id> ids_;
};

}  // namespace tideline::compiler
