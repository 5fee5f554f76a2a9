#include "devices/backends/level_zero/kernels/spirv.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <map>
#include <set>
#include <span>
#include <utility>

#include <elf.h>
#include <spirv/unified1/spirv.hpp11>

#include "base/arithmetic.h"
#include "base/errors.h"

namespace tideline::level_zero {
namespace {

using Word = std::uint32_t;
using Id = Word;
using Kind = backend::Parameter::Kind;

constexpr std::size_t kHeaderWords = 5;
/// Far above any device's limit on arguments, and low enough that no sum of sizes overflows.
constexpr std::size_t kLargestValue = std::size_t{1} << 30;
/// The limit that the SPIR-V specification sets.
constexpr std::size_t kMostParameters = 255;

struct Type {
  std::size_t size = 0;  ///< 0 if a value of it cannot be an argument.
  std::size_t alignment = 1;
  std::optional<spv::StorageClass> storage = {};  ///< Set for pointers, as is the next.
  Id pointee = 0;
  KernelArgument::Number number = KernelArgument::Number::kUnknown;
};

struct FunctionParameter {
  Id id;
  Id type;
};

/// One pass over the instructions. A type comes after its parts and its decorations, so its layout
/// follows from what is known by then, and nothing recurses.
class Reader {
 public:
  explicit Reader(std::string_view name) : name_(name) {}

  SpirvModule read(std::span<const Word> words) && {
    module_.major_version = (words[1] >> 16) & 0xff;
    module_.minor_version = (words[1] >> 8) & 0xff;
    for (words = words.subspan(kHeaderWords); !words.empty();) {
      const std::size_t length = words[0] >> spv::WordCountShift;
      if (length == 0 || length > words.size()) malformed("an instruction is cut off");
      operands_ = words.subspan(1, length - 1);
      visit(static_cast<spv::Op>(words[0] & spv::OpCodeMask));
      words = words.subspan(length);
    }
    if (!has_memory_model_ || in_function_) malformed("it is cut off");
    for (auto& [function, name] : entry_points_) {
      module_.kernels.push_back(describe_kernel(function, std::move(name)));
    }
    return std::move(module_);
  }

 private:
  [[noreturn]] void malformed(const char* why) const {
    throw_invalid("{} is not valid SPIR-V: {}", name_, why);
  }

  template <class T = Word>
  T operand(std::size_t index) const {
    if (index >= operands_.size()) malformed("an instruction lacks an operand");
    // A larger word would be out of the range of the enumerations.
    return static_cast<T>(std::is_enum_v<T> ? operands_[index] & 0x7fffffff : operands_[index]);
  }

  std::string string_operand(std::size_t index) const {
    std::string text;
    for (;; ++index) {
      const Word word = operand(index);
      for (int shift = 0; shift < 32; shift += 8) {
        const auto character = static_cast<char>(word >> shift);
        if (character == '\0') return text;
        text += character;
      }
    }
  }

  Type type(Id id) const {
    const auto found = types_.find(id);
    return found == types_.end() ? Type{} : found->second;
  }

  void visit(spv::Op op) {
    switch (op) {
      case spv::Op::OpCapability:
        module_.uses_fp64 |= operand<spv::Capability>(0) == spv::Capability::Float64;
        break;
      case spv::Op::OpMemoryModel:
        if (operand<spv::AddressingModel>(0) != spv::AddressingModel::Physical64 ||
            operand<spv::MemoryModel>(1) != spv::MemoryModel::OpenCL) {
          throw_invalid(
              "{} is not SPIR-V for 64-bit OpenCL kernels; compile it for the target spirv64",
              name_);
        }
        has_memory_model_ = true;
        break;
      case spv::Op::OpEntryPoint:
        if (operand<spv::ExecutionModel>(0) == spv::ExecutionModel::Kernel) {
          entry_points_.emplace_back(operand(1), string_operand(2));
        }
        break;
      case spv::Op::OpExecutionMode:
        if (operand<spv::ExecutionMode>(1) == spv::ExecutionMode::LocalSize) {
          group_sizes_[operand(0)] = {operand(2), operand(3), operand(4)};
        }
        break;
      case spv::Op::OpDecorate:
        decorate();
        break;
      case spv::Op::OpGroupDecorate:
        decorate_group();
        break;
      case spv::Op::OpConstant:
        constants_[operand(1)] =
            operand(2) | (operands_.size() > 3 ? std::uint64_t{operand(3)} << 32 : 0);
        break;
      case spv::Op::OpSpecConstant:
      case spv::Op::OpSpecConstantTrue:
      case spv::Op::OpSpecConstantFalse:
        if (const auto id = constant_ids_.find(operand(1)); id != constant_ids_.end()) {
          // A boolean is given as one byte.
          module_.constant_sizes[id->second] = std::max<std::size_t>(type(operand(0)).size, 1);
        }
        break;
      case spv::Op::OpFunction:
        function_ = operand(1);
        functions_[function_].clear();
        in_function_ = true;
        break;
      case spv::Op::OpFunctionParameter:
        functions_[function_].push_back({.id = operand(1), .type = operand(0)});
        break;
      case spv::Op::OpFunctionEnd:
        in_function_ = false;
        break;
      default:
        if (const std::optional<Type> defined = define_type(op)) types_[operand(0)] = *defined;
    }
  }

