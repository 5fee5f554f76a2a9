#include "python/core/launch_arguments.h"

#include <algorithm>
#include <utility>

#include "python/core/array.h"
#include "python/core/errors.h"
#include "python/core/parameter.h"

namespace tideline::python {
namespace {

/// The C++ object if `object` is a `T`, which has no subclasses, and else null.
template <class T>
T* exactly(nb::handle object) {
  static const nb::handle kType = nb::type<T>();
  return object.type().is(kType) && nb::inst_ready(object) ? nb::inst_ptr<T>(object) : nullptr;
}

}  // namespace

LaunchArguments::LaunchArguments(const TypedKernel& kernel, const nb::tuple& arguments)
    : kernel_(kernel) {
  const std::size_t count = arguments.size();
  arguments_.reserve(count);
  values_.reserve(count);
  const std::vector<detail::ParameterType>& parameters = kernel.parameters;
  for (std::size_t index = 0; index < count; ++index) {
    const nb::handle argument = PyTuple_GetItem(arguments.ptr(), static_cast<Py_ssize_t>(index));
    // A `local` parameter need not have an argument.
    while (position_ < parameters.size() && parameters[position_].is_local &&
           exactly<LocalMemory>(argument) == nullptr)
      ++position_;
    parameter_ = position_ < parameters.size() ? &parameters[position_] : nullptr;
    const detail::View* const view = arguments_.emplace_back(convert(argument)).view;
    position_ += view != nullptr && view->is_tile ? 2 : 1;
  }
}

detail::Argument LaunchArguments::convert(nb::handle argument) {
  if (const auto* const access = exactly<ArrayAccess>(argument))
    return detail::kernel_argument(access->access);
  if (const auto* const array = exactly<Array>(argument))
    return {&array->view(), AccessMode::kReadWrite, array->type().element_kind(), true};
  if (is_python_number(argument)) return convert_number(argument);
  if (const auto* const local = exactly<LocalMemory>(argument))
    return detail::kernel_argument(*local);
  if (auto* const parameter = exactly<GraphParameter>(argument)) {
    if (const ElementType* const type = expected_type()) parameter->suggest(*type);
    const ElementType& type = parameter->type();
    return {.param = &parameter->info(), .value = {.size = type.size, .number = type.number()}};
  }
  if (std::optional<Scalar> value = Scalar::of_numpy(argument)) return hold(*std::move(value));
  refuse_argument("cannot take " + a_type_of(argument) +
                  (nb::hasattr(argument, "__dlpack__")
                       ? ": make a buffer of it with Runtime.wrap or Runtime.buffer"
                       : ": pass a buffer, a number, or a NumPy scalar"));
}

detail::Argument LaunchArguments::convert_number(nb::handle number) {
  const ElementType* type = expected_type();
  if (type == nullptr && parameter_ != nullptr && !parameter_->is_pointer) {
    refuse_argument("is not known to be one number, so it cannot take " + repr_of(number) +
                    ": pass a NumPy scalar of its type");
  }
  if (type == nullptr) {
    // There is no such value parameter. Tideline's own check words that, with the task's name.
    constexpr std::int64_t kAny = 0;
    const auto kind =
        PyLong_Check(number.ptr()) ? ElementType::Kind::kSigned : ElementType::Kind::kFloat;
    return hold({*ElementType::of(kind, sizeof kAny), &kAny});
  }
  std::optional<Scalar> value = Scalar::of_number(number, *type);
  if (!value) refuse_argument("cannot hold " + repr_of(number));
  return hold(*std::move(value));
}

detail::Argument LaunchArguments::hold(Scalar value) {
  const Scalar& held = values_.emplace_back(std::move(value));
  return {.value = {.bytes = held.bytes().data(),
                    .size = held.type().size,
                    .number = held.type().number()}};
}

/// Null unless the parameter is known to be one number. An integer of unknown sign counts as
/// signed.
const ElementType* LaunchArguments::expected_type() const {
  using Kind = ElementType::Kind;
  if (parameter_ == nullptr || parameter_->is_pointer || parameter_->is_local ||
      parameter_->number == KernelArgument::Number::kUnknown)
    return nullptr;
  const Kind kind = parameter_->number == KernelArgument::Number::kFloat ? Kind::kFloat
                    : parameter_->is_unsigned                            ? Kind::kUnsigned
                                                                         : Kind::kSigned;
  return ElementType::of(kind, parameter_->size);
}

void LaunchArguments::refuse_argument(const std::string& reason) const {
  std::string place =
      "argument " + std::to_string(position_ + 1) + " of kernel \"" + kernel_.kernel.name() + "\" ";
  if (parameter_ != nullptr && !parameter_->name.empty()) {
    place.append("(").append(parameter_->type_name).append(parameter_->is_pointer ? "* " : " ");
    place.append(parameter_->name).append(") ");
  }
  refuse(place + reason);
}

}  // namespace tideline::python
