# shellcheck shell=bash
# Builds and runs programs as docs/install.md tells a user to, in the current directory.

checkout=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
sources=$checkout/tests/downstream
warnings=(-Wall -Wextra -Wpedantic -Werror)

fail() {
  echo "FAILED: $*" >&2
  exit 1
}

# Prints the manual's block of code that starts with the line `# $1`.
snippet() {
  sed -n "/^# $1\$/,/^\`\`\`\$/{/^\`\`\`/!p}" "$checkout"/docs/{install,interop}.md | grep . ||
    fail "the manual has no $1"
}

# Runs a program with nothing in its environment but a place for compiled kernels.
run_bare() {
  env -i TIDELINE_CACHE_DIR="$PWD/cache" "$@"
}

# usage: with_cmake PREFIX COMPILER [FLAG...]
with_cmake() {
  local project
  project=$(mktemp -d -p "$PWD")
  cp "$sources/program.cc" "$project/main.cc"
  snippet CMakeLists.txt >"$project/CMakeLists.txt"
  CXX=$2 CXXFLAGS="${*:3} ${warnings[*]}" \
    cmake -S "$project" -B "$project/build" -DCMAKE_PREFIX_PATH="$1"
  cmake --build "$project/build"
  run_bare "$project/build/app"
}

# usage: with_pkg_config PREFIX COMPILER [FLAG...]
with_pkg_config() {
  PKG_CONFIG_PATH=$1/lib/pkgconfig pkg-config --cflags --libs tideline |
    xargs "${@:2}" -std=c++20 "${warnings[@]}" "$sources/program.cc" -o app
  run_bare ./app
}

# usage: with_pip PYTHON WHEEL_OR_URL
# Installs into a new virtual environment, which takes NumPy and pip from that of PYTHON.
with_pip() {
  "$1" -m venv --system-site-packages --without-pip venv
  venv/bin/python -m pip install --quiet --no-index --no-cache-dir "$2"
  run_bare venv/bin/python "$sources/program.py"
  run_bare venv/bin/tideline run cholesky --size 40 --tile 16 --devices cpu,sim:0
}

# usage: as_plugin PREFIX
# Builds program.cc as a plug-in, and runs it in ./host, which has loaded the system's libstdc++.
as_plugin() {
  g++ -std=c++20 "${warnings[@]}" "$sources/plugin_host.cc" -o host -ldl
  PKG_CONFIG_PATH=$1/lib/pkgconfig pkg-config --cflags --libs tideline |
    xargs g++ -std=c++20 -shared -fPIC "$sources/program.cc" -o plugin.so
  run_bare ./host ./plugin.so | grep "refused, as it should be"

  # Tideline goes on without these if they do not load, so the plug-in would not miss them.
  local name library
  for name in libtbbmalloc.so.2 libze_{loader,tracing_layer,validation_layer}.so.1; do
    library=$1/lib/tideline/$name
    [[ -e $library ]] || library=$1/lib/$name
    run_bare ./host "$library"
  done
  run_bare ./host "$1"/lib/libnvrtc.so.1[23]
}