  void decorate() {
    const auto decoration = operand<spv::Decoration>(1);
    if (decoration == spv::Decoration::SpecId) constant_ids_[operand(0)] = operand(2);
    if (decoration == spv::Decoration::CPacked) packed_.insert(operand(0));
    if (decoration == spv::Decoration::FuncParamAttr &&
        operand<spv::FunctionParameterAttribute>(2) == spv::FunctionParameterAttribute::ByVal) {
      by_value_.insert(operand(0));
    }
  }

  void decorate_group() {
    const Id group = operand(0);
    for (std::set<Id>* decorated : {&packed_, &by_value_}) {
      if (decorated->contains(group)) decorated->insert(operands_.begin() + 1, operands_.end());
    }
  }

  /// Lays a type out as OpenCL C does.
  std::optional<Type> define_type(spv::Op op) const {
    switch (op) {
      case spv::Op::OpTypeInt:
      case spv::Op::OpTypeFloat: {
        const Word bits = operand(1);
        if (bits < 8 || bits > 64 || !std::has_single_bit(bits)) return Type{};
        // C++ has no type for a half, which comes as the bits of one.
        using enum KernelArgument::Number;
        const auto number = op == spv::Op::OpTypeInt ? kInteger : bits > 16 ? kFloat : kUnknown;
        return Type{.size = bits / 8, .alignment = bits / 8, .number = number};
      }
      case spv::Op::OpTypeVector: {
        const Type element = type(operand(1));
        if (element.size == 0 || element.size > 8 || operand(2) > 16) return Type{};
        const std::size_t size = element.size * std::bit_ceil(operand(2));  // 3 take the room of 4.
        return Type{size, size};
      }
      case spv::Op::OpTypeArray: {
        const Type element = type(operand(1));
        const auto length = constants_.find(operand(2));
        if (length == constants_.end()) return Type{};
        const std::size_t size = checked_multiply_add(element.size, length->second).value_or(0);
        return size > kLargestValue ? Type{} : Type{size, element.alignment};
      }
      case spv::Op::OpTypeStruct:
        return define_struct();
      case spv::Op::OpTypeForwardPointer:
        return Type{8, 8, operand<spv::StorageClass>(1)};
      case spv::Op::OpTypePointer:
        return Type{8, 8, operand<spv::StorageClass>(1), operand(2)};
      default:
        return std::nullopt;
    }
  }

  Type define_struct() const {
    const bool packed = packed_.contains(operand(0));
    Type whole;
    for (const Id id : operands_.subspan(1)) {
      const Type member = type(id);
      if (member.size == 0) return {};
      const std::size_t alignment = packed ? 1 : member.alignment;
      whole.size = round_up(whole.size, alignment) + member.size;
      whole.alignment = std::max(whole.alignment, alignment);
    }
    whole.size = round_up(whole.size, whole.alignment);
    return whole.size > kLargestValue ? Type{} : whole;
  }

