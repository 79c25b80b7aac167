# shellcheck shell=bash
# Sourced by the other scripts, to fetch tools and to build. All that it prints goes to standard error.

root=$(dirname "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")")
build=$root/build/default
venv=$root/build/venv
toolchain=$root/build/toolchain

# shellcheck disable=SC2034  # The scripts that source this use it.
python_packages=(nanobind==3.1.0 numpy ml_dtypes)
# The GPUs that a release has machine code for. Later ones compile sm_90's PTX.
# shellcheck disable=SC2034
released_architectures="80-real;90-real;90-virtual;100-real;120-real"
# CMake's settings for CUDA, which a script chooses with `with_cuda` or `without_cuda`.
cuda_settings=()

say() { echo "kvassay: $*" >&2; }

give_up() {
  say "$@"
  exit 2
}

# Shows a command's output only if it fails.
quietly() {
  local output
  output=$("$@" 2>&1 </dev/null) && return
  echo "$output" >&2
  return 1
}

# shellcheck source=scripts/tools.sh
source "$root/scripts/tools.sh"

has_gpu() {
  # /dev/dxg is the GPU under WSL.
  compgen -G '/dev/nvidia[0-9]*' >/dev/null || [[ -e /dev/dxg ]] || nvidia-smi -L &>/dev/null
}

has_nvcc() {
  [[ -n ${CUDACXX-} ]] ||
    PATH=$PATH:${CUDA_HOME:-/usr/local/cuda}/bin:/usr/local/cuda/bin command -v nvcc >/dev/null
}

# For `kvassay build` of CUDA source: fetches nvcc if the machine has none, which the command finds.
provide_nvcc() {
  has_nvcc || fetch_tools cuda
  command -v g++ >/dev/null || export NVCC_CCBIN=$toolchain/compiler/bin/x86_64-conda-linux-gnu-g++
}

# Prints the CUDA architectures for this machine's GPUs and for the major version $1, if any.
# Prints nothing, which stands for CMake's default, if a GPU is unknown or cannot be asked.
architectures_here() {
  local major majors=(${1:+"$1"}) versions
  if has_gpu; then
    versions=$(nvidia-smi --query-gpu=compute_cap --format=csv,noheader 2>/dev/null) || return 0
    mapfile -t -O ${#majors[@]} majors < <(cut -d. -f1 <<<"$versions")
  fi
  for major in "${majors[@]}"; do
    [[ $major =~ ^(8|9|10|12)$ ]] || return 0
  done
  ((${#majors[@]} > 0)) || return 0
  printf '%s0-real\n' "${majors[@]}" | sort -nu | paste -sd';'
}

# The same, and also the PTX of sm_90, with which our own kernels run on the PTX machine.
architectures_with_ptx() {
  local architectures
  architectures=$(architectures_here "$1")
  # An unknown GPU gets CMake's default, which has that PTX already.
  [[ -n $architectures ]] || ! has_gpu || return 0
  echo "${architectures:+$architectures;}90-virtual"
}

# with_cuda ARCHITECTURES: an empty list stands for CMake's default. The user's CUDAARCHS wins.
with_cuda() {
  local architectures=${CUDAARCHS:-$1}
  cuda_settings=(-DKVASSAY_CUDA=ON ${architectures:+"-DCMAKE_CUDA_ARCHITECTURES=$architectures"})
}

without_cuda() { cuda_settings=(-DKVASSAY_CUDA=OFF "-DKVASSAY_WHY_NO_CUDA=$1"); }

# For work that runs nothing on a GPU. It leaves the build folder's choice as it is.
keep_cuda_settings() {
  [[ ! -f $build/configured-with ]] ||
    mapfile -t cuda_settings < <(grep '^-D[A-Z_]*CUDA' "$build/configured-with")
  ((${#cuda_settings[@]} > 0)) || without_cuda "no command has needed a GPU yet"
}

# configure PRESET SETTING...
configure() {
  cmake -S "$root" --preset "$1" --fresh -Wno-unused-cli "-DKVASSAY_TOOLCHAIN_DIR=$toolchain" \
    "-DKVASSAY_FETCHING_PYTHON=$fetching_python" "${@:2}" >/dev/null || give_up "CMake failed"
}

# Configures again when a setting, nvcc, Python or the tools have changed, or the checkout has moved.
configure_if_stale() {
  local settings=("${cuda_settings[@]}") python='' state
  if grep -qs ^nanobind "$venv/installed" && python=$("$venv/bin/python" -V 2>/dev/null); then
    settings+=(-DKVASSAY_PYTHON=ON "-DPython_EXECUTABLE=$venv/bin/python")
  fi
  state=$(printf '%s\n' "${settings[@]}" "$python" "$fetching_python" \
    "${CUDACXX-} ${CUDA_HOME-} $(command -v nvcc)" "$(<"$toolchain/compiler/fetched")")
  [[ -f $build/build.ninja && $(cat "$build/configured-with" 2>/dev/null) == "$state" ]] && return
  [[ -f $build/build.ninja ]] || say "building in $build; the first build takes a few minutes"
  rm -f "$build/configured-with"
  configure default "${settings[@]}"
  echo "$state" >"$build/configured-with"
}

# Builds the targets that are stale. One build at a time: ninja has no lock of its own.
build_targets() {
  mkdir -p "$build" || give_up "cannot write to $build"
  (
    flock 9
    # A conda environment with CUDA names its own host compiler there.
    unset NVCC_PREPEND_FLAGS
    configure_if_stale
    # Ninja rewrites one line on a terminal. In a log, a line in ten is enough.
    if [[ -t 2 ]]; then
      ninja -C "$build" "$@" >&2 </dev/null
    else
      ninja -C "$build" "$@" </dev/null |
        sed -uE '/^ninja: (Entering|no work)/d; /^\[([0-9]*[1-9]|0)\//d' >&2
    fi
  ) 9>"$build/.lock"
}
