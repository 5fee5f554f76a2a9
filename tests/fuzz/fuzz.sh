#!/usr/bin/env bash
# usage: fuzz.sh graph|spirv|device_list [LIBFUZZER_ARGUMENT...]
# Fuzzes one reader for two minutes, under ASan and UBSan, starting from its corpus. The program, the
# inputs that it adds and any that fails go to a directory under TMPDIR, for the next run.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."

target=${1:-}
seeds=("tests/fuzz/corpus/$target")
case $target in
  graph) sources=(tools/graphs/*.cc base/text.cc) seeds+=(tools/graphs/samples) ;;
  spirv) sources=(devices/backends/level_zero/kernels/spirv.cc base/errors.cc) ;;
  device_list) sources=(devices/device_{list,info}.cc base/errors.cc) ;;
  *) sed -n 's/^# \(usage\)/\1/p' tests/fuzz/fuzz.sh >&2 && exit 2 ;;
esac

prefix=$(./dev environment)
triple=x86_64-conda-linux-gnu
work=${TMPDIR:-/tmp}/tideline-fuzz-$(id -u)/$target
mkdir -p "$work/inputs"

flags=(--driver-mode=g++ -std=c++20 -O1 -g1 "-fsanitize=fuzzer,address,undefined"
  -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS "-DTARGET=$target" "--target=$triple"
  "--gcc-toolchain=$prefix" "--sysroot=$prefix/$triple/sysroot" -iquote . -isystem "$prefix/include")
for directory in */include; do flags+=(-I "$directory"); done
"$prefix/bin/clang-22" "${flags[@]}" "${sources[@]}" "tests/fuzz/$target.cc" tests/fuzz/entry.cc \
  -L "$prefix/lib" "-Wl,-rpath,$prefix/lib" -lfmt -o "$work/fuzzer"

"$work/fuzzer" -max_total_time=120 -max_len=4096 -timeout=10 "-artifact_prefix=$work/" \
  "$work/inputs" "${seeds[@]}" "${@:2}"
