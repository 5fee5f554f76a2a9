# shellcheck shell=bash
# Creates the conda-forge environments that hold every tool and library. Sourced by ./dev, which
# defines `root` and `die`.
# shellcheck disable=SC2154

# Whether the directory holds Level Zero headers of API 1.15 or later.
has_level_zero_headers() {
  grep -qs ZE_API_VERSION_1_15 "$1/level_zero/ze_api.h"
}

# Unpacks libze-dev of Debian's suite "forky", from the mirror that this system uses, without
# touching the system's own package state.
download_level_zero_headers() {
  local work=$1 mirror
  command -v apt-get >/dev/null || return 1
  mirror=$(
    # shellcheck disable=SC2016
    apt-get indextargets --no-release-info --format '$(REPO_URI)' | grep -E '/debian/?$' | head -n 1
  )
  [[ -n $mirror ]] || return 1
  mkdir -p "$work/lists/partial" "$work/cache/archives/partial" "$work/none"
  echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror forky main" \
    >"$work/sources.list"
  local options=(-qq -o "Dir::Etc::SourceList=$work/sources.list"
    -o "Dir::Etc::SourceParts=$work/none" -o "Dir::State::Lists=$work/lists"
    -o "Dir::Cache=$work/cache" -o Acquire::Languages=none -o "APT::Sandbox::User=$(id -un)")
  (cd "$work" && apt-get "${options[@]}" update && apt-get "${options[@]}" download libze-dev &&
    dpkg -x libze-dev_*.deb unpacked) || return 1
  cp -r "$work/unpacked/usr/include/level_zero" "$TIDELINE_ENV/include/"
}

# conda-forge's `level-zero` has the loader and no headers, and not every mirror of the channel has
# `level-zero-devel`.
install_level_zero_headers() {
  local conda=$1 directory work
  for directory in /usr/local/include /usr/include; do
    if has_level_zero_headers "$directory"; then
      cp -r "$directory/level_zero" "$TIDELINE_ENV/include/"
      return
    fi
  done
  work=$(mktemp -d)
  "$conda" install -y -q -p "$TIDELINE_ENV" --override-channels -c conda-forge \
    level-zero-devel=1.33.1 >"$work/log" 2>&1 || download_level_zero_headers "$work" >&2 || true
  rm -rf "$work"
  has_level_zero_headers "$TIDELINE_ENV/include" ||
    die "found no Level Zero headers of API 1.15 or later; install them under /usr/local/include"
}

find_conda() {
  local conda
  conda=$(command -v micromamba || command -v mamba || command -v conda ||
    echo "${MAMBA_EXE:-${CONDA_EXE:-}}")
  [[ -x $conda ]] || die "needs micromamba, mamba or conda on PATH, and found none of them"
  echo "$conda"
}

# Prints the path of rattler-build. Few people need it, so it has an environment of its own.
find_rattler_build() {
  local prefix=${TIDELINE_ENV%/*}/rattler-build conda
  if [[ ! -x $prefix/bin/rattler-build ]]; then
    conda=$(find_conda) || exit
    "$conda" create -y -q -p "$prefix" --override-channels -c conda-forge rattler-build >&2 ||
      die "$conda could not install rattler-build"
  fi
  echo "$prefix/bin/rattler-build"
}

# usage: create_from_file CONDA FILE PREFIX DOWNLOAD_SIZE
create_from_file() {
  echo "dev: creating $3 (once; about $4 to download)" >&2
  rm -rf "$3"
  "$1" env create -y -q -p "$3" -f "$root/$2" >&2 ||
    die "$1 could not create the environment of $2"
}

create_environment() {
  local conda
  conda=$(find_conda) || exit
  create_from_file "$conda" environment.yml "$TIDELINE_ENV" "1 GB"
  install_level_zero_headers "$conda"
  # Written last: it marks the environment as complete.
  cat >"$TIDELINE_ENV/dev.bazelrc" <<END
build --disk_cache=$TIDELINE_ENV/share/bazel-cache --experimental_disk_cache_gc_max_size=5G
END
}

# usage: create_plain_environment FILE PREFIX DOWNLOAD_SIZE
create_plain_environment() {
  local conda
  conda=$(find_conda) || exit
  create_from_file "$conda" "$@"
  touch "$2/complete"
}

# usage: create_once MARK COMMAND...
create_once() {
  [[ -e $1 ]] || (
    flock 9
    [[ -e $1 ]] || "${@:2}"
  ) 9>"${TIDELINE_ENV%/*}/lock"
}

hash_of() { sha256sum <"$root/$1" | cut -c 1-12; }

# Exports TIDELINE_ENV, TIDELINE_COMPILER_ENV and TIDELINE_PYTHON_ENV.
set_up_environment() {
  [[ $(uname -sm) == "Linux x86_64" ]] || die "needs Linux on x86-64, and this is $(uname -sm)"
  local home=${TIDELINE_DEV_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/tideline}
  [[ $home == /* && $home != *[[:space:]]* ]] ||
    die "set TIDELINE_DEV_DIR to an absolute path with no space in it; \"$home\" is not one"
  mkdir -p "$home" 2>/dev/null && [[ -w $home ]] ||
    die "cannot write to $home; set TIDELINE_DEV_DIR to a directory for the tools"
  TIDELINE_ENV=$home/env-$(hash_of environment.yml)
  TIDELINE_COMPILER_ENV=$home/compiler-$(hash_of environment-compiler.yml)
  TIDELINE_PYTHON_ENV=$home/python-$(hash_of environment-python.yml)
  export TIDELINE_ENV TIDELINE_COMPILER_ENV TIDELINE_PYTHON_ENV
  create_once "$TIDELINE_ENV/dev.bazelrc" create_environment
  create_once "$TIDELINE_COMPILER_ENV/complete" \
    create_plain_environment environment-compiler.yml "$TIDELINE_COMPILER_ENV" "0.5 GB"
  create_once "$TIDELINE_PYTHON_ENV/complete" \
    create_plain_environment environment-python.yml "$TIDELINE_PYTHON_ENV" "0.1 GB"
}
