#include "devices/compiler/pipeline/builtins/generated.h"

#include "devices/compiler/pipeline/builtins/conversions.h"

namespace tideline::compiler {
namespace {

unsigned width_of(Type* type) {
  const auto* vector = dyn_cast<FixedVectorType>(type);
  return vector != nullptr ? vector->getNumElements() : 1;
}

Value* element_of(IRBuilderBase& builder, Value* value, unsigned index) {
  return value->getType()->isVectorTy() ? builder.CreateExtractElement(value, index) : value;
}

/// A scalar or a vector of `type`, made element by element.
Value* build_elements(IRBuilderBase& builder, Type* type, function_ref<Value*(unsigned)> element) {
  if (!type->isVectorTy()) return element(0);
  Value* result = PoisonValue::get(type);
  for (unsigned index = 0; index < width_of(type); ++index)
    result = builder.CreateInsertElement(result, element(index), index);
  return result;
}

/// The memory of a call of `vload` or `vstore`.
class VectorMemory {
 public:
  VectorMemory(IRBuilderBase& builder, StringRef name, Type* value, Value* index, Value* pointer)
      : builder_(builder),
        type_(name.contains("_half") ? value->getWithNewType(builder.getHalfTy()) : value) {
    const unsigned width = width_of(type_);
    const bool is_aligned = name.contains("a_half");
    const std::uint64_t stride = is_aligned ? PowerOf2Ceil(width) : width;
    alignment_ = Align(type_->getScalarSizeInBits() / 8 * (is_aligned ? stride : 1));
    start_ = builder.CreateInBoundsGEP(type_->getScalarType(), pointer,
                                       builder.CreateMul(index, builder.getInt64(stride)));
  }

  Type* type() const { return type_; }

  // A load or a store of three elements may touch a fourth.

  Value* load() const {
    if (width_of(type_) != 3) return builder_.CreateAlignedLoad(type_, start_, alignment_);
    return build_elements(builder_, type_, [&](unsigned index) {
      return builder_.CreateLoad(type_->getScalarType(), address_of(index));
    });
  }

  void store(Value* value) const {
    if (width_of(type_) != 3) {
      builder_.CreateAlignedStore(value, start_, alignment_);
      return;
    }
    for (unsigned index = 0; index < 3; ++index)
      builder_.CreateStore(element_of(builder_, value, index), address_of(index));
  }

 private:
  Value* address_of(unsigned index) const {
    return builder_.CreateConstInBoundsGEP1_64(type_->getScalarType(), start_, index);
  }

  IRBuilderBase& builder_;
  Type* type_;
  Align alignment_;
  Value* start_;
};

Value* shuffle(IRBuilderBase& builder, Function& function) {
  Value* mask = std::prev(function.arg_end());
  const unsigned width = width_of(function.getArg(0)->getType());
  return build_elements(builder, function.getReturnType(), [&](unsigned index) {
    Value* choice = element_of(builder, mask, index);
    Value* within = builder.CreateAnd(choice, width - 1);
    Value* first = builder.CreateExtractElement(function.getArg(0), within);
    if (function.arg_size() == 2) return first;
    return builder.CreateSelect(builder.CreateIsNull(builder.CreateAnd(choice, width)), first,
                                builder.CreateExtractElement(function.getArg(1), within));
  });
}

Value* test_signs(IRBuilderBase& builder, Value* value, Instruction::BinaryOps combine) {
  Value* all = element_of(builder, value, 0);
  for (unsigned index = 1; index < width_of(value->getType()); ++index)
    all = builder.CreateBinOp(combine, all, element_of(builder, value, index));
  return builder.CreateZExt(builder.CreateIsNeg(all), builder.getInt32Ty());
}

/// The result of the function; null for one that has none; or nothing if it is not generated.
std::optional<Value*> generate_result(IRBuilderBase& builder, Function& function,
                                      const Overload& overload) {
  const StringRef name = overload.name;
  Type* result = function.getReturnType();
  const auto argument = [&](unsigned index) { return function.getArg(index); };
  const auto is = [&](bool has_name, std::size_t arguments) {
    return has_name && function.arg_size() == arguments;
  };
  if (is(name.starts_with("convert_"), 1)) {
    return convert(builder, argument(0), !overload.parameters[0].is_unsigned(), result,
                   !name.starts_with("convert_u"), name);
  }
  if (is(name.starts_with("vload"), 2)) {
    Value* value = VectorMemory(builder, name, result, argument(0), argument(1)).load();
    return value->getType() == result ? value : builder.CreateFPExt(value, result);
  }
  if (is(name.starts_with("vstore"), 3)) {
    const VectorMemory memory(builder, name, argument(0)->getType(), argument(1), argument(2));
    memory.store(convert(builder, argument(0), true, memory.type(), true, name));
    return nullptr;
  }
  if (is(name == "select", 3)) {
    Value* is_second = result->isVectorTy() ? builder.CreateIsNeg(argument(2))
                                            : builder.CreateIsNotNull(argument(2));
    return builder.CreateSelect(is_second, argument(1), argument(0));
  }
  if (is(name == "shuffle", 2) || is(name == "shuffle2", 3)) return shuffle(builder, function);
  if (is(name == "any", 1)) return test_signs(builder, argument(0), Instruction::Or);
  if (is(name == "all", 1)) return test_signs(builder, argument(0), Instruction::And);
  if (is(name == "prefetch", 2)) return nullptr;
  return std::nullopt;
}

void finish(IRBuilderBase& builder, Function& function, Value* result) {
  function.getReturnType()->isVoidTy() ? builder.CreateRetVoid() : builder.CreateRet(result);
}

}  // namespace

bool generate_builtin(Function& function, const Overload& overload) {
  IRBuilder<> builder(BasicBlock::Create(function.getContext(), "", &function));
  const std::optional<Value*> result = generate_result(builder, function, overload);
  result ? finish(builder, function, *result) : function.deleteBody();
  return result.has_value();
}

void generate_adapter(Function& function, const Overload& overload, Function& callee) {
  IRBuilder<> builder(BasicBlock::Create(function.getContext(), "", &function));
  const auto call = [&](unsigned index) {
    SmallVector<Value*> values;
    for (auto [argument, parameter, expected] :
         zip(function.args(), overload.parameters, callee.args())) {
      Value* value = &argument;
      if (!parameter.is_pointer) {
        values.push_back(
            value->getType() == expected.getType() ? value : element_of(builder, value, index));
        continue;
      }
      // A pointer to a vector is to a second result: integers, or elements like those of the first.
      if (index != 0) {
        Type* element = parameter.scalar == "int" ? builder.getInt32Ty() : callee.getReturnType();
        value = builder.CreateConstInBoundsGEP1_64(element, value, index);
      }
      values.push_back(builder.CreateAddrSpaceCast(value, expected.getType()));
    }
    CallInst* result = builder.CreateCall(&callee, values);
    result->setAttributes(callee.getAttributes());
    return result;
  };

  Type* type = function.getReturnType();
  if (type == callee.getReturnType()) return finish(builder, function, call(0));
  // A comparison gives 1 for a scalar, and all bits for an element.
  const bool compares = StringRef(overload.name).starts_with("is") || overload.name == "signbit";
  finish(builder, function, build_elements(builder, type, [&](unsigned index) -> Value* {
           Value* result = call(index);
           if (!compares) return result;
           return builder.CreateSExt(builder.CreateIsNotNull(result), type->getScalarType());
         }));
}

}  // namespace tideline::compiler
