#pragma once

#include <span>
#include <vector>

#include <tideline/language_binding.h>

#include "python/core/scalar.h"

namespace tideline::python {

/// Python's `Kernel`.
struct TypedKernel {
  Kernel kernel;
  std::vector<detail::ParameterType> parameters;
};

/// The arguments of a launch. They refer to the Python objects, which must outlive them.
class LaunchArguments {
 public:
  LaunchArguments(const TypedKernel& kernel, const nb::tuple& arguments);
  LaunchArguments(const LaunchArguments&) = delete;
  LaunchArguments& operator=(const LaunchArguments&) = delete;

  std::span<const detail::Argument> span() const { return arguments_; }

 private:
  detail::Argument convert(nb::handle argument);
  detail::Argument convert_number(nb::handle number);
  detail::Argument hold(Scalar value);
  const ElementType* expected_type() const;
  [[noreturn]] void refuse_argument(const std::string& reason) const;

  const TypedKernel& kernel_;
  const detail::ParameterType* parameter_ = nullptr;  // For the next argument; null if too many.
  std::size_t position_ = 0;                          // Of that parameter, from 0.
  std::vector<detail::Argument> arguments_;
  std::vector<Scalar> values_;  // It never grows beyond its capacity, so its bytes stay in place.
};

}  // namespace tideline::python
