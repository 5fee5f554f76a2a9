#include "devices/compiler/pipeline/spirv/module_builder.h"

#include <cstring>

#include <llvm/ADT/STLExtras.h>
#include <llvm/Support/MathExtras.h>

#include "devices/compiler/pipeline/ir/errors.h"

namespace tideline::compiler {
namespace {

constexpr Word kVersion = 0x00010200;

Words joined(Words first, ArrayRef<Word> second) {
  append_range(first, second);
  return first;
}

/// With its terminator, padded to whole words.
Words text_words(StringRef text) {
  Words words(text.size() / sizeof(Word) + 1);
  std::memcpy(words.data(), text.data(), text.size());
  return words;
}

unsigned stored_bits(unsigned bits) {
  if (bits > 64) fail("error: SPIR-V has no integers of " + Twine(bits) + " bits");
  return std::max(bit_ceil(bits), 8u);
}

}  // namespace

void append(Words& code, spv::Op op, ArrayRef<Word> operands) {
  if (operands.size() >= spv::OpCodeMask) fail("error: a constant array is too large for SPIR-V");
  code.push_back(static_cast<Word>(operands.size() + 1) << spv::WordCountShift | op);
  append_range(code, operands);
}

ModuleBuilder::ModuleBuilder()
    : opencl_(new_id()), capabilities_{spv::CapabilityAddresses, spv::CapabilityKernel} {}

Id ModuleBuilder::type(spv::Op op, ArrayRef<Word> operands) {
  Id& id = known_[joined({op}, operands)];
  if (id == 0) append(declarations_, op, joined({id = new_id()}, operands));
  return id;
}

Id ModuleBuilder::integer_type(unsigned bits) {
  if (bits == 1) return type(spv::OpTypeBool);
  bits = stored_bits(bits);
  if (bits != 32)
    require(bits == 8    ? spv::CapabilityInt8
            : bits == 16 ? spv::CapabilityInt16
                         : spv::CapabilityInt64);
  return type(spv::OpTypeInt, {bits, 0});
}

Id ModuleBuilder::float_type(unsigned bits) {
  if (bits != 32) require(bits == 16 ? spv::CapabilityFloat16 : spv::CapabilityFloat64);
  return type(spv::OpTypeFloat, {bits});
}

Id ModuleBuilder::vector_type(Id element, unsigned count) {
  if (count > 4) require(spv::CapabilityVector16);
  return type(spv::OpTypeVector, {element, count});
}

Id ModuleBuilder::array_type(Id element, std::uint64_t count) {
  return type(spv::OpTypeArray, {element, integer(64, count)});
}

Id ModuleBuilder::pointer_type(spv::StorageClass storage, Id pointee) {
  if (storage == spv::StorageClassGeneric) require(spv::CapabilityGenericPointer);
  return type(spv::OpTypePointer, {storage, pointee});
}

Id ModuleBuilder::constant(spv::Op op, Id type, ArrayRef<Word> operands) {
  Id& id = known_[joined({op, type}, operands)];
  if (id == 0) append(declarations_, op, joined({type, id = new_id()}, operands));
  return id;
}

Id ModuleBuilder::number(Id type, unsigned bits, std::uint64_t value) {
  value &= maskTrailingOnes<std::uint64_t>(bits);
  if (bits <= 32) return constant(spv::OpConstant, type, {Lo_32(value)});
  return constant(spv::OpConstant, type, {Lo_32(value), Hi_32(value)});
}

Id ModuleBuilder::integer(unsigned bits, std::uint64_t value) {
  if (bits != 1) return number(integer_type(bits), bits, value);
  return constant((value & 1) != 0 ? spv::OpConstantTrue : spv::OpConstantFalse, integer_type(1));
}

Id ModuleBuilder::variable(spv::StorageClass storage, Id type, Id initializer) {
  Words operands = {pointer_type(storage, type), new_id(), storage};
  if (initializer != 0) operands.push_back(initializer);
  append(declarations_, spv::OpVariable, operands);
  return operands[1];
}

Id ModuleBuilder::built_in(spv::BuiltIn which, Id type) {
  Id& id = built_ins_[which];
  if (id == 0) {
    id = variable(spv::StorageClassInput, type, 0);
    decorate(id, spv::DecorationBuiltIn, {which});
    decorate(id, spv::DecorationConstant);
  }
  return id;
}

void ModuleBuilder::decorate(Id target, spv::Decoration decoration, ArrayRef<Word> operands) {
  append(decorations_, spv::OpDecorate, joined({target, decoration}, operands));
}

void ModuleBuilder::add_kernel(Id function, StringRef name, const std::set<Id>& inputs,
                               const Words& code) {
  Words operands = joined({spv::ExecutionModelKernel, function}, text_words(name));
  append_range(operands, inputs);
  append(entry_points_, spv::OpEntryPoint, operands);
  // Some drivers take a kernel's name from its entry point, and others from its debug name.
  append(names_, spv::OpName, joined({function}, text_words(name)));
  append_range(functions_, code);
}

void ModuleBuilder::add_mode(Id function, spv::ExecutionMode mode, ArrayRef<Word> operands) {
  append(modes_, spv::OpExecutionMode, joined({function, mode}, operands));
}

std::string ModuleBuilder::finish() {
  if (entry_points_.empty()) require(spv::CapabilityLinkage);  // Only a library may have none.
  Words words = {spv::MagicNumber, kVersion, 0, next_id_, 0};
  for (const spv::Capability capability : capabilities_)
    append(words, spv::OpCapability, {capability});
  for (const std::string& extension : extensions_)
    append(words, spv::OpExtension, text_words(extension));
  append(words, spv::OpExtInstImport, joined({opencl_}, text_words("OpenCL.std")));
  append(words, spv::OpMemoryModel, {spv::AddressingModelPhysical64, spv::MemoryModelOpenCL});
  append_range(words, entry_points_);
  append_range(words, modes_);
  append(words, spv::OpSource, {spv::SourceLanguageOpenCL_C, 200000});
  for (const Words* section : {&names_, &decorations_, &declarations_, &functions_})
    append_range(words, *section);
  return {reinterpret_cast<const char*>(words.data()), words.size() * sizeof(Word)};
}

}  // namespace tideline::compiler
