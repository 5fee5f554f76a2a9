#include "devices/compiler/pipeline/builtins/printf.h"

#include <string>

#include <llvm/Analysis/ValueTracking.h>

#include "devices/compiler/pipeline/ir/errors.h"

namespace tideline::compiler {
namespace {

/// One conversion of a format, such as "%-8.3v4hlf".
struct Conversion {
  StringRef style = {};  ///< The flags, the width and the precision.
  unsigned width = 1;    ///< Of a vector.
  unsigned bits = 32;    ///< Of an integer.
  char letter = 0;
};

/// Takes the conversion from the front of `format`, which is past its '%'.
Conversion take_conversion(StringRef& format) {
  Conversion conversion;
  conversion.style =
      format.take_while([](char c) { return StringRef("-+ #.0123456789").contains(c); });
  format = format.drop_front(conversion.style.size());
  if (format.consume_front("v")) format.consumeInteger(10, conversion.width);
  const StringRef length =
      format.take_while([](char c) { return c == 'h' || c == 'l' || c == 'z'; });
  conversion.bits = length == "hh"                     ? 8
                    : length == "h"                    ? 16
                    : length.empty() || length == "hl" ? 32
                                                       : 64;
  format = format.drop_front(length.size());
  if (!format.empty()) conversion.letter = format.front();
  format = format.substr(1);
  return conversion;
}

class PrintfRewriter {
 public:
  PrintfRewriter(CallInst* call, bool keeps_floats)
      : call_(call), builder_(call), keeps_floats_(keeps_floats) {}

  void rewrite() {
    StringRef format;
    if (!getConstantStringInfo(call_->getArgOperand(0), format))
      fail_at(*call_, "the format of printf must be a string literal");
    for (unsigned next = 1; !format.empty();) {
      const StringRef text = format.take_until([](char c) { return c == '%'; });
      text_ += text;
      format = format.drop_front(text.size());
      if (format.consume_front("%%")) {
        text_ += "%%";
      } else if (format.consume_front("%")) {
        if (next == call_->arg_size())
          fail_at(*call_, "printf has too few arguments for its format");
        add(take_conversion(format), call_->getArgOperand(next++));
      }
    }
    values_[0] = builder_.CreateGlobalString(text_, "format", kConstant);
    Value* status = builder_.CreateCall(call_->getCalledFunction(), values_);
    // C's gives the number of characters, and OpenCL's gives 0 or -1.
    replace(call_, builder_.CreateAShr(status, 31));
  }

 private:
  void add(const Conversion& conversion, Value* value) {
    const auto* vector = dyn_cast<FixedVectorType>(value->getType());
    if (conversion.width != (vector != nullptr ? vector->getNumElements() : 1))
      mismatch(conversion);
    for (unsigned index = 0; index < conversion.width; ++index) {
      if (index != 0) text_ += ',';
      text_ += ("%" + conversion.style).str();
      values_.push_back(promote(
          conversion, vector != nullptr ? builder_.CreateExtractElement(value, index) : value));
      if (values_.back()->getType()->isIntegerTy(64)) text_ += 'l';
      text_ += conversion.letter;
    }
  }

  Value* promote(const Conversion& conversion, Value* value) {
    const auto is_among = [&](StringRef letters) { return letters.contains(conversion.letter); };
    Type* type = value->getType();
    if (is_among("sp") && type->isPointerTy()) return value;
    if (is_among("aAeEfFgG") && !type->isPointerTy()) {
      if (type->isIntegerTy()) value = builder_.CreateSIToFP(value, builder_.getFloatTy());
      if (!keeps_floats_) return builder_.CreateFPExt(value, builder_.getDoubleTy());
      if (auto* promoted = dyn_cast<FPExtInst>(value)) value = promoted->getOperand(0);
      if (auto* number = dyn_cast<ConstantFP>(value);
          number != nullptr &&
          ConstantFP::isValueValidForType(builder_.getFloatTy(), number->getValue()))
        return builder_.CreateFPCast(value, builder_.getFloatTy());
      return value->getType()->isHalfTy() ? builder_.CreateFPExt(value, builder_.getFloatTy())
                                          : value;
    }
    if (!is_among("cdiouxX")) mismatch(conversion);
    if (type->isPointerTy()) value = builder_.CreatePtrToInt(value, builder_.getInt64Ty());
    if (type->isFloatingPointTy()) value = builder_.CreateFPToSI(value, builder_.getInt64Ty());
    const bool is_signed = is_among("di");
    value = builder_.CreateIntCast(value, builder_.getIntNTy(conversion.bits), is_signed);
    return builder_.CreateIntCast(value, builder_.getIntNTy(std::max(conversion.bits, 32u)),
                                  is_signed);
  }

  [[noreturn]] void mismatch(const Conversion& conversion) const {
    fail_at(*call_, "an argument of printf does not suit its conversion '" +
                        Twine(conversion.letter != 0 ? conversion.letter : '%') + "'");
  }

  CallInst* call_;
  IRBuilder<> builder_;
  bool keeps_floats_;
  std::string text_;
  SmallVector<Value*> values_ = {nullptr};  // The first is the format.
};

}  // namespace

bool is_printf(const Value* value) {
  const auto* call = dyn_cast<CallInst>(value);
  const Function* callee = call != nullptr ? call->getCalledFunction() : nullptr;
  return callee != nullptr && callee->getName() == "printf";
}

void simplify_printf(Function& function, bool keeps_floats) {
  for (CallInst* call : all_of_type<CallInst>(function)) {
    if (is_printf(call)) PrintfRewriter(call, keeps_floats).rewrite();
  }
}

}  // namespace tideline::compiler
