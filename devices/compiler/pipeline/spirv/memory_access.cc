#include "devices/compiler/pipeline/spirv/memory_access.h"

#include "devices/compiler/pipeline/ir/errors.h"

namespace tideline::compiler {
namespace {

Id semantics_of(Emitter& out, AtomicOrdering order) {
  const Word strength = order == AtomicOrdering::SequentiallyConsistent
                            ? spv::MemorySemanticsSequentiallyConsistentMask
                        : order == AtomicOrdering::AcquireRelease
                            ? spv::MemorySemanticsAcquireReleaseMask
                        : order == AtomicOrdering::Acquire ? spv::MemorySemanticsAcquireMask
                        : order == AtomicOrdering::Release ? spv::MemorySemanticsReleaseMask
                                                           : spv::MemorySemanticsMaskNone;
  constexpr Word kAllMemory =
      Word{spv::MemorySemanticsWorkgroupMemoryMask} | spv::MemorySemanticsCrossWorkgroupMemoryMask;
  return out.module().integer(32, strength == 0 ? 0 : strength | kAllMemory);
}

Id scope_of(Emitter& out, const Instruction& atomic) {
  const SyncScope::ID id = getAtomicSyncScopeID(&atomic).value_or(SyncScope::System);
  const StringRef name = atomic.getContext().getSyncScopeName(id).value_or("");
  return out.module().integer(32, name.empty()       ? spv::ScopeCrossDevice
                                  : name == "device" ? spv::ScopeDevice
                                                     : spv::ScopeWorkgroup);
}

/// A pointer to a `type`, at `offset` bytes after `pointer`.
Id typed_pointer(Emitter& out, const Value* pointer, Id type, std::uint64_t offset = 0) {
  ModuleBuilder& module = out.module();
  const Id bytes = out.type_of(pointer->getType());
  Id address = out.scalar_of(pointer);
  if (offset != 0)
    address = out.emit(spv::OpPtrAccessChain, bytes, {address, module.integer(64, offset)});
  const Id typed =
      module.pointer_type(storage_of(pointer->getType()->getPointerAddressSpace()), type);
  return typed == bytes ? address : out.emit(spv::OpBitcast, typed, {address});
}

class PlainAccess {
 public:
  PlainAccess(Emitter& out, const Instruction& access)
      : out_(out), access_(access), type_(getLoadStoreType(&access)) {}

  Scalars load() {
    Scalars scalars;
    const Id vector = is_one_vector() ? load(out_.type_of(type_), 0) : 0;
    for (const auto& [type, offset] : leaves_of(type_, out_.layout())) {
      const auto index = static_cast<Word>(scalars.size());
      scalars.push_back(
          vector != 0 ? out_.emit(spv::OpCompositeExtract, out_.type_of(type), {vector, index})
                      : load_scalar(type, offset));
    }
    return scalars;
  }

  void store(const Scalars& scalars) {
    if (is_one_vector()) {
      const Id type = out_.type_of(type_);
      return store(type, 0, out_.emit(spv::OpCompositeConstruct, type, scalars));
    }
    for (const auto& [leaf, value] : zip(leaves_of(type_, out_.layout()), scalars))
      store_scalar(leaf.type, leaf.offset, value);
  }

 private:
  bool is_whole(Type* scalar) const {
    return is_contained({8u, 16u, 32u, 64u}, out_.bits_of(scalar));
  }

  bool is_one_vector() const {
    const auto* vector = dyn_cast<FixedVectorType>(type_);
    return vector != nullptr && !vector->getElementType()->isPointerTy() &&
           is_whole(vector->getElementType()) &&
           is_contained({2u, 4u, 8u, 16u}, vector->getNumElements());
  }

  Id load_scalar(Type* type, std::uint64_t offset) {
    if (is_whole(type)) return load(out_.type_of(type), offset);
    const unsigned bits = out_.bits_of(type);
    const Id wide = out_.module().integer_type(64);
    Id sum = out_.module().integer(64, 0);
    for (unsigned at = 0; at < bits; at += 8) {
      const Id byte =
          out_.resize(load(out_.module().integer_type(8), offset + at / 8), 8, 64, false);
      sum = out_.emit(
          spv::OpBitwiseOr, wide,
          {sum, out_.emit(spv::OpShiftLeftLogical, wide, {byte, out_.module().integer(64, at)})});
    }
    return out_.resize(sum, 64, bits, false);
  }

  void store_scalar(Type* type, std::uint64_t offset, Id value) {
    if (is_whole(type)) return store(out_.type_of(type), offset, value);
    const unsigned bits = out_.bits_of(type);
    value = out_.resize(value, bits, 64, false);
    for (unsigned at = 0; at < bits; at += 8) {
      const Id rest = out_.emit(spv::OpShiftRightLogical, out_.module().integer_type(64),
                                {value, out_.module().integer(64, at)});
      store(out_.module().integer_type(8), offset + at / 8, out_.resize(rest, 64, 8, false));
    }
  }

  Id load(Id type, std::uint64_t offset) {
    return out_.emit(spv::OpLoad, type, {address(type, offset), flags(), alignment(offset)});
  }

  void store(Id type, std::uint64_t offset, Id value) {
    out_.emit_effect(spv::OpStore, {address(type, offset), value, flags(), alignment(offset)});
  }

