#include "python/core/errors.h"

#include <cstring>

namespace tideline::python {
namespace {

nb::handle errors_module;  // Never released.

/// As a traceback gives it.
std::string type_name_of(nb::handle object) {
  const std::string module = str_of(nb::getattr(object.type(), "__module__", nb::str("builtins")));
  const std::string name = str_of(object.type().attr("__name__"));
  return module == "builtins" || module == "__main__" ? name : module + "." + name;
}

std::string summary_of(nb::handle exception) {
  std::string text;
  try {
    text = str_of(exception);
  } catch (const nb::python_error&) {
    text = "<its str() failed>";
  }
  return type_name_of(exception) + (text.empty() ? "" : ": " + text);
}

nb::object make_error(const char* type, ErrorCode code, const char* message, nb::handle cause) {
  // A compiler's log may quote source in any encoding.
  const auto size = static_cast<Py_ssize_t>(std::strlen(message));
  nb::object error =
      errors_module.attr(type)(nb::steal(PyUnicode_DecodeUTF8(message, size, "replace")), code);
  if (cause) error.attr("__cause__") = cause;
  return error;
}

nb::object to_python(const std::exception_ptr& exception) {
  if (!exception) return {};
  try {
    std::rethrow_exception(exception);
  } catch (const PythonException& raised) {
    return nb::borrow(raised.object());
  } catch (const Error& error) {
    return make_error("Error", error.code(), error.what(), to_python(error.cause()));
  } catch (...) {
    return {};  // The message of the error that it caused describes it.
  }
}

void set_raised(nb::handle error) { PyErr_SetObject(error.type().ptr(), error.ptr()); }

}  // namespace

PythonException::PythonException(nb::handle exception)
    : std::runtime_error(summary_of(exception)), object_(keep(nb::borrow(exception))) {}

void translate_errors() {
  errors_module = nb::module_::import_("tideline._errors").release();
  nb::register_exception_translator([](const std::exception_ptr& exception, void*) {
    try {
      std::rethrow_exception(exception);
    } catch (const Error&) {
      set_raised(to_python(exception));
    }
  });
}

void refuse(const std::string& message) { throw Error(ErrorCode::kInvalidArgument, message); }

void refuse_as(const char* type, const std::string& message, nb::handle cause) {
  set_raised(make_error(type, ErrorCode::kInvalidArgument, message.c_str(), cause));
  throw nb::python_error();
}

std::string str_of(nb::handle object) {
  // A file's name may have surrogates, which UTF-8 cannot encode.
  const nb::bytes text(nb::str(object).attr("encode")("utf-8", "backslashreplace"));
  return {text.c_str(), text.size()};
}

std::string repr_of(nb::handle object) { return str_of(nb::repr(object)); }

std::string a_type_of(nb::handle object) {
  const std::string name = type_name_of(object);
  return (name.find_first_of("aeioAEIO") == 0 ? "an " : "a ") + name;
}

}  // namespace tideline::python
