#pragma once

#include "devices/compiler/pipeline/ir/program.h"
#include "devices/compiler/pipeline/spirv/module_builder.h"

namespace tideline::compiler {

/// A value as its scalars, in order. Vectors and structs exist in SPIR-V only where they are
/// loaded, stored or passed. A pointer is always one to bytes, and the unused bits of an integer
/// are 0.
using Scalars = SmallVector<Id, 4>;

/// One scalar of a type, and where it lies in memory.
struct Leaf {
  Type* type;
  std::uint64_t offset;
};
SmallVector<Leaf> leaves_of(Type* type, const DataLayout& layout);

spv::StorageClass storage_of(unsigned address_space);

/// Writes the instructions of one function, and knows what stands for each of its values.
class Emitter {
 public:
  Emitter(ModuleBuilder& module, const DataLayout& layout) : module_(module), layout_(layout) {}

  ModuleBuilder& module() const { return module_; }
  const DataLayout& layout() const { return layout_; }
  Words& code() { return code_; }
  const std::set<Id>& inputs() const { return inputs_; }

  /// Of a scalar, or of a vector that SPIR-V has.
  Id type_of(Type* type);

  Scalars scalars_of(const Value* value);
  Id scalar_of(const Value* value) { return scalars_of(value).front(); }
  void define(const Value* value, Scalars scalars) { values_[value] = std::move(scalars); }

  Id emit(spv::Op op, Id type, ArrayRef<Word> operands);
  void emit_effect(spv::Op op, ArrayRef<Word> operands) { append(code_, op, operands); }
  /// `instruction` is one of OpenCL.std.
  Id emit_extended(Word instruction, Id type, ArrayRef<Word> operands);

  Id resize(Id integer, unsigned bits, unsigned to_bits, bool is_signed);
  /// Clears the bits above an odd width.
  Id clean(Id integer, unsigned bits);
  /// Fills them with the sign.
  Id with_sign(Id integer, unsigned bits);
  /// The bits of a scalar as an integer, and back.
  Id to_bits(Id value, Type* type);
  Id from_bits(Id integer, Type* type);
  unsigned bits_of(Type* scalar) const {
    return static_cast<unsigned>(layout_.getTypeSizeInBits(scalar));
  }

  Id read_built_in(spv::BuiltIn which, Id type);

 private:
  Id constant(const Constant* scalar);

  ModuleBuilder& module_;
  const DataLayout& layout_;
  Words code_;
  std::set<Id> inputs_;
  DenseMap<const Value*, Scalars> values_;
};

}  // namespace tideline::compiler
