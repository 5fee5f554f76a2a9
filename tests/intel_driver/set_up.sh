# shellcheck shell=bash
# Unpacks Intel's driver and builds the mock, both once. Sourced by `run` and `check`.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
environment=$("$root/dev" environment)
packages=${environment%/*}/intel-driver

# The exit status that says that the packages cannot be had.
readonly kUnavailable=77

# usage: unpack_packages WORK
# Takes them from Debian's suite "sid", at the mirror that this system uses, without touching the
# system's own package state. With nothing listed as installed, apt also fetches their C library.
unpack_packages() {
  local work=$1 mirror package
  command -v apt-get >/dev/null || return 1
  mirror=$(
    # shellcheck disable=SC2016
    apt-get indextargets --no-release-info --format '$(REPO_URI)' | grep -E '/debian/?$' | head -n 1
  )
  [[ -n $mirror ]] || return 1
  mkdir -p "$work/lists/partial" "$work/cache/archives/partial" "$work/none"
  touch "$work/status"
  echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror sid main" \
    >"$work/sources.list"
  local options=(-qq -o "Dir::Etc::SourceList=$work/sources.list"
    -o "Dir::Etc::SourceParts=$work/none" -o "Dir::State=$work" -o "Dir::State::status=$work/status"
    -o "Dir::Cache=$work/cache" -o Acquire::Languages=none -o Debug::NoLocking=1
    -o "APT::Sandbox::User=$(id -un)")
  apt-get "${options[@]}" update || return 1
  apt-get "${options[@]}" install --download-only --no-install-recommends \
    libze-intel-gpu1 libigc2 libigdfcl2 linux-libc-dev || return 1
  for package in "$work"/cache/archives/*.deb; do
    dpkg -x "$package" "$work/unpacked" || return 1
  done
  mv "$work/unpacked" "$packages"
}

fetch_packages() {
  local work status=0
  echo "intel_driver: creating $packages (once; about 80 MB to download)" >&2
  work=$(mktemp -d "$packages.XXXXXX")
  unpack_packages "$work" >&2 || status=$kUnavailable
  rm -rf "$work"
  [[ $status == 0 ]] || echo "intel_driver: cannot get Intel's packages; it takes apt and a" \
    "mirror of Debian's suite \"sid\"" >&2
  return $status
}

# Bazel cannot build the mock, as the kernel's header for it comes with the packages.
build_mock() {
  printf '#include "%s"\n' "$root"/tests/intel_driver/mock/*.cc |
    "$environment/bin/x86_64-conda-linux-gnu-g++" -std=c++20 -O2 -Wall -Wextra -Werror -shared \
      -fPIC -fvisibility=hidden -pthread -I "$root" -isystem "$packages/usr/include/drm" \
      -idirafter "$packages/usr/include" -x c++ - -o "$mock.new" && mv "$mock.new" "$mock"
}

mock=$packages/mock-$(cat "$root"/tests/intel_driver/{control.h,mock/*} | sha256sum | cut -c 1-12).so
[[ -e $mock ]] || (
  flock 9
  [[ -d $packages ]] || fetch_packages || exit
  [[ -e $mock ]] || build_mock
) 9>"$packages.lock" || exit
