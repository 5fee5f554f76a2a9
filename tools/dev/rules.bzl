"""The C++ rules with Tideline's warnings, all of which are errors."""

load("@tideline_cc//:defs.bzl", "cc_binary", "cc_library", "cc_test")
load(":join.bzl", "join")

COPTS = [
    "-Wall",
    "-Wextra",
    "-Wconversion",
    "-Wno-sign-conversion",
    # It takes a source that is joined to others for a header.
    "-Wno-subobject-linkage",
    # A note on a change that GCC 4.6 made to how over-aligned values are passed.
    "-Wno-psabi",
    "-Werror",
    "-fvisibility=hidden",
    "-fvisibility-inlines-hidden",
]

def tl_library(name, srcs = [], implementation_deps = [], copts = [], **kwargs):
    """A library. It is linked whole, so that libtideline.so has all of the public API."""
    srcs, parts = join(name, srcs, kwargs.get("testonly"))
    cc_library(
        name = name,
        srcs = srcs,
        implementation_deps = implementation_deps + parts,
        copts = COPTS + copts,
        alwayslink = True,
        # Bazel links tests against a shared object for each library, which would hide its symbols.
        linkstatic = True,
        **kwargs
    )

def tl_public_headers(name, **kwargs):
    """A layer's installed headers, which are included as <tideline/...>."""
    cc_library(
        name = name,
        hdrs = native.glob(["include/tideline/*.h"]),
        strip_include_prefix = "include",
        **kwargs
    )

def tl_binary(name, srcs = [], deps = [], copts = [], **kwargs):
    """A program."""
    srcs, parts = join(name, srcs, kwargs.get("testonly"))
    cc_binary(name = name, srcs = srcs, deps = deps + parts, copts = COPTS + copts, **kwargs)

def tl_test(name, srcs = [], deps = [], copts = [], timeout = "moderate", **kwargs):
    """A GoogleTest program, with Tideline's `main`."""
    srcs, parts = join(name, srcs, testonly = True)
    cc_test(
        name = name,
        srcs = srcs,
        # Optimising test bodies would double the time of a build.
        copts = COPTS + ["-O0"] + copts,
        timeout = timeout,
        deps = deps + parts + [Label("//tests/support:main")],
        **kwargs
    )
