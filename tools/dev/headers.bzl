"""Lists the headers that are installed."""

load("@tideline_cc//:defs.bzl", "CcInfo")

def _installed_headers_impl(ctx):
    headers = depset([
        header
        for header in ctx.attr.library[CcInfo].compilation_context.headers.to_list()
        if header.is_source and "/include/tideline/" in header.path
    ])
    return [DefaultInfo(files = headers, runfiles = ctx.runfiles(transitive_files = headers))]

installed_headers = rule(
    implementation = _installed_headers_impl,
    attrs = {"library": attr.label(providers = [CcInfo])},
    doc = "The public headers of a library and of all its layers, as plain files.",
)
