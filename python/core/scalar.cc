#include "python/core/scalar.h"

#include <array>
#include <cmath>
#include <cstdint>
#include <cstring>

#include "python/core/errors.h"

namespace tideline::python {
namespace {

bool is_numpy_scalar(nb::handle value) {
  static const nb::handle kGeneric = imported("numpy", "generic").release();
  return PyType_IsSubtype(Py_TYPE(value.ptr()), reinterpret_cast<PyTypeObject*>(kGeneric.ptr())) !=
         0;
}

template <class To, class From>
std::optional<Scalar> if_fits(From value, const ElementType& type) {
  if (!detail::is_representable<To>(value)) return std::nullopt;
  const auto converted = static_cast<To>(value);
  return Scalar(type, &converted);
}

/// For `half` and `bfloat16`, which have no `std::numeric_limits`.
template <class To, class From>
std::optional<Scalar> if_fits_short_float(From value, const ElementType& type) {
  if (!detail::is_representable<float>(value)) return std::nullopt;
  const auto wide = static_cast<float>(value);
  const To converted = wide;
  const float result = converted;
  const bool fits = std::is_integral_v<From>
                        ? result == wide
                        : std::isinf(result) == std::isinf(wide) && (result == 0) == (wide == 0);
  return fits ? std::optional(Scalar(type, &converted)) : std::nullopt;
}

template <class Part>
std::optional<Scalar> if_fits_complex(double real, double imaginary, const ElementType& type) {
  if (!detail::is_representable<Part>(real) || !detail::is_representable<Part>(imaginary))
    return std::nullopt;
  const Part parts[] = {static_cast<Part>(real), static_cast<Part>(imaginary)};
  return Scalar(type, parts);
}

std::optional<Scalar> convert_complex(double real, double imaginary, const ElementType& type) {
  if (type.kind != ElementType::Kind::kComplex) return std::nullopt;
  return type.size == 8 ? if_fits_complex<float>(real, imaginary, type)
                        : if_fits_complex<double>(real, imaginary, type);
}

template <class From>
std::optional<Scalar> convert(From value, const ElementType& type) {
  switch (type.kind) {
    case ElementType::Kind::kBool:
      return if_fits<bool>(value, type);
    case ElementType::Kind::kSigned:
      return type.size == 1   ? if_fits<std::int8_t>(value, type)
             : type.size == 2 ? if_fits<std::int16_t>(value, type)
             : type.size == 4 ? if_fits<std::int32_t>(value, type)
                              : if_fits<std::int64_t>(value, type);
    case ElementType::Kind::kUnsigned:
      return type.size == 1   ? if_fits<std::uint8_t>(value, type)
             : type.size == 2 ? if_fits<std::uint16_t>(value, type)
             : type.size == 4 ? if_fits<std::uint32_t>(value, type)
                              : if_fits<std::uint64_t>(value, type);
    case ElementType::Kind::kFloat:
      return type.size == 2   ? if_fits_short_float<half>(value, type)
             : type.size == 4 ? if_fits<float>(value, type)
                              : if_fits<double>(value, type);
    case ElementType::Kind::kBfloat:
      return if_fits_short_float<bfloat16>(value, type);
    default:
      return convert_complex(static_cast<double>(value), 0, type);
  }
}

std::optional<Scalar> convert_integer(PyObject* number, const ElementType& type) {
  int overflow = 0;
  const long long value = PyLong_AsLongLongAndOverflow(number, &overflow);
  if (overflow == 0) return convert(value, type);
  const unsigned long long large = PyLong_AsUnsignedLongLong(number);
  if (PyErr_Occurred() == nullptr) return convert(large, type);
  PyErr_Clear();
  // Beyond 64 bits, only a floating-point type can hold it.
  const double huge = PyLong_AsDouble(number);
  PyErr_Clear();
  if (!nb::float_(huge).equal(nb::handle(number))) return std::nullopt;
  return convert(huge, type);
}

}  // namespace

bool is_python_number(nb::handle value) {
  PyObject* const object = value.ptr();
  if (PyFloat_CheckExact(object) || PyLong_Check(object)) return true;
  return (PyFloat_Check(object) || PyComplex_Check(object)) && !is_numpy_scalar(value);
}

std::optional<Scalar> Scalar::of_number(nb::handle number, const ElementType& type) {
  PyObject* const object = number.ptr();
  if (PyFloat_Check(object)) return convert(PyFloat_AsDouble(object), type);
  if (PyLong_Check(object)) return convert_integer(object, type);
  return convert_complex(PyComplex_RealAsDouble(object), PyComplex_ImagAsDouble(object), type);
}

std::optional<Scalar> Scalar::of_numpy(nb::handle value) {
  if (!is_numpy_scalar(value)) return std::nullopt;
  const ElementType& type = ElementType::of(value.attr("dtype"));
  return Scalar(type, nb::bytes(value.attr("tobytes")()).c_str());
}

Scalar Scalar::of(nb::handle value, const ElementType& type, const char* place) {
  const bool is_number = is_python_number(value);
  std::optional<Scalar> scalar = is_number ? of_number(value, type) : of_numpy(value);
  if (scalar && scalar->type_ == &type) return *std::move(scalar);
  refuse(std::string(place) + " has the type " + type.name + ", " +
         (is_number ? "which cannot hold " + repr_of(value)
                    : "but " + a_type_of(value) + " was given"));
}

std::optional<std::size_t> Scalar::as_size() const {
  if (!type_->is_integer()) return std::nullopt;
  const bool is_negative =
      type_->kind == ElementType::Kind::kSigned && static_cast<signed char>(bytes_.back()) < 0;
  std::size_t value = is_negative ? ~std::size_t{0} : 0;
  std::memcpy(&value, bytes_.data(), bytes_.size());
  return value;
}

nb::object Scalar::to_numpy() const {
  return imported("numpy", "frombuffer")(nb::bytes(bytes_.data(), bytes_.size()), type_->dtype)[0];
}

}  // namespace tideline::python
