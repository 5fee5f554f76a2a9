#!/usr/bin/env bash
# Installs, moves the tree, and uses it with the system's tools, as someone who has no part of the
# build environment would. A case whose tools the system lacks is reported as skipped.
set -euo pipefail

# shellcheck source=tests/downstream/common.sh
source tests/downstream/common.sh
tools=$TIDELINE_ENV/bin/x86_64-conda-linux-gnu
cd "$TEST_TMPDIR"
tree=$PWD/tree

install_into() { "$checkout/tools/dev/install.sh" "$1" "$checkout"; }

# usage: check NAME COMMAND...
# Runs a case, and notes its result for Bazel.
check() {
  local status result='>'
  echo "== $1"
  set +e
  (set -e && "${@:2}")
  status=$?
  set -e
  if [[ -e skipped ]]; then
    result=" result=\"skipped\"><skipped message=\"$(<skipped)\"/>"
    rm skipped
  elif [[ $status != 0 ]]; then
    result='><failure/>'
  fi
  echo "<testcase name=\"$1\"$result</testcase>" >>cases
}

skip() { echo "$*" | tee skipped && exit; }
need() { command -v "$1" >/dev/null || skip "$1 is not installed"; }

refuses_to_replace_other_files() {
  mkdir -p taken/lib
  echo mine >taken/lib/libtbb.so.12
  if install_into taken; then fail "it installed over a file that was not its own"; fi
  [[ $(find taken -type f -exec cat {} +) == mine ]] || fail "a refusal changed the directory"
}

installs_twice_and_moves() {
  install_into "first place"
  echo mine >"first place/lib/notes"
  install_into "first place"
  mv "first place" "$tree"
  [[ -e $tree/lib/notes ]] || fail "a second install deleted a file"
  env -i "$tree/bin/tideline" run cholesky --size 40 --tile 16 --devices cpu,sim:0
  if grep -rlF "$TIDELINE_ENV/lib" "$tree"/{bin,lib/{libtideline.so,cmake,pkgconfig}}; then
    fail "these files name the build environment"
  fi
}

has_a_versioned_soname() {
  local soname
  soname=$("$TIDELINE_ENV/bin/patchelf" --print-soname "$tree/lib/libtideline.so")
  [[ $soname =~ ^libtideline\.so\.[0-9]+\.[0-9]+$ && -e $tree/lib/$soname ]] || fail "it is $soname"
}

