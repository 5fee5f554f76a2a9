#!/usr/bin/env bash
# usage: heat_test.sh HEAT
# The example checks its plate against a plain loop's, and every run must print the same checksum.
set -euo pipefail

runs=("1 cpu" "1 sim" "2 cpu" "2 sim" "4 cpu" "4 sim")
# Under a sanitizer, that loop takes seconds for each.
[[ -z ${TIDELINE_TEST_SANITIZED:-} ]] || runs=("2 cpu" "4 sim")

for run in "${runs[@]}"; do
  tests/mpi/mpirun.sh "${run% *}" sm "$1" "${run#* }" "$TEST_TMPDIR/trace.json"
done | tee "$TEST_TMPDIR/output"

[[ $(grep -c 'the same as one process gives' "$TEST_TMPDIR/output") == $((2 * ${#runs[@]})) ]]
[[ $(grep -o 'checksum.*' "$TEST_TMPDIR/output" | sort -u | wc -l) == 1 ]]
[[ $(grep -o 'rank [0-9]' "$TEST_TMPDIR/trace.json" | sort -u | wc -l) == 4 ]]
