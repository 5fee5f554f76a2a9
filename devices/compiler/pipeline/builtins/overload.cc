#include "devices/compiler/pipeline/builtins/overload.h"

#include <llvm/Demangle/Demangle.h>

namespace tideline::compiler {
namespace {

/// `text` is like "unsigned int vector[4] const AS1*".
Overload::Parameter parse_parameter(StringRef text) {
  Overload::Parameter parameter;
  parameter.is_pointer = text.consume_back("*");
  SmallVector<StringRef> words;
  text.split(words, ' ');
  for (StringRef word : words) {
    if (word.consume_front("vector[")) {
      word.consumeInteger(10, parameter.width);
    } else if (word.consume_front("AS")) {
      word.consumeInteger(10, parameter.address_space);
    } else if (word != "const" && word != "volatile" && word != "restrict") {
      parameter.scalar += (parameter.scalar.empty() ? "" : " ") + word.str();
    }
  }
  return parameter;
}

}  // namespace

StringRef Overload::name_of(const Function& function) {
  StringRef symbol = function.getName();
  std::size_t length = 0;
  if (!symbol.consume_front("_Z") || symbol.consumeInteger(10, length)) return {};
  return symbol.take_front(length);
}

std::optional<Overload> Overload::of(const Function& function) {
  Overload overload{name_of(function).str()};
  if (overload.name.empty()) return std::nullopt;
  const std::string text = demangle(function.getName());
  SmallVector<StringRef> parameters;
  StringRef(text).split('(').second.drop_back().split(parameters, ", ", -1, /*KeepEmpty=*/false);
  if (parameters.size() != function.arg_size()) return std::nullopt;
  for (const StringRef parameter : parameters)
    overload.parameters.push_back(parse_parameter(parameter));
  return overload;
}

}  // namespace tideline::compiler
