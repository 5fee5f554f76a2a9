"""Compiles kernels at build time, so that a program needs no compiler where it runs."""

load("@tideline_cc//:defs.bzl", "cc_library")
load("@tideline_env//:paths.bzl", "PREFIX")

def _compile_impl(ctx):
    arguments = ctx.actions.args()
    arguments.add_all([ctx.file.src, ctx.attr.function, ctx.outputs.header.path.removesuffix(".h")])
    arguments.add_all(["-D%s=%s" % item for item in ctx.attr.defines.items()])
    arguments.add_all(["-I" + directory for directory in [ctx.file.src.dirname or ".", ".", ctx.bin_dir.path]])
    arguments.add_all(ctx.attr.formats)
    ctx.actions.run(
        executable = ctx.executable._embed,
        arguments = [arguments],
        inputs = [ctx.file.src] + ctx.files.hdrs,
        outputs = [file for file in [ctx.outputs.header, ctx.outputs.code, ctx.outputs.spirv] if file],
        env = {
            # NVRTC keeps memory until exit, which would fail a build with sanitizers.
            "ASAN_OPTIONS": "detect_leaks=0",
        },
        mnemonic = "TidelineKernels",
        progress_message = "Compiling the kernels of %{input}",
    )

_compile = rule(
    implementation = _compile_impl,
    attrs = {
        "code": attr.output(),
        "defines": attr.string_dict(),
        "formats": attr.string_list(allow_empty = False),
        "function": attr.string(),
        "hdrs": attr.label_list(allow_files = True),
        "header": attr.output(),
        "spirv": attr.output(),
        "src": attr.label(allow_single_file = [".cl", ".cu"]),
        # Tideline is never cross-compiled, and "exec" would build the compiler a second time.
        "_embed": attr.label(default = Label(":embed"), executable = True, cfg = "target"),
    },
)

_SPIRV_TEST = """#!/bin/sh
# The validator's rules for OpenCL know nothing of its optional 64-bit atomics and halves.
rules=opencl2.2
if '{bin}/spirv-dis' '{module}' | grep -qE 'OpCapability (Int64Atomics|Float16)'; then rules=spv1.2; fi
exec '{bin}/spirv-val' --target-env $rules '{module}'
"""

def _spirv_test_impl(ctx):
    script = ctx.actions.declare_file(ctx.label.name + ".sh")
    text = _SPIRV_TEST.format(bin = PREFIX + "/bin", module = ctx.file.module.short_path)
    ctx.actions.write(script, text, is_executable = True)
    return [DefaultInfo(executable = script, runfiles = ctx.runfiles([ctx.file.module]))]

_spirv_test = rule(
    implementation = _spirv_test_impl,
    attrs = {"module": attr.label(allow_single_file = True)},
    test = True,
)

def tideline_kernels(name, src, function, formats = ["host", "spirv", "compute_60"], defines = {}, hdrs = [], **kwargs):
    """A C++ library whose header `<name>.h` declares `std::vector<tideline::Image> function()`.

    If the images include SPIR-V, the test `<name>_spirv_test` validates it.

    Args:
      name: the library.
      src: portable source (.cl), or CUDA C++ (.cu).
      function: the function's name, with its namespace, as in "app::blur_kernels".
      formats: the images, in order: "host", "spirv", PTX as "compute_NN", a cubin as "sm_NN", and
        "source" for the text itself.
      defines: macros for the source, by name.
      hdrs: the files that the source includes, by paths from its own folder or from the workspace.
      **kwargs: passed on to the library, such as `visibility`.
    """
    if hdrs and "source" in formats:
        fail("the format \"source\" holds one file, so it cannot go with hdrs")
    spirv = name + ".spv" if "spirv" in formats else None
    _compile(
        name = name + "_images",
        src = src,
        function = function,
        formats = formats,
        defines = defines,
        hdrs = hdrs,
        header = name + ".h",
        code = name + ".cc",
        spirv = spirv,
    )
    cc_library(
        name = name,
        srcs = [name + ".cc"],
        hdrs = [name + ".h"],
        copts = ["-O0", "-fvisibility=hidden"],
        # Bazel would link a test against a shared object, which hides the function.
        linkstatic = True,
        deps = [Label(":image")],
        **kwargs
    )
    if spirv:
        _spirv_test(name = name + "_spirv_test", module = spirv, size = "small")
