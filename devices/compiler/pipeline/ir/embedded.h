#pragma once

#include <llvm/ADT/StringRef.h>

/// Defines `llvm::StringRef name()`, which gives the bytes that the file at `path` had at build
/// time. A zero follows them.
#define TIDELINE_EMBED(name, path)                                                      \
  asm(".pushsection .rodata\n"                                                          \
      ".balign 16\n"                                                                    \
      "tideline_" #name "_begin: .incbin \"" path                                       \
      "\"\n"                                                                            \
      "tideline_" #name                                                                 \
      "_end: .byte 0\n"                                                                 \
      ".popsection");                                                                   \
  extern "C" const char tideline_##name##_begin[];                                      \
  extern "C" const char tideline_##name##_end[];                                        \
  static llvm::StringRef name() {                                                       \
    return {tideline_##name##_begin,                                                    \
            static_cast<std::size_t>(tideline_##name##_end - tideline_##name##_begin)}; \
  }
