"""How Clang's tools must parse a target's sources to see what its compiler sees. For aspects."""

load("@tideline_env//:paths.bzl", "PREFIX", "TRIPLE")
load(":join.bzl", "JoinedInfo")

CC_KINDS = ["cc_library", "cc_binary", "cc_test"]

def _written_sources(ctx):
    return [file for file in ctx.rule.files.srcs if file.is_source and file.extension == "cc"]

def _joined_units(ctx):
    return [source for source in ctx.rule.attr.srcs if JoinedInfo in source]

def own_sources(ctx):
    """The rule's C++ sources that are not generated."""
    return _written_sources(ctx) + [part for unit in _joined_units(ctx) for part in unit[JoinedInfo].parts]

def translation_units(ctx):
    """The files that the compiler gets for those."""
    return _written_sources(ctx) + [file for unit in _joined_units(ctx) for file in unit.files.to_list()]

def compilation_context(target, ctx):
    """The headers and macros that the rule's sources get."""
    return cc_common.merge_compilation_contexts(compilation_contexts = [
        dependency[CcInfo].compilation_context
        for dependency in [target] + getattr(ctx.rule.attr, "implementation_deps", [])
    ])

def _before_each(flag, directories):
    return [word for directory in directories.to_list() for word in [flag, directory]]

def clang_flags(ctx, context):
    """The command line, without the program and the source."""
    return (
        ["-xc++", "-std=c++20", "--target=" + TRIPLE, "--gcc-toolchain=" + PREFIX] +
        ["--sysroot=%s/%s/sysroot" % (PREFIX, TRIPLE)] +
        ctx.rule.attr.copts + ["-Wno-unknown-warning-option"] +
        ["-D" + macro for macro in context.defines.to_list()] +
        # These are quoted for a shell.
        ["-D" + macro.replace('\\"', '"') for macro in ctx.rule.attr.local_defines] +
        _before_each("-I", context.includes) +
        _before_each("-iquote", context.quote_includes) +
        _before_each("-isystem", context.system_includes)
    )
