#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <variant>
#include <vector>

#include <tideline/basic_builder.h>

#include "python/core/layout.h"

namespace tideline::python {

/// Python's `NativeContext`, which may outlive the call.
struct NativeQueue {
  DeviceSpec device;
  std::uintptr_t handle;  ///< The stream or the command list; 0 on `cpu` and `sim`.
};

/// The closure of a task that calls a Python function. Only the constructor needs the GIL.
class PythonCall {
 public:
  struct Options {
    bool is_native = false;
    bool runs_once = true;
    /// If set, it receives the function's value.
    std::shared_ptr<Kept> result = nullptr;
  };

  /// Appends each view and parameter among `arguments` to `declared`. Those entries refer to the
  /// Python objects.
  PythonCall(nb::handle function, const nb::tuple& arguments, Options options,
             std::vector<detail::Argument>& declared);

  const detail::ClosureType& type() const;
  void operator()(const detail::Binding* bindings, NativeContext* context);

 private:
  struct ViewOperand {
    Layout layout;
    bool is_read_only;
    bool is_window;
    bool is_temporary;  // A snapshot or a partial result of an eager task.
    std::weak_ptr<void> storage;
  };
  struct ParameterOperand {
    const ElementType* type;
    bool is_python_number;
  };
  struct Operand {
    std::size_t position;
    std::variant<ViewOperand, ParameterOperand> what;
  };

  static nb::object argument_for(const Operand& operand, const detail::Binding& binding,
                                 const NativeContext* context);
  void call(const detail::Binding* bindings, NativeContext* context) const;

  Options options_;
  Kept function_;
  Kept constants_;  // A list of the arguments, with None for the context and for each operand.
  std::vector<Operand> operands_;
};

}  // namespace tideline::python
