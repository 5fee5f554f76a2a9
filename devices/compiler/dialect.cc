#include "devices/compiler/dialect.h"

#include <algorithm>
#include <cstddef>
#include <initializer_list>
#include <map>
#include <span>
#include <string>

#include "base/errors.h"

namespace tideline::compiler {
namespace {

bool is_any(Token token, std::initializer_list<Token> choices) {
  return std::ranges::find(choices, token) != choices.end();
}

/// Whether the token is `keyword`, which OpenCL C also spells with two underscores before it.
bool is_keyword(Token token, Token keyword) {
  return token.substr(token.starts_with("__") ? 2 : 0) == keyword;
}

bool is_reserved_only_in_cxx(Token token) {
  return is_any(token, {"alignas",   "alignof",  "and",      "and_eq",    "bitand",    "bitor",
                        "catch",     "class",    "compl",    "constexpr", "decltype",  "delete",
                        "explicit",  "export",   "friend",   "mutable",   "namespace", "new",
                        "noexcept",  "not",      "not_eq",   "operator",  "or",        "or_eq",
                        "protected", "public",   "template", "this",      "throw",     "try",
                        "typeid",    "typename", "using",    "virtual",   "xor",       "xor_eq"});
}

bool is_vector_type(Token token) {
  const std::size_t digits = std::min(token.find_first_of("0123456789"), token.size());
  return is_any(token.substr(digits), {"2", "3", "4", "8", "16"}) &&
         is_any(token.substr(0, digits), {"char", "uchar", "short", "ushort", "int", "uint", "long",
                                          "ulong", "half", "float", "double"});
}

bool opens(Token token) { return is_any(token, {"(", "[", "{"}); }
bool closes(Token token) { return is_any(token, {")", "]", "}"}); }
bool is_mark(Token token) { return is_any(token, {kIfMark, kElseMark, kEndifMark}); }

/// Rewrites one run of tokens: the code, or the body of a macro. Positions index that run.
class Rewriter {
 public:
  Rewriter(std::span<const Token> tokens, std::span<const Token> macro_parameters, Edits& edits)
      : tokens_(tokens), macro_parameters_(macro_parameters), edits_(edits) {}

  void rewrite() {
    for (std::size_t i = 0; i < end(); ++i) {
      if (is_own_word(i)) rewrite_word(i);
    }
    for (std::size_t i = 0; i < end(); ++i) {
      if (is_own_word(i) && is_keyword(at(i), "kernel")) rewrite_kernel(i);
    }
    for (const Token token : tokens_) {
      if (token == kRequiredSize && edits_.current(token) == token) {
        edits_.fail(
            token,
            "write reqd_work_group_size beside its kernel's name, with no macro or #if of its own");
      }
    }
    for (const auto& [brace, entry] : entries_) edits_.replace(at(brace), "} " + entry);
  }

 private:
  static constexpr Token kRequiredSize = "reqd_work_group_size";

  std::size_t end() const { return tokens_.size(); }

  /// Empty outside the run, on either side.
  Token at(std::size_t i) const { return i < end() ? tokens_[i] : Token(); }

  /// Whether it is an identifier that the preprocessor will neither replace nor paste.
  bool is_own_word(std::size_t i) const {
    return is_identifier(at(i)) && at(i - 1) != "##" && at(i + 1) != "##" &&
           std::ranges::find(macro_parameters_, at(i)) == macro_parameters_.end();
  }

  /// The `#endif` that ends the branch which begins at `mark`.
  std::size_t endif_of(std::size_t mark) const {
    std::size_t depth = 1;
    while (depth != 0 && ++mark < end()) {
      if (at(mark) == kIfMark) ++depth;
      if (at(mark) == kEndifMark) --depth;
    }
    return mark;
  }

  /// The bracket that closes the one at `open`, or the end. Each branch of an `#if` may open or
  /// close the same bracket, so only one of them counts.
  std::size_t partner(std::size_t open) const {
    std::size_t depth = 0;
    for (std::size_t i = open; i < end(); ++i) {
      if (at(i) == kElseMark) i = endif_of(i);
      if (opens(at(i))) ++depth;
      if (closes(at(i)) && --depth == 0) return i;
    }
    return end();
  }

