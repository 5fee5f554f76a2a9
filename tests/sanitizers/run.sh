#!/usr/bin/env bash
# usage: run.sh TEST [ARGUMENT...]
# Bazel runs each test of a sanitized build through this. A report from any process fails the test,
# even from a child that was expected to fail, or whose status nobody reads.
set -uo pipefail

reports=$TEST_TMPDIR/sanitizer_reports
mkdir -p "$reports"

# The usual status is 1, as for any failure. Options that are already set come last, and win.
common="exitcode=66:log_path='$reports/report'"
export ASAN_OPTIONS="$common:${ASAN_OPTIONS:-}"
# UBSan writes its report to standard error, and only this summary to the file.
export UBSAN_OPTIONS="$common:print_summary=1:print_stacktrace=1:${UBSAN_OPTIONS:-}"
# At exit it would give the other threads a whole second to race, in each process.
export TSAN_OPTIONS="$common:halt_on_error=1:atexit_sleep_ms=20:${TSAN_OPTIONS:-}"
export TIDELINE_TEST_SANITIZED=1

"$@"
status=$?
for report in "$reports"/*; do
  [[ -s $report ]] || continue
  cat "$report" >&2
  status=66
done
exit $status
