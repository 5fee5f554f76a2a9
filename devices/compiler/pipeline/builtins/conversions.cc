#include "devices/compiler/pipeline/builtins/conversions.h"

#include <cmath>

namespace tideline::compiler {
namespace {

enum class Rounding { kToEven, kToZero, kUp, kDown };

Rounding rounding_of(StringRef name, Rounding otherwise) {
  if (name.ends_with("_rte")) return Rounding::kToEven;
  if (name.ends_with("_rtz")) return Rounding::kToZero;
  if (name.ends_with("_rtp")) return Rounding::kUp;
  return name.ends_with("_rtn") ? Rounding::kDown : otherwise;
}

APInt least_of(unsigned bits, bool is_signed) {
  return is_signed ? APInt::getSignedMinValue(bits) : APInt::getMinValue(bits);
}

APInt most_of(unsigned bits, bool is_signed) {
  return is_signed ? APInt::getSignedMaxValue(bits) : APInt::getMaxValue(bits);
}

/// The least power of two that an integer of `bits` cannot hold.
double end_of(unsigned bits, bool is_signed) {
  return std::ldexp(1.0, static_cast<int>(bits) - (is_signed ? 1 : 0));
}

/// The limits of most integers are not among the halves.
Value* beyond_half(IRBuilderBase& builder, Value* value) {
  if (!value->getType()->getScalarType()->isHalfTy()) return value;
  return builder.CreateFPExt(value, value->getType()->getWithNewType(builder.getFloatTy()));
}

Value* saturate_integer(IRBuilderBase& builder, Value* value, bool is_signed, Type* to,
                        bool to_signed) {
  Type* type = value->getType();
  const unsigned bits = type->getScalarSizeInBits();
  const unsigned to_bits = to->getScalarSizeInBits();
  if (is_signed && (!to_signed || to_bits < bits)) {
    const APInt least = least_of(to_bits, to_signed).sextOrTrunc(bits);
    value = builder.CreateBinaryIntrinsic(Intrinsic::smax, value, ConstantInt::get(type, least));
  }
  if (end_of(to_bits, to_signed) < end_of(bits, is_signed)) {
    const APInt most = most_of(to_bits, to_signed).zext(bits);
    value = builder.CreateBinaryIntrinsic(is_signed ? Intrinsic::smin : Intrinsic::umin, value,
                                          ConstantInt::get(type, most));
  }
  return value;
}

/// Rounds toward zero. The result for a value out of range is arbitrary.
Value* truncate_real(IRBuilderBase& builder, Value* value, Type* to, bool to_signed) {
  return builder.CreateFreeze(to_signed ? builder.CreateFPToSI(value, to)
                                        : builder.CreateFPToUI(value, to));
}

Value* real_to_integer(IRBuilderBase& builder, Value* value, Type* to, bool to_signed,
                       Rounding rounding, bool saturates) {
  value = beyond_half(builder, value);
  if (rounding != Rounding::kToZero) {
    value = builder.CreateUnaryIntrinsic(rounding == Rounding::kUp     ? Intrinsic::ceil
                                         : rounding == Rounding::kDown ? Intrinsic::floor
                                                                       : Intrinsic::roundeven,
                                         value);
  }
  Value* result = truncate_real(builder, value, to, to_signed);
  if (!saturates) return result;
  const unsigned bits = to->getScalarSizeInBits();
  const double end = end_of(bits, to_signed);
  const auto real = [&](double number) { return ConstantFP::get(value->getType(), number); };
  result = builder.CreateSelect(builder.CreateFCmpOGE(value, real(end)),
                                ConstantInt::get(to, most_of(bits, to_signed)), result);
  result = builder.CreateSelect(builder.CreateFCmpOLE(value, real(to_signed ? -end : 0)),
                                ConstantInt::get(to, least_of(bits, to_signed)), result);
  return builder.CreateSelect(builder.CreateFCmpUNO(value, value), ConstantInt::get(to, 0), result);
}

/// Whether `nearest`, which was rounded from `exact`, lies above it, and whether below.
std::pair<Value*, Value*> compare_rounded(IRBuilderBase& builder, Value* nearest, Value* exact,
                                          bool is_signed) {
  Type* type = exact->getType();
  if (type->isFPOrFPVectorTy()) {
    Value* back = builder.CreateFPCast(nearest, type);
    return {builder.CreateFCmpOGT(back, exact), builder.CreateFCmpOLT(back, exact)};
  }
  nearest = beyond_half(builder, nearest);
  const double end = end_of(type->getScalarSizeInBits(), is_signed);
  Value* overflows = builder.CreateFCmpOGE(nearest, ConstantFP::get(nearest->getType(), end));
  Value* underflows = builder.CreateFCmpOLT(nearest, ConstantFP::get(nearest->getType(), -end));
  Value* fits = builder.CreateNot(builder.CreateOr(overflows, underflows));
  Value* back = truncate_real(builder, nearest, type, is_signed);
  const CmpInst::Predicate less = is_signed ? CmpInst::ICMP_SLT : CmpInst::ICMP_ULT;
  return {builder.CreateSelect(fits, builder.CreateICmp(less, exact, back), overflows),
          builder.CreateSelect(fits, builder.CreateICmp(less, back, exact), underflows)};
}

/// Rounds to the nearest number, and steps to its neighbour if that went the wrong way.
Value* to_real(IRBuilderBase& builder, Value* value, bool is_signed, Type* to, Rounding rounding) {
  Type* from = value->getType();
  Value* nearest = from->isFPOrFPVectorTy() ? builder.CreateFPCast(value, to)
                   : is_signed              ? builder.CreateSIToFP(value, to)
                                            : builder.CreateUIToFP(value, to);
  const bool is_exact =
      from->isFPOrFPVectorTy() && from->getScalarSizeInBits() <= to->getScalarSizeInBits();
  if (is_exact || rounding == Rounding::kToEven) return nearest;

  const auto [is_above, is_below] = compare_rounded(builder, nearest, value, is_signed);
  Type* word = to->getWithNewType(builder.getIntNTy(to->getScalarSizeInBits()));
  Value* bits = builder.CreateBitCast(nearest, word);
  Value* is_negative = builder.CreateIsNeg(bits);
  Value* is_too_far_out = builder.CreateSelect(is_negative, is_below, is_above);
  Value* is_wrong = rounding == Rounding::kUp     ? is_below
                    : rounding == Rounding::kDown ? is_above
                                                  : is_too_far_out;
  Value* step = builder.CreateSelect(is_too_far_out, Constant::getAllOnesValue(word),
                                     ConstantInt::get(word, 1));
  return builder.CreateBitCast(builder.CreateSelect(is_wrong, builder.CreateAdd(bits, step), bits),
                               to);
}

}  // namespace

Value* convert(IRBuilderBase& builder, Value* value, bool is_signed, Type* to, bool to_signed,
               StringRef name) {
  if (to->isFPOrFPVectorTy())
    return to_real(builder, value, is_signed, to, rounding_of(name, Rounding::kToEven));
  const bool saturates = name.contains("_sat");
  if (value->getType()->isFPOrFPVectorTy()) {
    return real_to_integer(builder, value, to, to_signed, rounding_of(name, Rounding::kToZero),
                           saturates);
  }
  if (saturates) value = saturate_integer(builder, value, is_signed, to, to_signed);
  return builder.CreateIntCast(value, to, is_signed);
}

}  // namespace tideline::compiler
