#include "devices/compiler/pipeline/spirv/emitter.h"

namespace tideline::compiler {
namespace {

bool is_odd(unsigned bits) { return bits != 1 && (bits < 8 || !isPowerOf2_32(bits)); }

}  // namespace

SmallVector<Leaf> leaves_of(Type* type, const DataLayout& layout) {
  if (!type->isAggregateType() && !type->isVectorTy()) return {{type, 0}};
  SmallVector<Leaf> leaves;
  const auto add = [&](Type* part, std::uint64_t offset) {
    for (const Leaf& leaf : leaves_of(part, layout))
      leaves.push_back({leaf.type, offset + leaf.offset});
  };
  if (auto* record = dyn_cast<StructType>(type)) {
    for (unsigned i = 0; i < record->getNumElements(); ++i)
      add(record->getElementType(i), layout.getStructLayout(record)->getElementOffset(i));
    return leaves;
  }
  const std::uint64_t count = type->isArrayTy() ? type->getArrayNumElements()
                                                : cast<FixedVectorType>(type)->getNumElements();
  for (std::uint64_t i = 0; i < count; ++i)
    add(type->getContainedType(0), i * layout.getTypeAllocSize(type->getContainedType(0)));
  return leaves;
}

spv::StorageClass storage_of(unsigned address_space) {
  constexpr spv::StorageClass kClasses[] = {
      spv::StorageClassFunction, spv::StorageClassCrossWorkgroup, spv::StorageClassUniformConstant,
      spv::StorageClassWorkgroup, spv::StorageClassGeneric};
  return kClasses[std::min<unsigned>(address_space, kGeneric)];
}

Id Emitter::type_of(Type* type) {
  if (const auto* vector = dyn_cast<FixedVectorType>(type))
    return module_.vector_type(type_of(vector->getElementType()), vector->getNumElements());
  if (type->isPointerTy())
    return module_.pointer_type(storage_of(type->getPointerAddressSpace()),
                                module_.integer_type(8));
  return type->isIntegerTy() ? module_.integer_type(bits_of(type))
                             : module_.float_type(bits_of(type));
}

Scalars Emitter::scalars_of(const Value* value) {
  const auto* whole = dyn_cast<Constant>(value);
  if (whole == nullptr || isa<GlobalValue>(value)) return values_.at(value);
  if (!value->getType()->isAggregateType() && !value->getType()->isVectorTy())
    return {constant(whole)};
  Scalars scalars;
  for (unsigned i = 0; const Constant* part = whole->getAggregateElement(i); ++i)
    scalars.append(scalars_of(part));
  return scalars;
}

Id Emitter::constant(const Constant* scalar) {
  Type* type = scalar->getType();
  if (const auto* integer = dyn_cast<ConstantInt>(scalar))
    return module_.integer(bits_of(type), integer->getLimitedValue());
  if (const auto* real = dyn_cast<ConstantFP>(scalar))
    return module_.number(type_of(type), bits_of(type),
                          real->getValue().bitcastToAPInt().getZExtValue());
  return module_.constant(spv::OpConstantNull, type_of(type));
}

Id Emitter::emit(spv::Op op, Id type, ArrayRef<Word> operands) {
  Words words = {type, module_.new_id()};
  append_range(words, operands);
  append(code_, op, words);
  return words[1];
}

Id Emitter::emit_extended(Word instruction, Id type, ArrayRef<Word> operands) {
  Words words = {module_.opencl_instructions(), instruction};
  append_range(words, operands);
  return emit(spv::OpExtInst, type, words);
}

Id Emitter::resize(Id integer, unsigned bits, unsigned to_bits, bool is_signed) {
  if (bits == to_bits) return integer;
  const Id type = module_.integer_type(to_bits);
  if (bits == 1) {
    return emit(spv::OpSelect, type,
                {integer, module_.integer(to_bits, is_signed ? ~std::uint64_t{0} : 1),
                 module_.integer(to_bits, 0)});
  }
  if (to_bits == 1) {
    const Id low =
        emit(spv::OpBitwiseAnd, module_.integer_type(bits), {integer, module_.integer(bits, 1)});
    return emit(spv::OpINotEqual, type, {low, module_.integer(bits, 0)});
  }
  if (is_signed) integer = with_sign(integer, bits);
  if (type != module_.integer_type(bits))
    integer = emit(is_signed ? spv::OpSConvert : spv::OpUConvert, type, {integer});
  return clean(integer, to_bits);
}

Id Emitter::clean(Id integer, unsigned bits) {
  if (!is_odd(bits)) return integer;
  return emit(spv::OpBitwiseAnd, module_.integer_type(bits),
              {integer, module_.integer(bits, ~std::uint64_t{0})});
}

Id Emitter::with_sign(Id integer, unsigned bits) {
  if (!is_odd(bits)) return integer;
  const Id type = module_.integer_type(bits);
  const Id sign = module_.integer(bits, std::uint64_t{1} << (bits - 1));
  return emit(spv::OpISub, type, {emit(spv::OpBitwiseXor, type, {integer, sign}), sign});
}

Id Emitter::to_bits(Id value, Type* type) {
  if (type->isIntegerTy()) return value;
  return emit(type->isPointerTy() ? spv::OpConvertPtrToU : spv::OpBitcast,
              module_.integer_type(bits_of(type)), {value});
}

Id Emitter::from_bits(Id integer, Type* type) {
  if (type->isIntegerTy()) return integer;
  return emit(type->isPointerTy() ? spv::OpConvertUToPtr : spv::OpBitcast, type_of(type),
              {integer});
}

Id Emitter::read_built_in(spv::BuiltIn which, Id type) {
  const Id variable = module_.built_in(which, type);
  inputs_.insert(variable);
  return emit(spv::OpLoad, type, {variable});
}

}  // namespace tideline::compiler
