#include "python/core/parameter.h"

#include <cstdint>
#include <limits>
#include <utility>

#include "python/core/errors.h"

namespace tideline::python {

GraphParameter::GraphParameter(const Graph& graph, nb::object value, std::optional<std::size_t> max,
                               nb::handle dtype)
    : value_(std::move(value)), max_(max), is_python_number_(python::is_python_number(value_)) {
  // The typed call checks the bound.
  if (max_) graph.param(to_count(value_, "the default of a bounded parameter"), *max_);
  if (!dtype.is_none()) {
    suggest(ElementType::of(dtype));
  } else if (const std::optional<Scalar> scalar = Scalar::of_numpy(value_)) {
    suggest(scalar->type());
  } else if (!is_python_number_) {
    refuse("a parameter is a number or a NumPy scalar, but " + a_type_of(value_) + " was given");
  }
}

GraphParameter::GraphParameter(const Param<std::uint32_t>& round)
    : is_python_number_(true),
      type_(ElementType::of(ElementType::Kind::kUnsigned, sizeof(std::uint32_t))),
      info_(detail::Internals::info(round)) {}

void GraphParameter::suggest(const ElementType& type) {
  if (type_ != nullptr) return;
  if (max_ && !type.is_integer()) refuse("a bounded parameter cannot have the type " + type.name);
  const Scalar value = Scalar::of(value_, type, "the parameter");
  info_ = detail::make_param(value.bytes().data(), type.size, max_);
  type_ = &type;
}

const ElementType& GraphParameter::type() {
  if (type_ != nullptr) return *type_;
  using Kind = ElementType::Kind;
  PyObject* const value = value_.ptr();
  // A bounded count usually goes to a kernel's `int` as well.
  const bool is_small = max_ && *max_ <= std::numeric_limits<std::int32_t>::max();
  suggest(*(PyBool_Check(value)    ? ElementType::of(Kind::kBool, 1)
            : PyLong_Check(value)  ? ElementType::of(Kind::kSigned, is_small ? 4 : 8)
            : PyFloat_Check(value) ? ElementType::of(Kind::kFloat, 8)
                                   : ElementType::of(Kind::kComplex, 16)));
  return *type_;
}

const detail::ParamRef& GraphParameter::info() {
  type();
  return info_;
}

Size GraphParameter::as_size() {
  if (!type().is_integer()) refuse("a parameter of the type " + type_->name + " is no size");
  Size size = 0;
  size.param = info_;
  size.is_signed = type_->kind == ElementType::Kind::kSigned;
  return size;
}

Substitution GraphParameter::bind(nb::handle value) {
  if (!nb::isinstance<GraphParameter>(value)) {
    const Scalar scalar = Scalar::of(value, type(), "the parameter");
    return {.param = info_,
            .value = detail::make_param(scalar.bytes().data(), type_->size, scalar.as_size())};
  }
  auto& outer = nb::cast<GraphParameter&>(value);
  outer.suggest(type());
  if (outer.type_ != type_) {
    refuse("a parameter of the type " + type_->name + " cannot be bound to one of the type " +
           outer.type_->name);
  }
  return {.param = info_, .value = outer.info_};
}

std::size_t to_count(nb::handle value, const char* place) {
  const Py_ssize_t count = PyNumber_AsSsize_t(value.ptr(), PyExc_OverflowError);
  if (count >= 0) return static_cast<std::size_t>(count);
  PyErr_Clear();
  refuse(std::string(place) + " must be an integer from 0 to 2**63 - 1, but is " + repr_of(value));
}

Size to_size(nb::handle value, const char* place) {
  if (!PyLong_CheckExact(value.ptr()) && nb::isinstance<GraphParameter>(value))
    return nb::cast<GraphParameter&>(value).as_size();
  return to_count(value, place);
}

}  // namespace tideline::python
