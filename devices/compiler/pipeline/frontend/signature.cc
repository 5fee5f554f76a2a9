#include "devices/compiler/pipeline/frontend/signature.h"

#include <algorithm>

#include <clang/AST/ASTContext.h>
#include <clang/AST/Attr.h>
#include <clang/AST/Decl.h>

namespace tideline::compiler {
namespace {

/// What prelude.cl makes of the name `main`.
constexpr llvm::StringLiteral kMainStandIn = "__tl_main";

std::uint32_t size_of(const clang::ASTContext& context, clang::QualType type) {
  if (type->isIncompleteType()) return 0;
  return static_cast<std::uint32_t>(context.getTypeSizeInChars(type).getQuantity());
}

DataType describe_type(const clang::ASTContext& context, clang::QualType type) {
  clang::QualType scalar = context.getBaseElementType(type).getAtomicUnqualifiedType();
  if (const auto* vector = scalar->getAs<clang::VectorType>()) scalar = vector->getElementType();
  const NumberKind number = scalar->isRealFloatingType()            ? NumberKind::kFloat
                            : scalar->isIntegralOrEnumerationType() ? NumberKind::kInteger
                                                                    : NumberKind::kOther;
  const auto alignment =
      type->isIncompleteType() ? 1 : context.getTypeAlignInChars(type).getQuantity();
  return {type.getUnqualifiedType().getAsString(context.getPrintingPolicy()),
          size_of(context, type),
          size_of(context, scalar),
          static_cast<std::uint32_t>(alignment),
          number,
          scalar->isSignedIntegerOrEnumerationType()};
}

ParameterDescription describe_parameter(const clang::ParmVarDecl& declaration) {
  using Kind = ParameterDescription::Kind;
  const clang::ASTContext& context = declaration.getASTContext();
  const clang::QualType type = declaration.getType();
  const std::string name = declaration.getNameAsString();
  if (!type->isPointerType()) return {name, Kind::kValue, describe_type(context, type)};
  const clang::QualType pointee = type->getPointeeType();
  const clang::LangAS space = pointee.getAddressSpace();
  return {name, space == clang::LangAS::opencl_local ? Kind::kLocal : Kind::kPointer,
          describe_type(context, pointee),
          pointee.isConstant(context) || space == clang::LangAS::opencl_constant};
}

}  // namespace

KernelDescription describe_signature(const clang::FunctionDecl& kernel) {
  const clang::ASTContext& context = kernel.getASTContext();
  KernelDescription result{.name =
                               kernel.getName() == kMainStandIn ? "main" : kernel.getName().str()};
  for (const clang::ParmVarDecl* declaration : kernel.parameters()) {
    ParameterDescription& parameter =
        result.parameters.emplace_back(describe_parameter(*declaration));
    const auto alignment = context.getTypeAlignInChars(declaration->getType()).getQuantity();
    parameter.offset = static_cast<std::uint32_t>(llvm::alignTo(result.argument_bytes, alignment));
    result.argument_bytes = parameter.offset + parameter.size();
  }
  // No driver takes a block of no bytes.
  result.argument_bytes = std::max(result.argument_bytes, 1u);
  if (const auto* required = kernel.getAttr<clang::ReqdWorkGroupSizeAttr>()) {
    const auto value = [&](const clang::Expr* size) {
      return static_cast<std::uint32_t>(size->EvaluateKnownConstInt(context).getZExtValue());
    };
    result.required_group_size = {value(required->getXDim()), value(required->getYDim()),
                                  value(required->getZDim())};
  }
  return result;
}

}  // namespace tideline::compiler
