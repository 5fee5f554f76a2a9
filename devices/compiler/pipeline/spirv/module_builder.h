#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

#include <llvm/ADT/ArrayRef.h>
#include <llvm/ADT/StringRef.h>
#include <spirv/unified1/spirv.hpp>

namespace tideline::compiler {

using Word = std::uint32_t;
using Id = Word;
using Words = std::vector<Word>;

/// Appends one instruction.
void append(Words& code, spv::Op op, llvm::ArrayRef<Word> operands);

/// The sections of a SPIR-V 1.2 module for OpenCL kernels. Each type and constant is made once, and
/// brings the capabilities that it needs.
class ModuleBuilder {
 public:
  ModuleBuilder();

  Id new_id() { return next_id_++; }
  Id opencl_instructions() const { return opencl_; }

  void require(spv::Capability capability) { capabilities_.insert(capability); }
  void require(const char* extension) { extensions_.insert(extension); }
  bool needs(spv::Capability capability) const { return capabilities_.contains(capability); }

  Id type(spv::Op op, llvm::ArrayRef<Word> operands = {});
  /// One bit is a boolean. Other odd widths take the next type that exists.
  Id integer_type(unsigned bits);
  Id float_type(unsigned bits);
  Id vector_type(Id element, unsigned count);
  Id array_type(Id element, std::uint64_t count);
  Id pointer_type(spv::StorageClass storage, Id pointee);

  Id constant(spv::Op op, Id type, llvm::ArrayRef<Word> operands = {});
  /// A constant of the integer or floating-point `type` that has so many bits.
  Id number(Id type, unsigned bits, std::uint64_t value);
  Id integer(unsigned bits, std::uint64_t value);

  /// `initializer` is 0 for none.
  Id variable(spv::StorageClass storage, Id type, Id initializer);
  Id built_in(spv::BuiltIn which, Id type);
  void decorate(Id target, spv::Decoration decoration, llvm::ArrayRef<Word> operands = {});

  /// `code` is a whole function. `inputs` are the built-in variables that it uses.
  void add_kernel(Id function, llvm::StringRef name, const std::set<Id>& inputs, const Words& code);
  void add_mode(Id function, spv::ExecutionMode mode, llvm::ArrayRef<Word> operands = {});

  std::string finish();

 private:
  Id next_id_ = 1;
  Id opencl_;
  std::set<spv::Capability> capabilities_;
  std::set<std::string> extensions_;
  std::map<Words, Id> known_;
  std::map<spv::BuiltIn, Id> built_ins_;
  Words entry_points_, modes_, names_, decorations_, declarations_, functions_;
};

}  // namespace tideline::compiler