# Each part of each exported name is a word of the installed headers.
exports_only_the_api() {
  local names
  names=$("$tools-nm" -DC --defined-only "$tree/lib/libtideline.so" | cut -d ' ' -f 3- |
    sed -E 's/^[a-z ]+ for //; s/\[abi:cxx11\]//; s/operator.*/operator/; s/[(<].*//')
  [[ $names == *tideline::Runtime::wait_all* ]] || fail "it does not export its API"
  if grep -v '^tideline::' <<<"$names"; then fail "these symbols are not Tideline's"; fi
  if tr -s ':~' '\n' <<<"$names" | grep -vxFf <(grep -ohE '\w+' "$tree"/include/tideline/*); then
    fail "these exported names are in no header"
  fi
}

warns_of_a_builder_that_gets_no_work() {
  cat >dropped.cc <<'END'
#include <tideline/tideline.h>
void f(tideline::Runtime& rt, tideline::Graph& graph, tideline::Task t, tideline::TimePoint p) {
  rt.task().after(t).signals(p);
  rt.task("alone");
  graph.task().priority(1).always();
  auto named = rt.task();
  named.after(t).signals(p);
  named.call([] {});
}
END
  local lines
  lines=$(g++ -std=c++20 -fsyntax-only -I "$tree/include" dropped.cc 2>&1 |
    sed -n 's/^dropped.cc:\([0-9]*\):.*warning.*/\1/p' | sort -u | xargs)
  [[ $lines == "3 4 5" ]] || fail "it warns of these lines: $lines"
}

# The symbols of spdlog are the same in all versions, and their meanings are not.
imports_no_spdlog() {
  if "$tools-nm" -DC "$tree/lib/libtideline.so" | grep spdlog; then
    fail "an application's own spdlog would take the place of these"
  fi
}

# usage: builds with_cmake|with_pkg_config TOOL COMPILER [FLAG...]
builds() {
  need "$2"
  need "$3"
  "$1" "$tree" "${@:3}"
}

# With no PATH and no cache, so the kernel is compiled by the tree's own compiler.
runs_the_readme_example() {
  need g++
  need pkg-config
  # shellcheck disable=SC2016 # The backquotes are Markdown's.
  sed -n '/^```cpp$/,/^```$/{/^```/!p}' "$checkout/README.md" >readme.cc
  PKG_CONFIG_PATH=$tree/lib/pkgconfig pkg-config --cflags --libs tideline |
    xargs g++ -std=c++20 readme.cc -o readme
  [[ $(env -i ./readme) == 10 ]] || fail "it does not print 10"
}

lives_beside_tbb_and_spdlog() {
  need g++
  need pkg-config
  pkg-config --exists tbb spdlog || skip "the system has no oneTBB and spdlog to build against"
  PKG_CONFIG_PATH=$tree/lib/pkgconfig pkg-config --cflags --libs spdlog tbb tideline |
    xargs g++ -std=c++20 "$sources/neighbours.cc" -o neighbours
  # A process has one oneTBB: the tree's, or the application's if that is found first.
  run_bare ./neighbours
  run_bare LD_PRELOAD="$(g++ -print-file-name=libtbb.so)" ./neighbours
}

loads_as_a_plugin() {
  need g++
  need pkg-config
  as_plugin "$tree"
  # This stands for the application's own MPI.
  run_bare ./host "$TIDELINE_ENV/lib/libmpi.so.40" "$tree/lib/libtideline_mpi.so"
}

joins_a_cuda_program() {
  PATH=$PATH:/usr/local/cuda/bin
  need nvcc
  cp "$checkout/examples/cuda/existing_program.cu" .
  DIR=$tree bash -c "$(snippet nvcc)"
  "$tree/bin/tideline" devices | grep -q '^cuda:0' || skip "it builds, and there is no GPU to run it"
  run_bare ./a.out | grep 'recorded: 100 steps are right, with 0 transfers'
}

# With the environment's Open MPI, as the system may have none.
runs_on_two_ranks() {
  if "$tools-readelf" -d "$tree/lib/libtideline.so" | grep mpi; then fail "the core links MPI"; fi
  [[ ! -e $tree/lib/libmpi.so.40 ]] || fail "the tree has an MPI of its own"
  need cmake
  need pkg-config
  need g++
  mkdir ranks
  cp "$sources/ranks.cc" ranks/main.cc
  snippet CMakeLists.txt | sed 's/REQUIRED/& COMPONENTS mpi/; s/tideline::tideline/tideline::mpi/' \
    >ranks/CMakeLists.txt
  export HOME=$PWD OMPI_CXX=g++ PKG_CONFIG_PATH=$tree/lib/pkgconfig
  cmake -S ranks -B ranks -DCMAKE_PREFIX_PATH="$tree" -DMPI_CXX_COMPILER="$TIDELINE_ENV/bin/mpicxx"
  cmake --build ranks
  pkg-config --libs tideline-mpi |
    xargs "$TIDELINE_ENV/bin/mpicxx" -o ranks/other ranks/CMakeFiles/app.dir/main.cc.o
  "$checkout/tests/mpi/mpirun.sh" 2 sm ranks/app
  "$checkout/tests/mpi/mpirun.sh" 2 sm ranks/other
}

has_the_python_package() {
  run_bare PYTHONPATH="$tree/lib/python" "$TIDELINE_PYTHON_ENV/bin/python" -B "$sources/program.py"
}

makes_a_wheel_that_runs_alone() {
  local wheel
  wheel=$("$TIDELINE_PYTHON_ENV/bin/python" -I "$checkout/tools/dev/package/wheel_backend.py" "$tree" dist)
  (($(stat -c %s "$wheel") <= 60000000)) || fail "the wheel has $(stat -c %s "$wheel") bytes"
  with_pip "$TIDELINE_PYTHON_ENV/bin/python" "$wheel"
}

# The system's oldest Clang that is new enough, or else the environment's.
clang=$(command -v clang++-{16..30} | head -n 1) || true
if [[ -n $clang ]]; then clang=("$clang"); else clang=("$TIDELINE_ENV/bin/clang-22" --driver-mode=g++); fi

for case in refuses_to_replace_other_files installs_twice_and_moves has_a_versioned_soname \
  exports_only_the_api imports_no_spdlog lives_beside_tbb_and_spdlog joins_a_cuda_program; do
  check "$case" "$case"
done
check warns_of_a_builder_that_gets_no_work warns_of_a_builder_that_gets_no_work
check runs_the_readme_example runs_the_readme_example
check loads_as_a_plugin loads_as_a_plugin
check runs_on_two_ranks runs_on_two_ranks
check has_the_python_package has_the_python_package
check makes_a_wheel_that_runs_alone makes_a_wheel_that_runs_alone
check "CMake with g++" builds with_cmake cmake g++
check "CMake with Clang" builds with_cmake cmake "${clang[@]}"
check "pkg-config with g++" builds with_pkg_config pkg-config g++
check "pkg-config with Clang" builds with_pkg_config pkg-config "${clang[@]}"

printf '<testsuites><testsuite name="install">\n%s\n</testsuite></testsuites>\n' "$(<cases)" \
  >"$XML_OUTPUT_FILE"
if grep '<failure' cases; then exit 1; fi
