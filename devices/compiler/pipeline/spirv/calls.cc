#include "devices/compiler/pipeline/spirv/calls.h"

#include <llvm/IR/IntrinsicInst.h>
#include <spirv/unified1/OpenCL.std.h>

#include "devices/compiler/pipeline/builtins/printf.h"
#include "devices/compiler/pipeline/ir/errors.h"
#include "devices/compiler/pipeline/ir/primitives.h"
#include "devices/compiler/pipeline/spirv/arithmetic.h"
#include "devices/compiler/pipeline/spirv/memory_access.h"

namespace tideline::compiler {
namespace {

constexpr std::pair<StringLiteral, Word> kMaths[] = {{"acos", OpenCLLIB::Acos},
                                                     {"acosh", OpenCLLIB::Acosh},
                                                     {"acospi", OpenCLLIB::Acospi},
                                                     {"asin", OpenCLLIB::Asin},
                                                     {"asinh", OpenCLLIB::Asinh},
                                                     {"asinpi", OpenCLLIB::Asinpi},
                                                     {"atan", OpenCLLIB::Atan},
                                                     {"atan2", OpenCLLIB::Atan2},
                                                     {"atan2pi", OpenCLLIB::Atan2pi},
                                                     {"atanh", OpenCLLIB::Atanh},
                                                     {"atanpi", OpenCLLIB::Atanpi},
                                                     {"cbrt", OpenCLLIB::Cbrt},
                                                     {"cos", OpenCLLIB::Cos},
                                                     {"cosh", OpenCLLIB::Cosh},
                                                     {"cospi", OpenCLLIB::Cospi},
                                                     {"erf", OpenCLLIB::Erf},
                                                     {"erfc", OpenCLLIB::Erfc},
                                                     {"exp", OpenCLLIB::Exp},
                                                     {"exp2", OpenCLLIB::Exp2},
                                                     {"exp10", OpenCLLIB::Exp10},
                                                     {"expm1", OpenCLLIB::Expm1},
                                                     {"fmod", OpenCLLIB::Fmod},
                                                     {"hypot", OpenCLLIB::Hypot},
                                                     {"ldexp", OpenCLLIB::Ldexp},
                                                     {"lgamma", OpenCLLIB::Lgamma},
                                                     {"log", OpenCLLIB::Log},
                                                     {"log2", OpenCLLIB::Log2},
                                                     {"log10", OpenCLLIB::Log10},
                                                     {"log1p", OpenCLLIB::Log1p},
                                                     {"pow", OpenCLLIB::Pow},
                                                     {"pown", OpenCLLIB::Pown},
                                                     {"powr", OpenCLLIB::Powr},
                                                     {"remainder", OpenCLLIB::Remainder},
                                                     {"rootn", OpenCLLIB::Rootn},
                                                     {"rsqrt", OpenCLLIB::Rsqrt},
                                                     {"sin", OpenCLLIB::Sin},
                                                     {"sinh", OpenCLLIB::Sinh},
                                                     {"sinpi", OpenCLLIB::Sinpi},
                                                     {"tan", OpenCLLIB::Tan},
                                                     {"tanh", OpenCLLIB::Tanh},
                                                     {"tanpi", OpenCLLIB::Tanpi},
                                                     {"tgamma", OpenCLLIB::Tgamma},
                                                     {"native_cos", OpenCLLIB::Native_cos},
                                                     {"native_divide", OpenCLLIB::Native_divide},
                                                     {"native_exp", OpenCLLIB::Native_exp},
                                                     {"native_exp10", OpenCLLIB::Native_exp10},
                                                     {"native_log", OpenCLLIB::Native_log},
                                                     {"native_log2", OpenCLLIB::Native_log2},
                                                     {"native_log10", OpenCLLIB::Native_log10},
                                                     {"native_powr", OpenCLLIB::Native_powr},
                                                     {"native_sin", OpenCLLIB::Native_sin},
                                                     {"native_tan", OpenCLLIB::Native_tan},
                                                     {"u_mul_hi", OpenCLLIB::UMul_hi}};

constexpr std::pair<Intrinsic::ID, Word> kIntrinsics[] = {
    {Intrinsic::fabs, OpenCLLIB::Fabs},         {Intrinsic::copysign, OpenCLLIB::Copysign},
    {Intrinsic::ceil, OpenCLLIB::Ceil},         {Intrinsic::floor, OpenCLLIB::Floor},
    {Intrinsic::trunc, OpenCLLIB::Trunc},       {Intrinsic::rint, OpenCLLIB::Rint},
    {Intrinsic::nearbyint, OpenCLLIB::Rint},    {Intrinsic::roundeven, OpenCLLIB::Rint},
    {Intrinsic::round, OpenCLLIB::Round},       {Intrinsic::sqrt, OpenCLLIB::Sqrt},
    {Intrinsic::minnum, OpenCLLIB::Fmin},       {Intrinsic::maxnum, OpenCLLIB::Fmax},
    {Intrinsic::fma, OpenCLLIB::Fma},           {Intrinsic::fmuladd, OpenCLLIB::Fma},
    {Intrinsic::smin, OpenCLLIB::SMin},         {Intrinsic::smax, OpenCLLIB::SMax},
    {Intrinsic::umin, OpenCLLIB::UMin},         {Intrinsic::umax, OpenCLLIB::UMax},
    {Intrinsic::abs, OpenCLLIB::SAbs},          {Intrinsic::sadd_sat, OpenCLLIB::SAdd_sat},
    {Intrinsic::uadd_sat, OpenCLLIB::UAdd_sat}, {Intrinsic::ssub_sat, OpenCLLIB::SSub_sat},
    {Intrinsic::usub_sat, OpenCLLIB::USub_sat}, {Intrinsic::ctpop, OpenCLLIB::Popcount},
    {Intrinsic::ctlz, OpenCLLIB::Clz},          {Intrinsic::cttz, OpenCLLIB::Ctz}};

constexpr std::pair<StringLiteral, spv::Op> kGroupOperations[] = {
    {"GroupBroadcast", spv::OpGroupBroadcast},
    {"GroupIAdd", spv::OpGroupIAdd},
    {"GroupFAdd", spv::OpGroupFAdd},
    {"GroupSMin", spv::OpGroupSMin},
    {"GroupUMin", spv::OpGroupUMin},
    {"GroupFMin", spv::OpGroupFMin},
    {"GroupSMax", spv::OpGroupSMax},
    {"GroupUMax", spv::OpGroupUMax},
    {"GroupFMax", spv::OpGroupFMax}};

constexpr std::pair<StringLiteral, spv::BuiltIn> kSubGroupVariables[] = {
    {"SubgroupSize", spv::BuiltInSubgroupSize},
    {"SubgroupMaxSize", spv::BuiltInSubgroupMaxSize},
    {"NumSubgroups", spv::BuiltInNumSubgroups},
    {"SubgroupId", spv::BuiltInSubgroupId},
    {"SubgroupLocalInvocationId", spv::BuiltInSubgroupLocalInvocationId}};

constexpr std::pair<Primitive, spv::BuiltIn> kBlockVariables[] = {
    {Primitive::kThreadId, spv::BuiltInLocalInvocationId},
    {Primitive::kBlockId, spv::BuiltInWorkgroupId},
    {Primitive::kBlockSize, spv::BuiltInWorkgroupSize},
    {Primitive::kBlockCount, spv::BuiltInNumWorkgroups}};

template <class Table, class Key>
auto look_up(const Table& table, const Key& key) {
  const auto* found = find_if(table, [&](const auto& entry) { return entry.first == key; });
  return found != std::end(table) ? std::optional(found->second) : std::nullopt;
}

[[noreturn]] void fail_unknown(const CallInst& call) {
  fail_at(call, "SPIR-V has nothing for '" + call.getCalledFunction()->getName() + "'");
}

Scalars write_extended(Emitter& out, const CallInst& call, Word instruction, unsigned operands) {
  return for_each_element(out, call, operands, [&](ArrayRef<Id> values) {
    return out.emit_extended(instruction, out.type_of(call.getType()->getScalarType()), values);
  });
}

Scalars write_external(Emitter& out, const CallInst& call, StringRef name) {
  if (const auto instruction = look_up(kMaths, name))
    return write_extended(out, call, *instruction, call.arg_size());
  if (const auto variable = look_up(kSubGroupVariables, name))
    return {out.read_built_in(*variable, out.type_of(call.getType()))};
  const auto operation = look_up(kGroupOperations, name);
  if (!operation) {
    write_barrier(out, spv::ScopeSubgroup);
    return {};
  }
  out.module().require(spv::CapabilityGroups);
  const auto operand = [&](unsigned index) { return out.scalar_of(call.getArgOperand(index)); };
  // A reduction or a scan has its kind as a literal.
  const Word second = operation == spv::OpGroupBroadcast ? operand(1) : operand_of(&call, 1);
  return {out.emit(*operation, out.type_of(call.getType()), {operand(0), second, operand(2)})};
}

Scalars write_intrinsic(Emitter& out, const IntrinsicInst& call) {
  const Intrinsic::ID id = call.getIntrinsicID();
  if (call.isAssumeLikeIntrinsic() && call.getType()->isVoidTy()) return {};
  if (id == Intrinsic::expect) return out.scalars_of(call.getArgOperand(0));
  if (const auto* copy = dyn_cast<MemCpyInst>(&call)) {
    const Align alignment =
        std::min(copy->getDestAlign().valueOrOne(), copy->getSourceAlign().valueOrOne());
    out.emit_effect(spv::OpCopyMemorySized,
                    {out.scalar_of(copy->getRawDest()), out.scalar_of(copy->getRawSource()),
                     out.scalar_of(copy->getLength()), spv::MemoryAccessAlignedMask,
                     static_cast<Word>(alignment.value())});
    return {};
  }
  const auto instruction = look_up(kIntrinsics, id);
  if (!instruction) fail_unknown(call);
  // The last operand of these intrinsics is a flag for the optimiser.
  const bool has_flag = id == Intrinsic::abs || id == Intrinsic::ctlz || id == Intrinsic::cttz;
  return write_extended(out, call, *instruction, has_flag ? 1 : call.arg_size());
}

}  // namespace

Scalars write_call(Emitter& emitter, const CallInst& call) {
  if (const auto* intrinsic = dyn_cast<IntrinsicInst>(&call))
    return write_intrinsic(emitter, *intrinsic);
  if (const std::optional<External> external = external_of(*call.getCalledFunction()))
    return write_external(emitter, call, external->name);
  if (is_printf(&call)) return write_extended(emitter, call, OpenCLLIB::Printf, call.arg_size());
  if (primitive_of(&call) == Primitive::kBarrier) {
    write_barrier(emitter, spv::ScopeWorkgroup);
    return {};
  }
  const auto variable = look_up(kBlockVariables, primitive_of(&call));
  if (!variable) fail_unknown(call);
  const Id size = emitter.module().integer_type(64);
  const Id all = emitter.read_built_in(*variable, emitter.module().vector_type(size, 3));
  return {emitter.emit(spv::OpCompositeExtract, size, {all, operand_of(&call)})};
}

}  // namespace tideline::compiler
