#include <string>
#include <vector>

#include "base/errors.h"
#include "devices/compiler/compiler.h"
#include "devices/compiler/external_compiler.h"
#include "devices/compiler/host_library.h"
#include "devices/compiler/seal.h"
#include "devices/compiler/translation_unit.h"

namespace tideline::compiler {

std::string to_host_library(const Image& source, Processors processors) {
  const std::string text = translation_unit(source, Target::kHost);
  std::vector<std::string> arguments = {
      "-std=gnu++17", "-O3", "-pipe", "-fPIC", "-fvisibility=hidden", "-nostdinc",
      // Arithmetic as kernels expect it, with the same results on every processor.
      "-fsigned-char", "-fno-strict-aliasing", "-fno-math-errno", "-fno-trapping-math",
      "-ffp-contract=off",
      // What C allows and C++ does not.
      "-fpermissive", "-Wno-narrowing",
      // What would crash when run.
      "-Werror=return-type", "-Werror=vla", str_format("-Wframe-larger-than={}", kMaxPrivateBytes),
      str_format("-Werror=frame-larger-than={}", kMaxPrivateBytes),
      // The input, and a library that needs the C library alone.
      "-xc++", "-", "-shared", "-nostdlib", "-Wl,-z,defs", "-lm", "-lc", "-lgcc"};
  if (processors == Processors::kLikeThis && has_avx2()) {
    arguments.insert(arguments.end(), {"-mavx2", "-mfma"});
  }
  const ExternalCompiler compiler("TIDELINE_CXX", {"c++", "g++", "clang++"},
                                  "portable source on the CPU");
  return seal(compiler.compile(source.options.name, text, arguments), host_library_label());
}

}  // namespace tideline::compiler
