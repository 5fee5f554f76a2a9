#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include <nanobind/ndarray.h>

#include <tideline/language_binding.h>

#include "python/core/interpreter.h"

namespace tideline::python {

/// A NumPy dtype that buffers and arguments can have. There is one object for each, which is never
/// freed, so types compare by address. Only the static members need the GIL.
struct ElementType {
  enum class Kind : std::uint8_t { kBool, kSigned, kUnsigned, kFloat, kBfloat, kComplex, kOther };

  /// Takes what `numpy.dtype` takes. Throws for a type that cannot be moved as bytes.
  static const ElementType& of(nb::handle dtype);
  /// These two return null if there is no such type.
  static const ElementType* of(Kind kind, std::size_t size);
  static const ElementType* of(nb::dlpack::dtype dtype);

  bool is_integer() const { return kind == Kind::kSigned || kind == Kind::kUnsigned; }
  KernelArgument::Number number() const;
  detail::ElementKind element_kind() const;
  /// Nothing for a type that DLPack cannot describe.
  std::optional<nb::dlpack::dtype> dlpack() const;

  nb::handle dtype;
  std::string name;
  Kind kind;
  std::size_t size;
  std::size_t alignment;
};

}  // namespace tideline::python