  /// The next position on the same level of brackets.
  std::size_t next(std::size_t i) const { return (opens(at(i)) ? partner(i) : i) + 1; }

  /// The first of `stops` from `i` on, on the same level; else where that level ends.
  std::size_t find(std::size_t i, std::initializer_list<Token> stops) const {
    while (i < end() && !is_any(at(i), stops) && !closes(at(i))) i = next(i);
    return std::min(i, end());
  }

  void rewrite_word(std::size_t i) {
    const Token word = at(i);
    if (is_keyword(word, "global") || is_keyword(word, "private") || is_keyword(word, "generic") ||
        word == "register") {
      edits_.replace(word, "");
    } else if (is_keyword(word, "constant")) {
      edits_.replace(word, has_const_beside(i) ? "" : "const");
    } else if (is_keyword(word, "local")) {
      edits_.replace(word, declares_local_variable(i) ? "TIDELINE_LOCAL" : "");
    } else if (is_keyword(word, "restrict") || word == "__restrict__") {
      edits_.replace(word, "TIDELINE_RESTRICT");
    } else if (word == "_Bool") {
      edits_.replace(word, "bool");
    } else if (word == "_Static_assert") {
      edits_.replace(word, "static_assert");
    } else if (is_reserved_only_in_cxx(word)) {
      edits_.replace(word, str_format("{}_tideline", word));
    } else if (is_vector_type(word)) {
      // The compiler quotes this unknown name, unless an `#if` leaves the line out.
      edits_.replace(word, str_format("portable_kernels_have_no_vector_types_such_as_{}", word));
    }
  }

  bool has_const_beside(std::size_t i) const {
    while (is_identifier(at(i - 1))) --i;
    while (is_identifier(at(i)) && at(i) != "const") ++i;
    return at(i) == "const";
  }

  /// The first token from `i` on that shows what a declarator declares: `*` for a pointer.
  std::size_t find_shape(std::size_t i) const {
    while (i < end() && !is_any(at(i), {"*", "[", ";", ",", "="}) && !closes(at(i))) {
      i = at(i) == "(" && at(i + 1) == "*" ? i + 1 : next(i);
    }
    return i;
  }

  /// Whether the `__local` at `qualifier` puts a variable in local memory, or only points there.
  bool declares_local_variable(std::size_t qualifier) const {
    const Token shape = at(find_shape(qualifier));
    const std::size_t last = find(qualifier, {";"});
    const bool is_parameter = at(last) == ")";
    if (at(qualifier - 1) == "*") {
      edits_.fail(at(qualifier), "a pointer cannot itself be __local; keep an index there instead");
    }
    if (shape != "*" && shape != "[" && at(last) != ";") {
      edits_.fail(at(qualifier), "a macro with __local in it must hold the whole declaration");
    }
    if (at(last) == ";") {
      const std::size_t stop = std::min(last, shape == "*" ? find(qualifier, {"{"}) : last);
      for (std::size_t i = find(qualifier, {","}); i < stop; i = find(i + 1, {","})) {
        if ((at(find_shape(i + 1)) == "*") != (shape == "*")) {
          edits_.fail(at(i), "declare __local variables and __local pointers separately");
        }
      }
    }
    return shape != "*" && !is_parameter;
  }

  /// Where the parts of a kernel's declaration are.
  struct Head {
    std::size_t name = 0;  ///< It may be several tokens, for the preprocessor to join.
    std::size_t name_end = 0;
    std::size_t parameters = 0;  ///< Their opening bracket.
    std::size_t body = 0;        ///< Its opening brace, or the `;` of a mere declaration.
  };

  Head parse_head(std::size_t keyword) const {
    Head head = {.body = find(keyword, {"{", ";"})};
    for (std::size_t i = find(keyword, {"void"}) + 1; i < head.body; i = next(i)) {
      if (at(i) == kElseMark) i = endif_of(i);
      if (at(i) == "__attribute__") {
        ++i;
      } else if (head.name == 0 && !is_mark(at(i))) {
        head.name = i;
      } else if (at(i) == "(") {
        head.parameters = i;
      }
    }
    if (head.body == end() || head.parameters == 0) {
      edits_.fail(at(keyword),
                  "expected `kernel void NAME(...) {...}`, with all or none of it in a macro");
    }
    head.name_end = std::min(head.parameters, find(head.name, {"__attribute__", kIfMark}));
    return head;
  }

