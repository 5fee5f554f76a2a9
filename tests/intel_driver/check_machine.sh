#!/usr/bin/env bash
# Runs the command line, the examples and this folder's tests on Intel's driver, posing as one
# machine. `check` starts it in the checkout's root, once those are built.
# usage: tests/intel_driver/check_machine.sh FAMILY[*COUNT]
set -euo pipefail

family=${1%\**} gpus=1
[[ $1 != *\** ]] || gpus=${1#*\*}

export ZEL_ENABLE_BASIC_LEAK_CHECKER=1
log=$(mktemp)
trap 'rm -f "$log"' EXIT
passed=0 failed=0

# Prints the lines of the log that show an error. The loader's leak checker misses the creation of
# counter-based events, so its count of events means nothing.
errors_in_log() {
  grep -E 'ZE_RESULT_|^tideline: |\[error\]|LEAK = ' "$log" | grep -v 'zeEventDestroy.*LEAK = '
}

# usage: on_gpus HIGHEST_STATUS PROGRAM ARGS
# As the mock runs no kernels, a program that checks its results exits with 1.
on_gpus() {
  local highest=$1 status=0
  shift
  timeout 120 tests/intel_driver/run --family "$family" --gpus "$gpus" "bazel-bin/$1" "${@:2}" \
    >"$log" 2>&1 || status=$?
  if ((status <= highest)) && ! errors_in_log >/dev/null; then
    passed=$((passed + 1))
    return
  fi
  failed=$((failed + 1))
  echo "FAILED on $gpus x $family, with status $status: $*"
  errors_in_log || grep -vE -e '--->| = .* \|$' "$log" | tail -n 30
}

tideline() { on_gpus 1 tools/cli/tideline "$@" --devices ze; }

on_gpus 0 tests/intel_driver/tests --gtest_filter='-*IntelBuiltins*'
tideline selftest
for plan in "" --repeat=3; do
  tideline run cholesky --size 256 --tile 64 $plan
  tideline run heat --size 256 --tile 64 --steps 4 $plan
  tideline run pipeline --bytes 4M $plan
  tideline run tools/graphs/samples/build.stg --seconds 0 --bytes 1M $plan
done
for example in breadth_first decoder kmeans pagerank; do on_gpus 1 "examples/$example" ze; done
on_gpus 1 examples/token_server cpu,ze
# It needs doubles.
[[ $family == tgl || $family == dg2 ]] || on_gpus 1 examples/conjugate_gradient ze

echo "intel_driver: on $gpus x $family, $passed programs met no error and $failed did, in $SECONDS s"
[[ $failed == 0 ]]
