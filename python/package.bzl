"""Lays out the Python package in a directory that can go on PYTHONPATH."""

load("@tideline_python//:paths.bzl", "PYTHON_PREFIX")

def _python_package_impl(ctx):
    def output(path):
        return ctx.actions.declare_file("site/tideline/" + path)

    paths = {file: file.basename for file in ctx.files.srcs}
    paths.update({target.files.to_list()[0]: path for target, path in ctx.attr.placed.items()})
    files = []
    for file, path in paths.items():
        files.append(output(path))
        ctx.actions.symlink(output = files[-1], target_file = file)

    stub = output("_core.pyi")
    ctx.actions.run(
        executable = PYTHON_PREFIX + "/bin/python",
        arguments = ["-B", "-m", "nanobind.stubgen", "--quiet", "--include-private"] +
                    ["--import", stub.dirname.rpartition("/")[0], "--module", "tideline._core"] +
                    ["--pattern-file", ctx.file.stub_patterns.path, "--output-file", stub.path],
        inputs = files + [ctx.file.stub_patterns],
        outputs = [stub],
        mnemonic = "PythonStubs",
        progress_message = "Generating the type stubs of the Python module",
    )
    runfiles = ctx.runfiles(files + [stub] + ctx.files.data)
    return [DefaultInfo(files = runfiles.files, runfiles = runfiles)]

python_package = rule(
    implementation = _python_package_impl,
    attrs = {
        "data": attr.label_list(allow_files = True, doc = "Files that it needs, and does not hold."),
        "placed": attr.label_keyed_string_dict(allow_files = True, doc = "Files, by their paths in it."),
        "srcs": attr.label_list(allow_files = True, doc = "The files at its top."),
        "stub_patterns": attr.label(allow_single_file = True, doc = "Changes to the stubs."),
    },
    doc = "The package as site/tideline, with the stubs of its extension module.",
)
