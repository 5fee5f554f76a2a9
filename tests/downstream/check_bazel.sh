#!/usr/bin/env bash
# usage: check_bazel.sh workspace|module [BAZEL_FLAG...]
# Builds and runs programs in a new project, which takes this checkout's last commit as
# docs/install.md says. It compiles the whole library, and so takes minutes. A module needs a
# registry, or an --override_module for each of Bazel's own. BAZEL names another Bazel's command.
set -euo pipefail

# shellcheck source=tests/downstream/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"
environment=$("$checkout/dev" environment)
unset TIDELINE_ENV TIDELINE_COMPILER_ENV TIDELINE_PYTHON_ENV
kind=${1:-}
[[ $kind == workspace || $kind == module ]] || fail "the first argument is workspace or module"
shift

bazel() {
  if [[ -n ${BAZEL:-} ]]; then
    "$BAZEL" "$@"
  else
    "$environment/bin/bazel-real" --output_user_root="$environment/share/bazel" \
      --server_javabase="$environment/lib/jvm" --bazelrc="$environment/dev.bazelrc" "$@"
  fi
}

workspace=$(mktemp -d)
cd "$workspace"
trap 'bazel clean --expunge; rm -rf "$workspace"' EXIT

# Writes the manual's file of this name, for the checkout's last commit.
write_from_manual() {
  local text
  text=$(snippet "$1")
  text=${text/URL/"file://$checkout"}
  echo "${text/COMMIT/$(git -C "$checkout" rev-parse HEAD)}" >"$1"
}

echo 'common --incompatible_strict_action_env' >.bazelrc
if [[ $kind == module ]]; then
  write_from_manual MODULE.bazel
  load_rules='load("@rules_cc//cc:defs.bzl", "cc_binary", "cc_test")'
else
  write_from_manual WORKSPACE
  sed -i 's/tideline_dependencies()/tideline_dependencies(offline = True)/' WORKSPACE
  printf 'common %s\n' --noenable_bzlmod --experimental_repository_disable_download >>.bazelrc
  load_rules=
fi
cp "$sources/program.cc" main.cc

echo 'kernel void seven(global int* x) { x[0] = 7; }' >seven.cl
cat >ahead.cc <<'END'
#include <tideline/tideline.h>
#include "seven.h"
int main() {
  tideline::Runtime rt({.devices = "cpu"});
  const auto x = rt.buffer<int>(1);
  const auto kernel = rt.load(seven()).kernel("seven");
  rt.task().launch(kernel, {.groups = {1}, .group_size = {1}}, write(x));
  return rt.download(x)[0] == 7 ? 0 : 1;
}
END
# shellcheck disable=SC2094 # The second name is that of a snippet.
cat >BUILD.bazel <<END
load("@tideline//tools/kernels:defs.bzl", "tideline_kernels")
$load_rules
$(snippet BUILD.bazel)
tideline_kernels(name = "seven", src = "seven.cl", function = "seven")
cc_test(name = "ahead", srcs = ["ahead.cc"], deps = [":seven", "@tideline"])
END

bazel test --test_output=errors "$@" //...
run_bare bazel-bin/app
echo "passed"
