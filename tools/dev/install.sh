#!/usr/bin/env bash
# usage: install.sh DIR [BUILT]
# Makes the relocatable tree of docs/install.md in DIR, from Bazel's outputs under BUILT and the
# libraries of TIDELINE_ENV and TIDELINE_COMPILER_ENV. It replaces only files that it installed
# itself, and deletes none.
set -euo pipefail
umask 022

die() {
  echo "dev: $*" >&2
  exit 2
}

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
built=${2:-$root/bazel-bin}
[[ -n $1 ]] || die "the name of the directory to install into is empty"
prefix=$1
[[ $prefix == /* ]] || prefix=$PWD/$prefix
manifest=share/tideline/installed-files

patchelf=$TIDELINE_ENV/bin/patchelf
strip=$TIDELINE_ENV/bin/x86_64-conda-linux-gnu-strip
version=$(sed -n 's/^VERSION = "\(.*\)"$/\1/p' "$root/tools/dev/version.bzl")
soname=$("$patchelf" --print-soname "$built/libtideline.so")
compat=$("$patchelf" --print-soname "$built/tools/dev/libtideline_compat.so")

stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT

# Lets a library load beside an older libstdc++ too, as package/compat.cc explains.
depend_on_compat() {
  "$patchelf" --replace-needed libstdc++.so.6 "$compat" "$1"
  # Before 2.30, glibc ends the search for a symbol at the library that declares its version. So
  # libstdc++ must come earlier, and patchelf puts it first.
  "$patchelf" --add-needed libstdc++.so.6 "$1"
}

# Stages a program or a library, and each library of the environment that it needs in turn.
stage_binary() {
  local source=$1 name=$2 needed
  install -D -m 755 "$source" "$stage/$name"
  "$strip" --strip-unneeded "$stage/$name"
  # DT_RPATH, unlike DT_RUNPATH, also serves libraries that are opened at run time.
  # shellcheck disable=SC2016
  "$patchelf" --force-rpath --set-rpath '$ORIGIN/../lib' "$stage/$name"
  for needed in $("$patchelf" --print-needed "$source"); do
    if [[ $needed == libstdc++.so.6 && $name == lib/* && $name != "lib/$compat" ]]; then
      depend_on_compat "$stage/$name"
    fi
    # MPI is the application's, and must be the one that its mpirun belongs to.
    [[ $needed != libmpi.so.* ]] || continue
    if [[ -e $TIDELINE_ENV/lib/$needed && ! -e $stage/lib/$needed ]]; then
      stage_binary "$TIDELINE_ENV/lib/$needed" "lib/$needed"
    fi
  done
}

# Stages one of Tideline's libraries under its version, with the links to that.
stage_library() {
  local name=${1##*/} link
  link=$("$patchelf" --print-soname "$1")
  stage_binary "$1" "lib/$name.$version"
  ln -s "$name.$version" "$stage/lib/$link"
  ln -s "$link" "$stage/lib/$name"
}

stage_binaries() {
  local name
  stage_binary "$built/tools/cli/tideline" bin/tideline
  stage_binary "$built/devices/compiler/pipeline/tideline-compiler" libexec/tideline-compiler
  stage_binary "$built/tools/dev/libtideline_compat.so" "lib/$compat"
  stage_library "$built/libtideline.so"
  stage_library "$built/mpi/libtideline_mpi.so"
  # With this, an older compiler links a program against the libstdc++ that the library needs.
  ln -s libstdc++.so.6 "$stage/lib/libstdc++.so"

  # The rest are opened at run time. NVIDIA's libraries are passed on unchanged.
  for name in libtbbmalloc.so.2 libze_{loader,tracing_layer,validation_layer}.so.1; do
    stage_binary "$TIDELINE_ENV/lib/$name" "lib/$name"
  done
  stage_binary "$TIDELINE_COMPILER_ENV/lib/libsleef.so.3" lib/libsleef.so.3
  for name in "$TIDELINE_COMPILER_ENV"/lib/libnvrtc{,-builtins}.so; do
    install -m 755 "$name" "$stage/lib/$("$patchelf" --print-soname "$name")"
  done
}

stage_python() {
  local package=lib/python/tideline site=$built/python/site/tideline
  install -D -m 644 -t "$stage/$package" "$site"/{*.py,*.pyi,py.typed}
  stage_binary "$site/_core.abi3.so" "$package/_core.abi3.so"
  # The first is where a wheel has the libraries.
  # shellcheck disable=SC2016
  "$patchelf" --force-rpath --set-rpath '$ORIGIN/lib:$ORIGIN/../..' "$stage/$package/_core.abi3.so"
}

stage_template() {
  mkdir -p "$stage/$2"
  sed "s/@VERSION@/$version/g; s/@SONAME@/$soname/g" "$root/tools/dev/package/$1.in" >"$stage/$2/$1"
}

stage_text() {
  install -D -m 644 -t "$stage/include/tideline" "$root"/*/include/tideline/*.h
  install -D -m 644 -t "$stage/share/tideline" "$root/LICENSE"
  stage_template tideline.pc lib/pkgconfig
  stage_template tideline-mpi.pc lib/pkgconfig
  stage_template tideline-config.cmake lib/cmake/tideline
  stage_template tideline-config-version.cmake lib/cmake/tideline
}

# Refuses before anything is written, so that a refusal leaves the directory as it was.
check_destination() {
  local file
  for file in "$@"; do
    if [[ -e $prefix/$file || -L $prefix/$file ]] && ! grep -qsxF "$file" "$prefix/$manifest"; then
      die "$prefix/$file exists and is not from an earlier install; choose another directory"
    fi
  done
  mkdir -p "$prefix" 2>/dev/null && [[ -w $prefix ]] || die "cannot write to the directory $prefix"
}

stage_binaries
stage_python
stage_text
mapfile -t files < <(find "$stage" ! -type d -printf '%P\n' && echo "$manifest")
check_destination "${files[@]}"

# The list comes first, so that an install that was interrupted can be repeated.
mkdir -p "$prefix/${manifest%/*}"
printf '%s\n' "${files[@]}" >>"$prefix/$manifest"
sort -u -o "$prefix/$manifest" "$prefix/$manifest"
for file in "${files[@]}"; do
  [[ $file != "$manifest" ]] || continue
  mkdir -p "$prefix/${file%/*}"
  mv -fT "$stage/$file" "$prefix/$file"
done
echo "dev: installed Tideline $version in $prefix" >&2
