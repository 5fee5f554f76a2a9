#include "python/core/element_type.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "python/core/errors.h"

namespace tideline::python {
namespace {

using TypeKind = ElementType::Kind;
using DlpackCode = nb::dlpack::dtype_code;

struct NumberKind {
  TypeKind kind;
  char letter;  ///< NumPy's `dtype.kind`.
  DlpackCode code;
  std::size_t least_size;
  std::size_t most_size;

  bool has(std::size_t size) const {
    return size >= least_size && size <= most_size && std::has_single_bit(size);
  }
};

/// In the order of `ElementType::Kind`.
constexpr NumberKind kNumberKinds[] = {
    {TypeKind::kBool, 'b', DlpackCode::Bool, 1, 1},
    {TypeKind::kSigned, 'i', DlpackCode::Int, 1, 8},
    {TypeKind::kUnsigned, 'u', DlpackCode::UInt, 1, 8},
    {TypeKind::kFloat, 'f', DlpackCode::Float, 2, 8},
    {TypeKind::kBfloat, 0, DlpackCode::Bfloat, 2, 2},
    {TypeKind::kComplex, 'c', DlpackCode::Complex, 8, 16},
};

nb::object bfloat16_dtype() { return imported("tideline._types", "bfloat16"); }

ElementType describe(nb::handle dtype) {
  ElementType type{dtype, str_of(dtype), TypeKind::kOther,
                   nb::cast<std::size_t>(dtype.attr("itemsize")),
                   nb::cast<std::size_t>(dtype.attr("alignment"))};
  const char* const flaw = nb::cast<bool>(dtype.attr("hasobject"))   ? "holds Python objects"
                           : !nb::cast<bool>(dtype.attr("isnative")) ? "is not in native byte order"
                           : type.size == 0                          ? "has no size"
                           : !dtype.attr("subdtype").is_none()       ? "is an array itself"
                                                                     : nullptr;
  if (flaw != nullptr) refuse("the dtype " + type.name + " cannot be used: it " + flaw);

  // The second is the type of the package ml_dtypes.
  if (dtype.equal(bfloat16_dtype()) || type.name == "bfloat16")
    return {dtype, "bfloat16", TypeKind::kBfloat, 2, 2};
  const char letter = str_of(dtype.attr("kind")).front();
  for (const NumberKind& number : kNumberKinds) {
    if (number.letter == letter && number.has(type.size)) type.kind = number.kind;
  }
  return type;
}

}  // namespace

const ElementType& ElementType::of(nb::handle dtype) {
  static PyObject* const kKnown = PyDict_New();
  static const nb::handle kDtype = imported("numpy", "dtype").release();
  nb::object key = nb::borrow(dtype);
  if (!nb::isinstance(dtype, kDtype)) {
    try {
      key = kDtype(dtype);
    } catch (const nb::python_error& error) {
      refuse_as("Error", repr_of(dtype) + " is not a NumPy dtype", error.value());
    }
  }
  if (PyObject* const known = PyDict_GetItem(kKnown, key.ptr()))
    return *static_cast<const ElementType*>(PyLong_AsVoidPtr(known));
  auto* const type = new ElementType(describe(key));
  nb::borrow<nb::dict>(kKnown)[key] = nb::steal(PyLong_FromVoidPtr(type));
  key.release();
  return *type;
}

const ElementType* ElementType::of(Kind kind, std::size_t size) {
  static const ElementType* known[std::size(kNumberKinds)][17] = {};
  const auto index = static_cast<std::size_t>(kind);
  if (kind == Kind::kOther || !kNumberKinds[index].has(size)) return nullptr;
  const ElementType*& type = known[index][size];
  if (type == nullptr) {
    const std::string code = kNumberKinds[index].letter + std::to_string(size);
    type = &of(kind == Kind::kBfloat ? bfloat16_dtype() : nb::str(code.c_str()));
  }
  return type;
}

const ElementType* ElementType::of(nb::dlpack::dtype dtype) {
  const auto* const number =
      std::ranges::find(kNumberKinds, static_cast<DlpackCode>(dtype.code), &NumberKind::code);
  if (number == std::end(kNumberKinds) || dtype.lanes != 1 || dtype.bits % 8 != 0) return nullptr;
  return of(number->kind, dtype.bits / 8);
}

KernelArgument::Number ElementType::number() const {
  if (kind == Kind::kComplex || kind == Kind::kOther) return KernelArgument::Number::kUnknown;
  return kind == Kind::kFloat ? KernelArgument::Number::kFloat : KernelArgument::Number::kInteger;
}

detail::ElementKind ElementType::element_kind() const {
  return kind == Kind::kUnsigned && size == 1 ? detail::kElementKindOf<unsigned char>
                                              : static_cast<detail::ElementKind>(number());
}

std::optional<nb::dlpack::dtype> ElementType::dlpack() const {
  if (kind == Kind::kOther) return std::nullopt;
  return nb::dlpack::dtype{
      static_cast<std::uint8_t>(kNumberKinds[static_cast<std::size_t>(kind)].code),
      static_cast<std::uint8_t>(8 * size), 1};
}

}  // namespace tideline::python
