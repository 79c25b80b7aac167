# shellcheck shell=bash
# Sourced by `run` and `test`. All that it prints goes to standard error.

root=$(dirname "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")")
build=$root/build/default
venv=$root/build/venv

# shellcheck disable=SC2034  # The scripts that source this use it.
build_packages=(
  clang-19 libclang-rt-19-dev llvm-19 g++ cmake ninja-build libbenchmark-dev libboost-context-dev
  libcli11-dev libdlpack-dev libeigen3-dev libfmt-dev libgmock-dev libgtest-dev
  librapidcheck-dev nlohmann-json3-dev rapidjson-dev
)
# shellcheck disable=SC2034
python_packages=(nanobind==3.1.0 numpy)

say() { echo "kvassay: $*" >&2; }

give_up() {
  say "$@"
  exit 2
}

install_packages() {
  if ! command -v dpkg-query >/dev/null; then
    command -v clang++-19 >/dev/null && return
    give_up "packages can be installed on Debian only. Install your system's equivalents of: $*"
  fi
  local package missing=() as_root=()
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
      missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0

  if ((EUID != 0)); then
    command -v sudo >/dev/null ||
      give_up "packages are missing. Run, as root: apt-get install ${missing[*]}"
    as_root=(sudo)
  fi
  say "installing with ${as_root[*]:+sudo }apt-get: ${missing[*]}"
  local apt=("${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=120)
  # One broken source fails the update, yet the others may have all that is needed.
  "${apt[@]}" update >&2 </dev/null || say "apt-get update failed; trying the install anyway"
  quietly "${apt[@]}" install -y --no-install-recommends "${missing[@]}" ||
    give_up "could not install: ${missing[*]}"
}

# Into build/venv, which is made anew when `python3` is another than it was made from.
install_python_packages() {
  python3 -c 'import ensurepip, os, sysconfig as s; assert os.path.exists(s.get_path("include") + "/Python.h")' \
    2>/dev/null || install_packages python3-dev python3-venv
  local version package missing=()
  version=$(python3 -VV)
  if [[ $("$venv/bin/python" -VV 2>/dev/null) != "$version" ]]; then
    quietly python3 -m venv --clear "$venv" || give_up "could not make $venv"
  fi
  for package in "$@"; do
    grep -qxF "$package" "$venv/installed" 2>/dev/null || missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0
  say "installing with pip, in build/venv: ${missing[*]}"
  quietly "$venv/bin/pip" install "${missing[@]}" || give_up "could not install: ${missing[*]}"
  printf '%s\n' "${missing[@]}" >>"$venv/installed"
}

# Shows a command's output only if it fails.
quietly() {
  local output
  output=$("$@" 2>&1 </dev/null) && return
  echo "$output" >&2
  return 1
}

# Configures again when CUDA or Python has come or gone, or the checkout has moved.
configure() {
  local nvcc state python=()
  nvcc=$(PATH=$PATH:${CUDA_HOME:-/usr/local/cuda}/bin:/usr/local/cuda/bin command -v "${CUDACXX:-nvcc}" || true)
  state="$root $nvcc"
  if grep -qs ^nanobind "$venv/installed"; then
    python=(-DKVASSAY_PYTHON=ON "-DPython_EXECUTABLE=$venv/bin/python")
    state+=" $("$venv/bin/python" -V)"
  fi
  [[ -f $build/build.ninja && $(cat "$build/configured-for" 2>/dev/null) == "$state" ]] && return
  say "building in $build, with ${nvcc:-no nvcc, and so no cuda backend}; this takes a few minutes"
  rm -f "$build"/bin/kvassay-{worker,properties}-cuda
  cmake -S "$root" --preset default --fresh --no-warn-unused-cli "${python[@]}" >/dev/null ||
    give_up "CMake failed"
  echo "$state" >"$build/configured-for"
}

# Builds the targets that are stale. One build at a time: ninja has no lock of its own.
build_targets() {
  mkdir -p "$build" || give_up "cannot write to $build"
  (
    flock 9
    configure
    # Ninja rewrites one line on a terminal. In a log, a line in ten is enough.
    if [[ -t 2 ]]; then
      ninja -C "$build" "$@" >&2 </dev/null
    else
      ninja -C "$build" "$@" </dev/null |
        sed -uE '/^ninja: (Entering|no work)/d; /^\[([0-9]*[1-9]|0)\//d' >&2
    fi
  ) 9>"$build/.lock"
}