  void rewrite_kernel(std::size_t keyword) {
    const Head head = parse_head(keyword);
    edits_.replace(at(keyword), "inline");
    mark_local_parameters(head.parameters);
    const std::string required_size = take_required_size(keyword, head.body);
    if (at(head.body) != "{") return;

    const std::size_t brace = partner(head.body);
    if (at(brace) != "}") edits_.fail(at(head.body), "found no end to the body of this kernel");
    std::string name;
    for (std::size_t i = head.name; i < head.name_end; ++i) name += at(i);
    const std::string entry = str_format("TIDELINE_ENTRY({}, {}, {})", name,
                                         text_of(head.name, head.name_end), required_size);
    if (entries_.try_emplace(brace, entry).first->second != entry) {
      edits_.fail(at(keyword), "heads that share a body must have the same name and group size");
    }
  }

  void mark_local_parameters(std::size_t open) {
    for (std::size_t i = open + 1; i < partner(open); i = next(i)) {
      if (!is_own_word(i) || !is_keyword(at(i), "local")) continue;
      const std::size_t shape = find_shape(i);
      if (at(shape) == "[") {
        edits_.replace(at(shape - 1), str_format("(*&&{})", edits_.current(at(shape - 1))));
        for (std::size_t j = shape; j < next(shape); ++j) edits_.replace(at(j), "");
      } else {
        const Token name =
            at(find(shape, {",", "__attribute__", kIfMark, kElseMark, kEndifMark}) - 1);
        edits_.replace(name, name == "*" ? "*&&" : str_format("&&{}", edits_.current(name)));
      }
    }
  }

  /// Removes the attribute from the head of a kernel, and returns its arguments.
  std::string take_required_size(std::size_t keyword, std::size_t body) {
    std::size_t i = keyword;
    while (i > 0 && !is_any(at(i - 1), {";", "}"}) && !is_mark(at(i - 1))) --i;
    while (i < body && at(i) != kRequiredSize) i = at(i) == kIfMark ? endif_of(i) : i + 1;
    if (i >= body || at(i + 1) != "(") return "0, 0, 0";
    const std::size_t close = partner(i + 1);
    std::string arguments = text_of(i + 2, close);
    for (; i <= close && i < end(); ++i) {
      if (!is_mark(at(i))) edits_.replace(at(i), "");
    }
    return arguments;
  }

  /// The tokens as they are rewritten, on one line, and apart where they were apart.
  std::string text_of(std::size_t first, std::size_t last) const {
    std::string text;
    for (std::size_t i = first; i < last; ++i) {
      if (is_mark(at(i)))
        edits_.fail(at(first), "an #if cannot divide a kernel's name or group size");
      if (i != first && at(i).data() != at(i - 1).data() + at(i - 1).size()) text += ' ';
      text += edits_.current(at(i));
    }
    return text;
  }

  std::span<const Token> tokens_;
  std::span<const Token> macro_parameters_;
  Edits& edits_;
  std::map<std::size_t, std::string> entries_;  ///< By the position of the kernel's last brace.
};

/// `definition` is `define`, the name, any parameters and the body.
void rewrite_macro(std::span<const Token> definition, Edits& edits) {
  const Token name = definition[1];
  const std::span rest = definition.subspan(2);
  auto body = rest.begin();
  if (rest.front() == "(" && rest.front().data() == name.data() + name.size()) {
    body = std::ranges::find(rest, ")");
    if (body != rest.end()) ++body;
  }
  Rewriter({body, rest.end()}, {rest.begin(), body}, edits).rewrite();
}

}  // namespace

void rewrite_as_cxx(const TokenizedSource& source, Edits& edits) {
  for (const Tokens& directive : source.directives) {
    if (directive.size() > 2 && directive.front() == "define") rewrite_macro(directive, edits);
  }
  Rewriter(source.code, {}, edits).rewrite();
}

}  // namespace tideline::compiler
