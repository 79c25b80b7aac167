# shellcheck shell=bash disable=SC2154  # scripts/setup.sh sets the folders, and then sources this.
# Gets the tools that the scripts need into build/, without root. Python's pip installs py-rattler,
# with which scripts/fetch_tools.py installs the rest from conda-forge.

# The Python that runs scripts/fetch_tools.py. The package is built for its version too.
fetching_python=

is_recent_python() { "$1" -c 'import sys; sys.exit(sys.version_info < (3, 10))' 2>/dev/null; }

# Unpacks Debian or Ubuntu packages into build/toolchain/apt, with what they need and the system lacks.
unpack_with_apt() {
  local folder=$toolchain/apt package
  command -v apt-get >/dev/null || return 1
  say "unpacking into $folder: $*"
  mkdir -p "$folder"/{lists,archives}/partial
  local apt=(apt-get -qq -o Debug::NoLocking=1 -o "Dir::State::Lists=$folder/lists"
    -o "Dir::Cache=$folder" -o "APT::Sandbox::User=$(id -un)")
  # One broken source fails the update, yet the others may have all that is needed.
  quietly "${apt[@]}" update || true
  quietly "${apt[@]}" install --download-only --reinstall --no-install-recommends -y "$@" || return 1
  for package in "$folder"/archives/*.deb; do
    dpkg-deb --extract "$package" "$folder" || return 1
  done
}

find_python() {
  local name unpacked=$toolchain/apt/python
  for name in python3 python3.{15..10} "$unpacked"; do
    is_recent_python "$name" && fetching_python=$(command -v "$name") && return
  done
  if ! command -v python3 >/dev/null && unpack_with_apt python3 python3-pip-whl; then
    cat >"$unpacked" <<'EOF'
#!/bin/sh
here=$(dirname "$0")
LD_LIBRARY_PATH=$here/usr/lib/x86_64-linux-gnu:$here/lib/x86_64-linux-gnu exec "$here/usr/bin/python3" "$@"
EOF
    chmod +x "$unpacked"
    is_recent_python "$unpacked" && fetching_python=$unpacked && return
  fi
  give_up "fetching the build's tools needs Python 3.10 or later on the PATH, and there is none"
}

install_rattler() {
  local wanted pip=(-m pip) wheels=$toolchain/apt/usr/share/python-wheels
  wanted=$(grep -o 'py-rattler==[0-9.]*' "$root/pyproject.toml")
  [[ $(cat "$toolchain/rattler/installed" 2>/dev/null) != "$wanted" ]] || return 0
  # Python can run pip out of its wheel. Debian and Ubuntu leave that out of their Python.
  if ! "$fetching_python" -m pip --version &>/dev/null; then
    if "$fetching_python" -c 'import ensurepip' 2>/dev/null &&
      quietly "$fetching_python" -m venv --clear "$toolchain/pip"; then
      pip=("$(compgen -G "$toolchain/pip/lib/*/site-packages/pip")")
    elif compgen -G "$wheels/pip-*.whl" >/dev/null || unpack_with_apt python3-pip-whl; then
      pip=("$(compgen -G "$wheels/pip-*.whl" | tail -n 1)/pip")
    else
      give_up "fetching the build's tools needs pip, which $fetching_python lacks"
    fi
  fi
  rm -rf "$toolchain/rattler"
  PIP_USER=0 PIP_REQUIRE_VIRTUALENV=0 quietly "$fetching_python" "${pip[@]}" install --retries 1 \
    --only-binary :all: --no-compile --target "$toolchain/rattler" "$wanted" ||
    give_up "pip could not install $wanted, which fetches the build's tools." \
      "See docs/installing.md for how to build with the system's own packages."
  echo "$wanted" >"$toolchain/rattler/installed"
}

# fetch_tools GROUP...: the groups are those of scripts/fetch_tools.py.
fetch_tools() {
  [[ $(uname -sm) == "Linux x86_64" ]] || give_up "this is $(uname -sm), and only Linux on x86-64 will do"
  mkdir -p "$toolchain" || give_up "cannot write to $toolchain"
  {
    flock 8
    [[ -n $fetching_python ]] || find_python
    install_rattler
  } 8>"$toolchain/lock"
  "$fetching_python" -B "$root/scripts/fetch_tools.py" "$toolchain" "$@" || exit 2
}

use_compiler() {
  fetch_tools compiler
  PATH=$toolchain/compiler/bin:$PATH
}

# Into build/venv. That is made from a fetched Python of the same version as the user's, which may
# lack its headers. Call it after `use_compiler`.
install_python_packages() {
  local group python package missing=()
  group=$("$fetching_python" -c 'import sys; print("python%d.%d" % sys.version_info[:2])')
  python=$toolchain/$group/bin/python
  fetch_tools "$group"
  if [[ $(readlink -f "$venv/bin/python") != "$(readlink -f "$python")" ]]; then
    quietly "$python" -m venv --clear "$venv" || give_up "could not make $venv"
  fi
  for package in "$@"; do
    grep -qxF "$package" "$venv/installed" 2>/dev/null || missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0
  say "installing with pip, in build/venv: ${missing[*]}"
  quietly "$venv/bin/python" -m pip install "${missing[@]}" || give_up "could not install: ${missing[*]}"
  printf '%s\n' "${missing[@]}" >>"$venv/installed"
}

# Only the .deb and some of the slow tests need packages of the system. Fails if they cannot be had.
install_debian_packages() {
  local package missing=() as_root=()
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
      missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0

  ((EUID == 0)) || as_root=(sudo)
  if ! command -v apt-get >/dev/null || ! command -v "${as_root[0]-env}" >/dev/null; then
    say "these Debian packages are missing, and installing them takes apt-get and root: ${missing[*]}"
    return 1
  fi
  say "installing with ${as_root[*]:+sudo }apt-get: ${missing[*]}"
  local apt=("${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=120)
  "${apt[@]}" update >&2 </dev/null || say "apt-get update failed; trying the install anyway"
  quietly "${apt[@]}" install -y --no-install-recommends "${missing[@]}"
}
