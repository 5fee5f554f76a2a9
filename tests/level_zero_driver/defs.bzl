"""Runs tests on the Level Zero test driver."""

load("@tideline_env//:paths.bzl", "PREFIX")

# Each has two devices that compute: ze:0 and ze:1.
PROFILES = ["new", "old", "no_peer", "integrated", "two_drivers"]

# An `env` for random tests. It would override the count that .bazelrc sets for the sanitizers.
FEW_PROGRAMS = select({
    "//tests/sanitizers:on": {},
    "//conditions:default": {"TIDELINE_TEST_PROGRAMS": "2"},
})

def tl_level_zero_test(name, test, profiles = ["new"], sanitized = 1, args = [], data = [], timeout = "moderate", tags = [], **kwargs):
    """Runs a test program on the test driver, as NAME_PROFILE for each profile.

    A broken rule or a leak fails it. Programs that it starts are on the test driver too. To put only
    a child there, give a test `//tests/level_zero_driver` as data, and start the child as
    `tests/level_zero_driver/run PROGRAM ARGS`.

    Args:
      name: the test suite of all profiles.
      test: a `tl_test` or any other program. Tag it "manual" if it cannot run without the driver.
      profiles: what the driver poses as; `run` lists them.
      sanitized: how many of the first of those run under the sanitizers, which are slow.
      args: the program's arguments.
      data: more files for the test.
      timeout: as for any test.
      tags: as for any test.
      **kwargs: passed on to each test, as `env` is.
    """
    for profile in profiles:
        native.sh_test(
            name = "%s_%s" % (name, profile),
            srcs = [Label("//tests/level_zero_driver:run_test.sh")],
            args = ["--profile", profile, "$(rootpath %s)" % test] + args,
            data = data + [test, Label("//tests/level_zero_driver")],
            timeout = timeout,
            tags = tags + ([] if profile in profiles[:sanitized] else ["no_sanitizers"]),
            **kwargs
        )
    native.test_suite(
        name = name,
        tests = ["%s_%s" % (name, profile) for profile in profiles],
        tags = ["manual"] if "manual" in tags else [],
    )

def native_spirv(name):
    """Makes NAME.spv of NAME.cl with Clang, as a module that Tideline's compiler has no part in."""
    native.genrule(
        name = name,
        srcs = [name + ".cl"],
        outs = [name + ".spv"],
        cmd = PREFIX + "/bin/clang-22 --target=spirv64v1.2 -cl-std=CL2.0 -O2 -c $< -o $@",
    )
