#include "devices/compiler/translation_unit.h"

#include <map>
#include <set>
#include <string_view>

#include "base/errors.h"
#include "devices/compiler/dialect.h"
#include "devices/compiler/edits.h"
#include "devices/compiler/tokens.h"

namespace tideline::compiler {
namespace {

constexpr char kHostPrelude[] =
#include "devices/compiler/host_prelude.inc"
    ;
constexpr char kCudaPrelude[] =
#include "devices/compiler/cuda_prelude.inc"
    ;
constexpr char kResidentPrelude[] =
#include "devices/compiler/resident_prelude.inc"
    ;
constexpr char kSpirvPrelude[] =
#include "devices/compiler/spirv_prelude.inc"
    ;

constexpr std::string_view kDefinesName = "<defines>";

/// `text` as a file of that name. The blank line ends a last line that ends in a backslash.
std::string as_file(std::string_view name, std::string_view text) {
  std::string quoted;
  for (const char c : name) {
    if (c == '"' || c == '\\') quoted += '\\';
    quoted += static_cast<unsigned char>(c) < ' ' ? ' ' : c;
  }
  return str_format("#line 1 \"{}\"\n{}\n\n", quoted, text);
}

std::string definitions(const CompileOptions& options) {
  std::string text;
  for (const auto& [name, value] : options.defines) {
    if (!is_identifier(std::string_view(name).substr(0, name.find('(')))) {
      throw_invalid("cannot define \"{}\" for {}: that is not the name of a macro", name,
                    options.name);
    }
    const std::string line = str_format("#define {} {}", name, value);
    if (line.find_first_of("\r\n") != std::string::npos || line.ends_with('\\')) {
      throw_invalid("cannot define {} for {}: its value must be one line", name, options.name);
    }
    text += line + '\n';
  }
  return text;
}

std::string portable_file(std::string_view name, std::string_view text, Target target) {
  const TokenizedSource tokens = tokenize(text);
  Edits edits(text, name);
  // The cache would not notice a change to an included file.
  for (const Tokens& directive : tokens.directives) {
    if (!directive.empty() && directive.front() == "include") {
      edits.replace(directive.front(), "error portable source is one file, and cannot include");
    }
  }
  if (target != Target::kSpirv) rewrite_as_cxx(tokens, edits);
  return as_file(name, edits.apply());
}

std::string_view text_of(const Image& source) {
  std::string_view text = source.bytes;
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);  // A byte order mark.
  while (text.ends_with('\0')) text.remove_suffix(1);
  if (text.find('\0') != std::string_view::npos) {
    throw_invalid("{} is not source text: it has a zero byte at offset {}", source.options.name,
                  text.find('\0'));
  }
  return text;
}

std::string portable_files(const Image& source, Target target) {
  const std::string& name = source.options.name;
  if (source.format != ImageFormat::kPortable) throw_invalid("{} is not portable source", name);
  const std::string macros = portable_file(kDefinesName, definitions(source.options), target);
  return macros + portable_file(name, text_of(source), target);
}

/// Directives that put each macro which `source` touches back as the resident prelude has it. NVRTC
/// has no `push_macro`.
std::string undo_macros(std::string_view source) {
  const auto macro_of = [](const Tokens& directive) {
    const bool has_one =
        directive.size() > 1 && (directive[0] == "define" || directive[0] == "undef");
    return has_one && is_identifier(directive[1]) ? directive[1] : Token();
  };
  std::string text;
  std::set<Token> touched;
  for (const Tokens& directive : tokenize(source).directives) {
    const Token macro = macro_of(directive);
    if (!macro.empty() && touched.insert(macro).second) text += str_format("#undef {}\n", macro);
  }
  if (touched.empty()) return text;
  for (const Tokens& directive : tokenize(kResidentPrelude).directives) {
    if (!touched.contains(macro_of(directive))) continue;
    text +=
        str_format("#{}\n", std::string_view(directive.front().begin(), directive.back().end()));
  }
  return text;
}

}  // namespace

std::string translation_unit(const Image& source, Target target) {
  if (source.format == ImageFormat::kCudaSource && target == Target::kCuda) {
    return as_file(kDefinesName, definitions(source.options)) +
           as_file(source.options.name, text_of(source));
  }
  const std::string files = portable_files(source, target);
  if (target == Target::kSpirv) return kSpirvPrelude + files;
  // In a namespace of their own, the user's names hide built-in ones, and `main` is not special.
  return str_format("{}namespace tideline_portable::source {{\n{}}}\n",
                    target == Target::kHost ? kHostPrelude : kCudaPrelude, files);
}

std::string embeddable(const Image& source) { return portable_files(source, Target::kCuda); }

bool has_restrict(std::string_view embeddable) {
  return embeddable.find("TIDELINE_RESTRICT") != std::string_view::npos;
}

std::string resident_unit(std::span<const EmbeddedKernel> kernels, std::size_t threads) {
  std::string text = kResidentPrelude;
  std::string cases;
  std::map<std::string_view, std::size_t> namespaces;
  for (std::size_t index = 0; index < kernels.size(); ++index) {
    const auto& [source, name] = kernels[index];
    const auto [entry, is_new] = namespaces.try_emplace(source, namespaces.size());
    const std::string space = str_format("tideline_portable::source{}", entry->second);
    if (is_new) text += str_format("namespace {} {{\n{}{}}}\n", space, source, undo_macros(source));
    cases +=
        str_format("    case {}: return {}::tideline_run_{}(arguments);\n", index, space, name);
  }
  return text + as_file("<tideline>/dispatch", str_format(R"(
inline void tideline_resident::dispatch(unsigned kernel, const void* arguments) {{
  switch (kernel) {{
{}  }}
}}
extern "C" __global__ void __launch_bounds__({}, 1) {}(const tideline_resident::Order order) {{
  tideline_resident::run_lane(order);
}})",
                                                          cases, threads, kResidentEntry));
}

}  // namespace tideline::compiler