  /// How a parameter is passed, and the type of the bytes that are. Nothing if it cannot be.
  std::optional<std::pair<Kind, Type>> classify(const FunctionParameter& parameter) const {
    Type passed = type(parameter.type);
    if (passed.storage == spv::StorageClass::Workgroup)
      return {
          {Kind::kLocal, Type{sizeof(compiler::LocalArgument), alignof(compiler::LocalArgument)}}};
    if (passed.storage == spv::StorageClass::Function) {
      if (!by_value_.contains(parameter.id)) return std::nullopt;
      passed = type(passed.pointee);
    } else if (passed.storage) {
      return {{Kind::kPointer, passed}};
    }
    if (passed.size == 0) return std::nullopt;
    return {{Kind::kValue, passed}};
  }

  SpirvKernel describe_kernel(Id function, std::string name) const {
    const auto found = functions_.find(function);
    if (found == functions_.end()) malformed("a kernel has no code");
    if (found->second.size() > kMostParameters) malformed("a kernel has over 255 parameters");
    SpirvKernel kernel{.name = std::move(name)};
    for (const FunctionParameter& parameter : found->second) {
      const auto passing = classify(parameter);
      if (!passing) {
        throw_invalid(
            "{}: parameter {} of kernel \"{}\" is not a number, a vector, a struct or a pointer",
            name_, kernel.parameters.size(), kernel.name);
      }
      const auto& [kind, passed] = *passing;
      const std::size_t offset = round_up(kernel.argument_bytes, passed.alignment);
      kernel.parameters.push_back({kind, passed.size, offset, passed.number});
      kernel.argument_bytes = offset + passed.size;
    }
    if (const auto size = group_sizes_.find(function); size != group_sizes_.end()) {
      kernel.required_group_size = size->second;
    }
    return kernel;
  }

  std::string_view name_;
  std::span<const Word> operands_;  // Of the instruction being visited.
  SpirvModule module_;
  bool has_memory_model_ = false;
  bool in_function_ = false;
  Id function_ = 0;
  std::vector<std::pair<Id, std::string>> entry_points_;
  std::map<Id, Dim3> group_sizes_;
  std::set<Id> packed_;
  std::set<Id> by_value_;
  std::map<Id, std::uint64_t> constants_;
  std::map<Id, Word> constant_ids_;
  std::map<Id, Type> types_;
  std::map<Id, std::vector<FunctionParameter>> functions_;
};

/// The `T` at `offset`, if `bytes` reach that far.
template <class T>
std::optional<T> read_at(std::string_view bytes, std::size_t offset) {
  if (offset > bytes.size() || bytes.size() - offset < sizeof(T)) return std::nullopt;
  T value;
  std::memcpy(&value, bytes.data() + offset, sizeof(T));
  return value;
}

}  // namespace

SpirvModule read_spirv(std::string_view bytes, std::string_view name) {
  if (read_at<Word>(bytes, 0) != spv::MagicNumber) {
    throw_invalid("{} is not SPIR-V: it does not start with the number {:#010x}", name,
                  spv::MagicNumber);
  }
  if (bytes.size() % sizeof(Word) != 0 || bytes.size() < kHeaderWords * sizeof(Word)) {
    throw_invalid("{} is not valid SPIR-V: it is cut off", name);
  }
  std::vector<Word> words(bytes.size() / sizeof(Word));
  std::memcpy(words.data(), bytes.data(), bytes.size());
  return Reader(name).read(words);
}

std::string_view embedded_spirv(std::string_view binary, std::string_view name) {
  const auto header = read_at<Elf64_Ehdr>(binary, 0);
  if (!header || !binary.starts_with(ELFMAG) || header->e_ident[EI_CLASS] != ELFCLASS64 ||
      header->e_shoff > binary.size()) {
    throw_invalid("{} is not a native Level Zero module for one device: it is no 64-bit ELF file",
                  name);
  }
  for (std::size_t index = 0; index < header->e_shnum; ++index) {
    const auto section = read_at<Elf64_Shdr>(binary, header->e_shoff + index * sizeof(Elf64_Shdr));
    if (section && read_at<Word>(binary, section->sh_offset) == spv::MagicNumber &&
        section->sh_size >= kHeaderWords * sizeof(Word)) {
      return binary.substr(section->sh_offset, section->sh_size);
    }
  }
  throw_invalid(
      "{} holds no SPIR-V to read its kernels' parameters from; build it without -exclude_ir",
      name);
}

}  // namespace tideline::level_zero
