#!/usr/bin/env bash
# Builds the conda package, installs it into a new environment, and builds and runs programs against
# that. It needs micromamba, conda-forge, and the system's g++, CMake and pkg-config.
set -euo pipefail

# shellcheck source=tests/downstream/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
prefix=$work/environment

"$checkout/dev" conda-package channel
micromamba create -y -q -p "$prefix" --override-channels -c "$work/channel" -c conda-forge tideline
rm -r channel

env -i "$prefix/bin/tideline" run cholesky --size 40 --tile 16 --devices cpu,sim:0
# The libraries that are opened at run time would not be missed above.
for library in tideline/{libtbbmalloc.so.2,libze_loader.so.1} libsleef.so.3; do
  [[ -e $prefix/lib/$library ]] || fail "the package does not bring $library"
done
if ldd "$prefix"/{bin/tideline,lib/libtideline.so,libexec/tideline-compiler} | grep '=>' | grep -vF "$prefix/" |
  grep -vE 'lib(c|m|dl|rt|pthread)\.so'; then
  fail "these libraries come from outside the environment"
fi
with_cmake "$prefix" g++
with_pkg_config "$prefix" g++
as_plugin "$prefix"
run_bare "$prefix/bin/python" "$sources/program.py"

micromamba install -y -q -p "$prefix" --override-channels -c conda-forge openmpi tbb
run_bare ./host ./plugin.so "$prefix/lib/libtideline_mpi.so"
PKG_CONFIG_PATH=$prefix/lib/pkgconfig pkg-config --cflags --libs tideline-mpi |
  OMPI_CXX=g++ xargs "$prefix/bin/mpicxx" -std=c++20 "$sources/ranks.cc" -o ranks
TIDELINE_ENV=$prefix "$checkout/tests/mpi/mpirun.sh" 2 sm ./ranks
echo "passed"
