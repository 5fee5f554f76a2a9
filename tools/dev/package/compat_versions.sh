#!/usr/bin/env bash
# Prints the version script of libtideline_compat.so, which compat.cc explains.
set -euo pipefail

# The versions of GCC 12's libstdc++.
printf '%s {};\n' GLIBCXX_3.4 GLIBCXX_3.4.{1..30} CXXABI_1.3 CXXABI_1.3.{1..13}
# The newer ones, each with the functions that compat.cc defines.
echo 'GLIBCXX_3.4.31 { global: *_M_replace_cold*; };'
echo 'CXXABI_1.3.15 { global: __cxa_call_terminate; local: *; };'
