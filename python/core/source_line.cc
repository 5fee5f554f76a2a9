#include "python/core/source_line.h"

#include <bit>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <unordered_map>

#include "python/core/errors.h"

namespace tideline::python {
namespace {

/// What a `std::source_location` points to. GCC and Clang both fix this layout, since their
/// `__builtin_source_location` makes such objects.
struct SourceLine {
  const char* file;
  const char* function;
  unsigned line;
  unsigned column;
};

using Lines = std::unordered_map<int, SourceLine>;
using Files = std::map<std::string, Lines, std::less<>>;

/// The file's name and its lines. They are never freed, since any task or trace may refer to them.
Files::value_type& file_named(nb::object name) {
  static auto* const files = new Files;
  static Files::value_type* last_file = nullptr;
  static nb::handle last_name;
  if (!name.is(last_name)) {
    last_file = &*files->try_emplace(str_of(name)).first;
    std::exchange(last_name, name.release()).dec_ref();
  }
  return *last_file;
}

}  // namespace

std::source_location python_line() {
  static PyObject* const kFileName = PyUnicode_InternFromString("co_filename");
  PyFrameObject* const frame = PyEval_GetFrame();
  if (frame == nullptr) return {};
  const nb::object code = nb::steal(reinterpret_cast<PyObject*>(PyFrame_GetCode(frame)));
  auto& [file, lines] = file_named(nb::getattr(code, kFileName));
  const int line = std::max(PyFrame_GetLineNumber(frame), 0);
  const auto found =
      lines.try_emplace(line, SourceLine{file.c_str(), "", static_cast<unsigned>(line), 0}).first;
  return std::bit_cast<std::source_location>(&found->second);
}

}  // namespace tideline::python
