#!/usr/bin/env bash
# usage: run.sh MODULE ARGS
# Runs a Python tool in a Bazel test, with the package that was built.
set -euo pipefail

export PYTHONPATH=$PWD/python/site PYTHONDONTWRITEBYTECODE=1
export TIDELINE_COMPILER=$PWD/devices/compiler/pipeline/tideline-compiler
export TIDELINE_CACHE_DIR=$TEST_TMPDIR/cache MYPY_CACHE_DIR=$TEST_TMPDIR/mypy
export PYTEST_ADDOPTS="-p no:cacheprovider --junitxml=$XML_OUTPUT_FILE -k '${TESTBRIDGE_TEST_ONLY:-}'"
exec "$TIDELINE_PYTHON_ENV/bin/python" -m "$@"
