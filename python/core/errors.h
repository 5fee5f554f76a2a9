#pragma once

#include <exception>
#include <stdexcept>
#include <string>

#include <tideline/error.h>

#include "python/core/interpreter.h"

namespace tideline::python {

/// A Python exception on its way through Tideline, as the cause of a failure.
class PythonException : public std::runtime_error {
 public:
  /// Needs the GIL, which nothing else here does.
  explicit PythonException(nb::handle exception);

  nb::handle object() const { return object_.get(); }

 private:
  Kept object_;
};

/// Makes an `Error` that leaves a bound function a `tideline.Error`.
void translate_errors();

/// Throws `kInvalidArgument`.
[[noreturn]] void refuse(const std::string& message);

/// The same, as `type` of `tideline._errors`, and caused by `cause` if that is given.
[[noreturn]] void refuse_as(const char* type, const std::string& message, nb::handle cause = {});

/// `str(object)` and `repr(object)`.
std::string str_of(nb::handle object);
std::string repr_of(nb::handle object);

/// As in "an int" and "a numpy.ndarray".
std::string a_type_of(nb::handle object);

}  // namespace tideline::python
