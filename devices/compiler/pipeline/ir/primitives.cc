#include "devices/compiler/pipeline/ir/primitives.h"

#include <array>

#include <llvm/IR/ConstantRange.h>

#include "devices/compiler/pipeline/ir/errors.h"

namespace tideline::compiler {
namespace {

constexpr StringLiteral kPrimitivePrefix = "__tl_";
constexpr std::uint64_t kMostItemsInGroup = 1 << 11;
constexpr std::uint64_t kMostGroups = std::uint64_t{1} << 32;
constexpr std::uint64_t kMostItems = kMostItemsInGroup * kMostGroups;

struct PrimitiveInfo {
  StringLiteral name;
  std::uint64_t least = 0;  ///< Its values lie from here up to `end`, if that is not 0.
  std::uint64_t end = 0;
};

constexpr std::array<PrimitiveInfo, 19> kPrimitives = {{
    {"global_id", 0, kMostItems},
    {"local_id", 0, kMostItemsInGroup},
    {"group_id", 0, kMostGroups},
    {"global_size", 1, kMostItems},
    {"local_size", 1, kMostItemsInGroup + 1},
    {"enqueued_size", 1, kMostItemsInGroup + 1},
    {"group_count", 1, kMostGroups},
    {"thread_id", 0, kMostItemsInGroup},
    {"block_id", 0, kMostGroups},
    {"block_size", 1, kMostItemsInGroup + 1},
    {"block_count", 1, kMostGroups},
    {"dimensions", 1, 4},
    {"implicit"},
    {"scratch"},
    {"local_memory"},
    {"narrow_global_id"},
    {"item_index", 0, kMostItemsInGroup},
    {"workspace"},
    {"barrier"},
}};
static_assert(kPrimitives.size() == static_cast<std::size_t>(Primitive::kBarrier) + 1);

const PrimitiveInfo& info_of(Primitive primitive) {
  return kPrimitives[static_cast<std::size_t>(primitive)];
}

std::optional<Primitive> primitive_named(StringRef name) {
  if (!name.consume_front(kPrimitivePrefix)) return std::nullopt;
  const auto* found = find_if(kPrimitives, [&](const auto& info) { return info.name == name; });
  if (found == kPrimitives.end()) return std::nullopt;
  return static_cast<Primitive>(found - kPrimitives.begin());
}

Type* result_type(IRBuilderBase& builder, Primitive primitive) {
  switch (primitive) {
    case Primitive::kScratch:
    case Primitive::kLocalMemory:
      return builder.getPtrTy(kLocal);
    case Primitive::kWorkspace:
      return builder.getPtrTy();
    case Primitive::kNarrowGlobalId:
      return builder.getInt32Ty();
    case Primitive::kBarrier:
      return builder.getVoidTy();
    default:
      return builder.getInt64Ty();
  }
}

void describe(Function& function, bool is_pure) {
  function.setAttributes({});
  function.setDoesNotThrow();
  function.setWillReturn();
  if (is_pure) {
    function.setDoesNotAccessMemory();
    function.setNoSync();
  } else {
    function.setConvergent();
  }
  for (User* user : function.users()) cast<CallInst>(user)->setAttributes({});
}

void describe(Function& function, Primitive primitive) {
  describe(function, primitive != Primitive::kBarrier);
  if (primitive == Primitive::kBarrier) return;
  function.setSpeculatable();
  // Two calls that differ in an operand must not become one call with a choice of operands.
  function.addFnAttr(Attribute::NoMerge);
  function.addRetAttr(Attribute::NoUndef);
  if (const PrimitiveInfo& info = info_of(primitive); info.end != 0)
    function.addRangeRetAttr({APInt(64, info.least), APInt(64, info.end)});
}

}  // namespace

std::optional<External> external_of(const Function& function) {
  StringRef name = function.getName();
  if (!name.consume_front(kExternalPrefix)) return std::nullopt;
  const auto [stem, type] = name.split('.');
  return External{stem, type};
}

std::optional<Primitive> primitive_of(const Value* value) {
  const auto* call = dyn_cast<CallInst>(value);
  const Function* callee = call != nullptr ? call->getCalledFunction() : nullptr;
  return callee != nullptr ? primitive_named(callee->getName()) : std::nullopt;
}

unsigned operand_of(const Value* call, unsigned index) {
  const auto* operand = dyn_cast<ConstantInt>(cast<CallInst>(call)->getArgOperand(index));
  if (operand == nullptr) fail("internal error: an operand of a primitive is not constant");
  return static_cast<unsigned>(operand->getZExtValue());
}

CallInst* call_primitive(IRBuilderBase& builder, Primitive primitive, ArrayRef<unsigned> operands) {
  Module& module = *builder.GetInsertBlock()->getModule();
  const std::string name = (kPrimitivePrefix + info_of(primitive).name).str();
  Function* function = module.getFunction(name);
  if (function == nullptr) {
    const SmallVector<Type*> types(operands.size(), builder.getInt32Ty());
    function = Function::Create(FunctionType::get(result_type(builder, primitive), types, false),
                                Function::ExternalLinkage, name, module);
    describe(*function, primitive);
  }
  SmallVector<Value*> values;
  for (const unsigned operand : operands) values.push_back(builder.getInt32(operand));
  return builder.CreateCall(function, values);
}

Value* call_implicit(IRBuilderBase& builder, ImplicitArgument::Kind kind, unsigned index) {
  return call_primitive(builder, Primitive::kImplicit, {static_cast<unsigned>(kind), index});
}

std::vector<CallInst*> calls_of(Function& function, Primitive primitive) {
  std::vector<CallInst*> calls = all_of_type<CallInst>(function);
  std::erase_if(calls, [&](const CallInst* call) { return primitive_of(call) != primitive; });
  return calls;
}

void lower_primitive(Function& function, Primitive primitive,
                     function_ref<Value*(IRBuilderBase&, CallInst*)> lower) {
  for (CallInst* call : calls_of(function, primitive)) {
    IRBuilder<> builder(call);
    if (Value* value = lower(builder, call)) replace(call, value);
  }
}

void describe_primitives(Module& module) {
  for (Function& function : module) {
    if (const std::optional<Primitive> primitive = primitive_named(function.getName())) {
      describe(function, *primitive);
    } else if (external_of(function)) {
      describe(function, function.doesNotAccessMemory());
    }
  }
}

}  // namespace tideline::compiler
