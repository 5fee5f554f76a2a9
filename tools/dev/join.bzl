"""Compiles a target's sources as one translation unit.

Most of a file's compile time goes into the standard headers, so this makes a build and its lint
about three times as fast. In return, names in anonymous namespaces must differ within a target.
"""

load("@tideline_cc//:defs.bzl", "CcInfo", "cc_common")

JoinedInfo = provider("What a joined translation unit includes.", fields = ["parts"])

def _joined_impl(ctx):
    unit = ctx.actions.declare_file(ctx.label.name + ".cc")

    # As a dependency too, the include path starts at this repository's root.
    repository = "../%s/" % ctx.label.workspace_name
    ctx.actions.write(unit, "".join([
        '#include "%s"  // NOLINT(bugprone-suspicious-include)\n' % part.short_path.removeprefix(repository)
        for part in ctx.files.parts
    ]))
    return [
        DefaultInfo(files = depset([unit])),
        CcInfo(compilation_context = cc_common.create_compilation_context(
            headers = depset(ctx.files.parts),
        )),
        JoinedInfo(parts = ctx.files.parts),
    ]

_joined = rule(implementation = _joined_impl, attrs = {"parts": attr.label_list(allow_files = True)})

def join(name, srcs, testonly):
    """Gives the `srcs` for the target `name`, and what it must depend on for them.

    Args:
      name: the target.
      srcs: its sources and private headers.
      testonly: as the target's.

    Returns:
      The two lists.
    """
    parts = [source for source in srcs if source.endswith(".cc")]
    if len(parts) < 2:
        return srcs, []
    unit = name + "_joined"
    _joined(name = unit, parts = parts, testonly = testonly, visibility = ["//visibility:private"])
    return [source for source in srcs if source not in parts] + [unit], [unit]