  Id address(Id type, std::uint64_t offset) {
    return typed_pointer(out_, getLoadStorePointerOperand(&access_), type, offset);
  }
  Word flags() const {
    return spv::MemoryAccessAlignedMask |
           (access_.isVolatile() ? spv::MemoryAccessVolatileMask : spv::MemoryAccessMaskNone);
  }
  Word alignment(std::uint64_t offset) const {
    return static_cast<Word>(commonAlignment(getLoadStoreAlignment(&access_), offset).value());
  }

  Emitter& out_;
  const Instruction& access_;
  Type* type_;
};

spv::Op modification_of(const AtomicRMWInst& atomic) {
  switch (atomic.getOperation()) {
    case AtomicRMWInst::Xchg:
      return spv::OpAtomicExchange;
    case AtomicRMWInst::Add:
      return spv::OpAtomicIAdd;
    case AtomicRMWInst::Sub:
      return spv::OpAtomicISub;
    case AtomicRMWInst::And:
      return spv::OpAtomicAnd;
    case AtomicRMWInst::Or:
      return spv::OpAtomicOr;
    case AtomicRMWInst::Xor:
      return spv::OpAtomicXor;
    case AtomicRMWInst::Min:
      return spv::OpAtomicSMin;
    case AtomicRMWInst::Max:
      return spv::OpAtomicSMax;
    case AtomicRMWInst::UMin:
      return spv::OpAtomicUMin;
    case AtomicRMWInst::UMax:
      return spv::OpAtomicUMax;
    case AtomicRMWInst::FAdd:
      return spv::OpAtomicFAddEXT;
    case AtomicRMWInst::FMin:
      return spv::OpAtomicFMinEXT;
    case AtomicRMWInst::FMax:
      return spv::OpAtomicFMaxEXT;
    default:
      fail_at(atomic, "SPIR-V has no such atomic operation");
  }
}

void require_float_atomic(ModuleBuilder& module, const AtomicRMWInst& atomic) {
  const bool is_double = atomic.getType()->isDoubleTy();
  if (atomic.getOperation() == AtomicRMWInst::FAdd) {
    module.require("SPV_EXT_shader_atomic_float_add");
    module.require(is_double ? spv::CapabilityAtomicFloat64AddEXT
                             : spv::CapabilityAtomicFloat32AddEXT);
  } else {
    module.require("SPV_EXT_shader_atomic_float_min_max");
    module.require(is_double ? spv::CapabilityAtomicFloat64MinMaxEXT
                             : spv::CapabilityAtomicFloat32MinMaxEXT);
  }
}

Scalars write_atomic(Emitter& out, const Instruction& atomic) {
  const auto* store = dyn_cast<StoreInst>(&atomic);
  const auto* modify = dyn_cast<AtomicRMWInst>(&atomic);
  Type* type = isa<LoadInst, StoreInst>(atomic) ? getLoadStoreType(&atomic)
                                                : atomic.getOperand(1)->getType();
  const bool is_real = modify != nullptr && modify->isFloatingPointOperation();
  const Id word = is_real ? out.type_of(type) : out.module().integer_type(out.bits_of(type));
  if (out.bits_of(type) == 64) out.module().require(spv::CapabilityInt64Atomics);
  const Id pointer = typed_pointer(out, atomic.getOperand(store != nullptr ? 1 : 0), word);
  const Id scope = scope_of(out, atomic);
  const auto operand = [&](unsigned index) {
    const Id value = out.scalar_of(atomic.getOperand(index));
    return is_real ? value : out.to_bits(value, type);
  };

  if (store != nullptr) {
    out.emit_effect(spv::OpAtomicStore,
                    {pointer, scope, semantics_of(out, store->getOrdering()), operand(0)});
    return {};
  }
  if (const auto* load = dyn_cast<LoadInst>(&atomic))
    return {out.from_bits(
        out.emit(spv::OpAtomicLoad, word, {pointer, scope, semantics_of(out, load->getOrdering())}),
        type)};
  if (modify != nullptr) {
    if (is_real) require_float_atomic(out.module(), *modify);
    const Id old = out.emit(modification_of(*modify), word,
                            {pointer, scope, semantics_of(out, modify->getOrdering()), operand(1)});
    return {is_real ? old : out.from_bits(old, type)};
  }
  const auto& exchange = cast<AtomicCmpXchgInst>(atomic);
  const Id expected = operand(1);
  const Id old = out.emit(spv::OpAtomicCompareExchange, word,
                          {pointer, scope, semantics_of(out, exchange.getMergedOrdering()),
                           semantics_of(out, exchange.getFailureOrdering()), operand(2), expected});
  return {out.from_bits(old, type),
          out.emit(spv::OpIEqual, out.module().integer_type(1), {old, expected})};
}

}  // namespace

Scalars write_memory_access(Emitter& emitter, const Instruction& instruction) {
  if (const auto* fence = dyn_cast<FenceInst>(&instruction)) {
    emitter.emit_effect(spv::OpMemoryBarrier,
                        {scope_of(emitter, *fence), semantics_of(emitter, fence->getOrdering())});
    return {};
  }
  if (instruction.isAtomic()) return write_atomic(emitter, instruction);
  PlainAccess access(emitter, instruction);
  if (isa<LoadInst>(instruction)) return access.load();
  access.store(emitter.scalars_of(instruction.getOperand(0)));
  return {};
}

void write_barrier(Emitter& emitter, spv::Scope scope) {
  const Id among = emitter.module().integer(32, scope);
  emitter.emit_effect(
      spv::OpControlBarrier,
      {among, among, semantics_of(emitter, AtomicOrdering::SequentiallyConsistent)});
}

}  // namespace tideline::compiler
