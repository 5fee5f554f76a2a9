#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include <tideline/graph.h>

#include "python/core/scalar.h"

namespace tideline::python {

/// A graph's `Param`. If its default is a Python number and no type is given, its first use gives
/// it a type. Needs the GIL.
class GraphParameter {
 public:
  /// `dtype` may be None.
  GraphParameter(const Graph& graph, nb::object value, std::optional<std::size_t> max,
                 nb::handle dtype);
  /// For `Graph::round`.
  explicit GraphParameter(const Param<std::uint32_t>& round);

  /// Whether a `call` gets a Python number, and not a NumPy scalar.
  bool is_python_number() const { return is_python_number_; }

  /// Gives the parameter `type`, unless it has one. Throws if the default does not fit.
  void suggest(const ElementType& type);

  /// These give the parameter the natural type of its default, unless it has one.
  const ElementType& type();
  const detail::ParamRef& info();
  Size as_size();

  /// `value` is a number, or a parameter of the enclosing graph.
  Substitution bind(nb::handle value);

 private:
  nb::object value_;
  std::optional<std::size_t> max_;
  bool is_python_number_;
  const ElementType* type_ = nullptr;
  detail::ParamRef info_;
};

/// A non-negative integer. Throws for anything else, naming `place`.
std::size_t to_count(nb::handle value, const char* place);

/// The same, or an integer parameter.
Size to_size(nb::handle value, const char* place);

}  // namespace tideline::python
