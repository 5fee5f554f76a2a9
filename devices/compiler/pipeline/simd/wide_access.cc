#include "devices/compiler/pipeline/simd/wide_access.h"

#include <llvm/Analysis/VectorUtils.h>

namespace tideline::compiler {
namespace {

/// One wide access may span this many times as many elements as the lanes use.
constexpr std::int64_t kMostSpacing = 4;

std::int64_t size_of(const Type* scalar) {
  return scalar->isPointerTy() ? 8 : scalar->getScalarSizeInBits() / 8;
}

}  // namespace

bool WideAccess::is_possible(const Instruction& instruction) {
  if (!isa<LoadInst, StoreInst>(instruction) || instruction.isAtomic()) return false;
  // No other thread sees local memory.
  if (instruction.isVolatile() && getLoadStoreAddressSpace(&instruction) != kLocal) return false;
  const Type* scalar = getLoadStoreType(&instruction)->getScalarType();
  return scalar->isPointerTy() || is_contained({8u, 16u, 32u, 64u}, scalar->getScalarSizeInBits());
}

bool WideAccess::is_dense(const Instruction& access, std::optional<Stride> stride) {
  if (!stride) return false;
  if (stride->step == 0) return isa<LoadInst>(access);
  Type* type = getLoadStoreType(&access);
  const std::int64_t size = size_of(type->getScalarType());
  const std::int64_t elements = std::max(parts_of(type), 1u);
  const std::int64_t most = size * std::max(elements, kMostSpacing);
  return stride->step % size == 0 && stride->step >= -most && stride->step <= most &&
         std::abs(stride->step) >= size * elements;
}

WideAccess::WideAccess(LaneBuilder& builder, const Instruction& access,
                       std::optional<Stride> stride, Value* addresses, Value* first, Value* mask)
    : builder_(builder),
      type_(getLoadStoreType(&access)),
      scalar_(type_->getScalarType()),
      elements_(std::max(parts_of(type_), 1u)),
      alignment_(commonAlignment(getLoadStoreAlignment(&access), size_of(scalar_))),
      stride_(is_dense(access, stride) ? stride : std::nullopt),
      addresses_(addresses),
      first_(first),
      mask_(mask) {
  if (stride_) spacing_ = static_cast<unsigned>(std::abs(stride_->step) / size_of(scalar_));
}

Value* WideAccess::load() {
  return choose(
      [&](Value* first) { return load_dense(first); },
      [&] {
        Type* part = builder_.widen(scalar_);
        Value* wide = PoisonValue::get(builder_.widen(type_));
        for (unsigned element = 0; element < elements_; ++element) {
          Value* one = builder_.CreateMaskedGather(part, element_addresses(element), alignment_,
                                                   mask_, Constant::getNullValue(part));
          wide = type_->isVectorTy() ? builder_.CreateInsertValue(wide, one, element) : one;
        }
        return wide;
      });
}

void WideAccess::store(Value* wide) {
  choose([&](Value* first) { return store_dense(first, wide), nullptr; },
         [&] {
           for (unsigned element = 0; element < elements_; ++element) {
             Value* one = type_->isVectorTy() ? builder_.CreateExtractValue(wide, element) : wide;
             builder_.CreateMaskedScatter(one, element_addresses(element), alignment_, mask_);
           }
           return nullptr;
         });
}

Value* WideAccess::choose(function_ref<Value*(Value*)> dense, function_ref<Value*()> scattered) {
  if (!stride_) return scattered();
  if (stride_->is_sure) return dense(first_);
  // Lane 0 may be inactive, and its address anything. Then the test most likely fails.
  Value* first = builder_.CreateFreeze(builder_.CreateExtractElement(addresses_, std::uint64_t{0}));
  Value* expected =
      builder_.CreatePtrAdd(first, builder_.ramp(builder_.getInt64Ty(), stride_->step));
  Value* differs = builder_.CreateLogicalAnd(mask_, builder_.CreateICmpNE(addresses_, expected));
  return builder_.branch(
      builder_.CreateNot(builder_.any(differs)), [&] { return dense(first); }, scattered);
}

Value* WideAccess::load_dense(Value* first) {
  if (spacing_ == 0)
    return builder_.broadcast(builder_.CreateAlignedLoad(type_, first, alignment_));
  Type* type = FixedVectorType::get(scalar_, builder_.lanes() * spacing_);
  Value* stretch = on_stretch(first, [&](Value* start, Value* mask) -> Value* {
    if (mask == nullptr) return builder_.CreateAlignedLoad(type, start, alignment_);
    return builder_.CreateMaskedLoad(type, start, alignment_, mask, Constant::getNullValue(type));
  });
  Value* wide = PoisonValue::get(builder_.widen(type_));
  for (unsigned element = 0; element < elements_; ++element) {
    SmallVector<int> positions;
    for (unsigned lane = 0; lane < builder_.lanes(); ++lane)
      positions.push_back(position(lane, element));
    Value* one = builder_.CreateShuffleVector(stretch, positions);
    wide = type_->isVectorTy() ? builder_.CreateInsertValue(wide, one, element) : one;
  }
  return wide;
}

void WideAccess::store_dense(Value* first, Value* wide) {
  const unsigned lanes = builder_.lanes();
  SmallVector<Value*> parts;
  SmallVector<int> sources(lanes * spacing_, PoisonMaskElem);
  for (unsigned element = 0; element < elements_; ++element) {
    parts.push_back(type_->isVectorTy() ? builder_.CreateExtractValue(wide, element) : wide);
    for (unsigned lane = 0; lane < lanes; ++lane)
      sources[position(lane, element)] = static_cast<int>(element * lanes + lane);
  }
  Value* stretch = builder_.CreateShuffleVector(
      parts.size() == 1 ? parts[0] : concatenateVectors(builder_, parts), sources);
  on_stretch(first, [&](Value* start, Value* mask) {
    if (mask == nullptr) {
      builder_.CreateAlignedStore(stretch, start, alignment_);
    } else {
      builder_.CreateMaskedStore(stretch, start, alignment_, mask);
    }
    return nullptr;
  });
}

Value* WideAccess::on_stretch(Value* first, function_ref<Value*(Value*, Value*)> access) {
  const unsigned lanes = builder_.lanes();
  const std::int64_t back = stride_.value_or(Stride{}).step < 0 ? position(0, 0) : 0;
  Value* start = builder_.CreateGEP(scalar_, first, builder_.getInt64(-back));
  const auto masked = [&] {
    // The gaps take a lane of the second operand, which is all false.
    SmallVector<int> sources(lanes * spacing_, static_cast<int>(lanes));
    for (unsigned lane = 0; lane < lanes; ++lane) {
      for (unsigned element = 0; element < elements_; ++element)
        sources[position(lane, element)] = static_cast<int>(lane);
    }
    return access(start, builder_.CreateShuffleVector(
                             mask_, Constant::getNullValue(mask_->getType()), sources));
  };
  // A full vector does without its mask where that is worth a branch. AVX2 has no masked access to
  // small elements, and on AMD's processors a masked access that misses the cache takes twice as
  // long.
  const bool is_mask_free = builder_.processor() == Processor::kAvx512 &&
                            first->getType()->getPointerAddressSpace() != kGlobal;
  if (is_mask_free || spacing_ != elements_) return masked();
  return builder_.branch(builder_.all(mask_), [&] { return access(start, nullptr); }, masked);
}

int WideAccess::position(unsigned lane, unsigned element) const {
  const bool descends = stride_.value_or(Stride{}).step < 0;
  return static_cast<int>((descends ? builder_.lanes() - 1 - lane : lane) * spacing_ + element);
}

Value* WideAccess::element_addresses(unsigned element) {
  return element == 0 ? addresses_ : builder_.CreateConstGEP1_64(scalar_, addresses_, element);
}

}  // namespace tideline::compiler
