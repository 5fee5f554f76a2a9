"""The rules that build the program tideline-compiler."""

load("@tideline_env//:paths.bzl", "COMPILER_PREFIX")
load("//tools/dev:rules.bzl", "tl_library")

# Most of its time is spent in LLVM's libraries, so optimising this code more would only slow the
# build.
PIPELINE_COPTS = ["-O1", "-DNDEBUG", "-fno-exceptions"]

# A pattern such as //... would build them a second time: see `built_for_tools`.
PIPELINE_TAGS = ["manual"]

def pipeline_library(name, deps = [], embedded = {}):
    """All C++ of the folder.

    Args:
      name: the library.
      deps: the folders that it includes.
      embedded: the files for `TIDELINE_EMBED`, each by the macro that holds its path.
    """
    tl_library(
        name = name,
        srcs = native.glob(["*.cc"]),
        hdrs = native.glob(["*.h"]),
        additional_compiler_inputs = embedded.values(),
        copts = PIPELINE_COPTS,
        local_defines = ['%s=\\"$(execpath %s)\\"' % item for item in embedded.items()],
        tags = PIPELINE_TAGS,
        visibility = ["//devices/compiler/pipeline:__subpackages__"],
        deps = deps + [Label("//devices/compiler/format"), Label("//third_party:llvm")],
    )

def bitcode(name, src, flags, inputs = []):
    """Compiles `src` to `<name>.bc`, with the Clang whose libraries the program is made of.

    Args:
      name: the rule.
      src: the source.
      flags: for `clang -cc1`.
      inputs: other files that it reads.
    """
    native.genrule(
        name = name,
        srcs = [src] + [file for file in inputs if file != src],
        outs = [name + ".bc"],
        cmd = " ".join([
            COMPILER_PREFIX + "/bin/clang-22 -cc1 -emit-llvm-bc -Wall -Werror",
            "-internal-isystem %s/lib/clang/22/include" % COMPILER_PREFIX,
            "$(location %s) -o $@" % src,
        ] + flags),
        tags = PIPELINE_TAGS,
        visibility = ["//devices/compiler/pipeline:__subpackages__"],
    )

def _built_for_tools_impl(ctx):
    link = ctx.actions.declare_file(ctx.label.name)
    ctx.actions.symlink(output = link, target_file = ctx.executable.program, is_executable = True)
    return [DefaultInfo(executable = link, runfiles = ctx.runfiles([link]))]

built_for_tools = rule(
    implementation = _built_for_tools_impl,
    attrs = {"program": attr.label(executable = True, cfg = "exec")},
    executable = True,
    doc = "A program that is built once, optimised and with no sanitizer, whatever the options.",
)
