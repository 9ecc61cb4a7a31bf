# shellcheck shell=bash
# Sourced by the other scripts: creates the conda-forge environments and builds the project in one.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd -P)
tools_directory=${XDG_CACHE_HOME:-$HOME/.cache}/cxrsev/tools

micromamba_version=2.3.3-0
micromamba_url=https://github.com/mamba-org/micromamba-releases/releases/download/$micromamba_version/micromamba-linux-64
micromamba_sha256=9496f94a8b78c536573c93d946ec9bba74bd9ff79ee55aaa4b546e30db8f511b

log_message() { printf 'cxrsev: %s\n' "$*" >&2; }
die() { log_message "$@"; exit 1; }

# download_file URL OUTPUT_FILE
download_file() {
  if command -v curl >/dev/null; then
    curl --fail --location --silent --show-error --output "$2" "$1"
  else
    wget --quiet --output-document "$2" "$1"
  fi
}

# Prints the path of micromamba, mamba or conda. Downloads micromamba if none of them is on PATH.
find_package_manager() {
  command -v micromamba || command -v mamba || command -v conda || {
    local program=$tools_directory/micromamba-$micromamba_version/micromamba
    if [[ ! -x $program ]]; then
      log_message "downloading micromamba $micromamba_version"
      mkdir -p "${program%/*}"
      download_file "$micromamba_url" "$program.part" ||
        die "could not download micromamba; put micromamba, mamba or conda on PATH"
      sha256sum --check --status <<<"$micromamba_sha256  $program.part" ||
        die "SHA-256 mismatch for $program.part, expected $micromamba_sha256; the file was not executed"
      chmod +x "$program.part"
      mv "$program.part" "$program"
    fi
    echo "$program"
  }
}

# create_environment PREFIX ARGUMENT...: runs the package manager with those arguments, unless PREFIX/.complete exists.
create_environment() (
  local prefix=$1 manager
  mkdir -p "${prefix%/*}"
  exec 9>"$prefix.lock"
  flock 9
  [[ ! -e $prefix/.complete ]] || return 0
  [[ $(uname -sm) == "Linux x86_64" ]] || die "unsupported platform '$(uname -sm)', expected 'Linux x86_64'"
  manager=$(find_package_manager) || exit
  log_message "creating the environment $prefix"
  rm -rf "$prefix"
  MAMBA_ROOT_PREFIX=${MAMBA_ROOT_PREFIX:-$tools_directory/mamba} \
    "$manager" "${@:2}" --yes --quiet --prefix "$prefix" >&2 </dev/null || die "could not create $prefix"
  touch "$prefix/.complete"
)

# ensure_environment NAME: prints the prefix of the environment that scripts/env/NAME.yml describes, creating it if needed.
ensure_environment() {
  local file=$root/scripts/env/$1.yml prefix cuda_version
  [[ -f $file ]] || die "cannot create environment '$1': $file does not exist"
  prefix=$tools_directory/$1-$(sha256sum <"$file" | cut -c1-12)
  # CONDA_OVERRIDE_CUDA makes the solver assume a driver for the file's cuda-version, so that a login node without a GPU
  # can create the environment.
  cuda_version=$(sed -n 's/^ *- cuda-version=\([0-9.]*\).*/\1/p' "$file")
  CONDA_OVERRIDE_CUDA=$cuda_version create_environment "$prefix" env create --file "$file" || exit
  echo "$prefix"
}

# Prints "INDEX UUID DRIVER_VERSION COMPUTE_CAPABILITY" for each GPU in PCI order, or nothing if there is no driver.
# COMPUTE_CAPABILITY is "unknown" if nvidia-smi does not report it.
query_gpus() {
  local query=(nvidia-smi "--format=csv,noheader") fields=index,uuid,driver_version rows
  # Old drivers reject a query that includes compute_cap.
  rows=$("${query[@]}" "--query-gpu=$fields,compute_cap" 2>/dev/null) ||
    rows=$("${query[@]}" "--query-gpu=$fields" 2>/dev/null) || true
  awk -F ', *' '$1 ~ /^[0-9]+$/ { print $1, $2, $3, ($4 ~ /^[0-9]/ ? $4 : "unknown") }' <<<"$rows"
}

# Filters the rows of query_gpus by CUDA_VISIBLE_DEVICES, which nvidia-smi ignores. If an entry does not identify one
# row, every row that it could refer to is kept. As in CUDA, the first invalid entry, such as -1, ends the list.
filter_visible_gpus() {
  awk '
    function matches_gpu(entry, row) {
      # The default CUDA_DEVICE_ORDER, FASTEST_FIRST, is a permutation of the PCI order that nvidia-smi does not report.
      if (entry ~ /^[0-9]/)
        return ENVIRON["CUDA_DEVICE_ORDER"] == "PCI_BUS_ID" ? entry + 0 == gpu_index[row] : entry + 0 < NR
      # MIG requires compute capability 8.0, so the choice of environment is the same for every possible parent GPU.
      if (entry ~ /^MIG-/) return capability[row] == "unknown" || capability[row] + 0 >= 8
      return entry ~ /^GPU-/ && index(uuid[row], entry) == 1
    }
    { rows[NR] = $0; gpu_index[NR] = $1; uuid[NR] = $2; capability[NR] = $4 }
    END {
      is_unrestricted = !("CUDA_VISIBLE_DEVICES" in ENVIRON)
      entry_count = split(ENVIRON["CUDA_VISIBLE_DEVICES"], entries, ",")
      for (i = 1; i <= entry_count; i++) {
        gsub(/ /, "", entries[i])
        match_count = 0
        for (row = 1; row <= NR; row++) if (matches_gpu(entries[i], row)) is_visible[row] = ++match_count
        if (match_count == 0) break
      }
      for (row = 1; row <= NR; row++) if (is_unrestricted || is_visible[row]) print rows[row]
    }'
}

# is_version_at_least VERSION MINIMUM
is_version_at_least() { printf '%s\n' "$2" "$1" | sort --version-sort --check=quiet; }

# Prints the name of the build environment: CXRSEV_ENV if it is set, "cpu" if no GPU is visible, else the newest of
# "cuda" and "cuda12" that supports the driver and every visible GPU. Exits with an error if neither does.
select_environment() {
  local name=cpu index driver capability
  if [[ -n ${CXRSEV_ENV:-} ]]; then
    [[ $CXRSEV_ENV =~ ^(cpu|cuda|cuda12)$ ]] || die "CXRSEV_ENV is '$CXRSEV_ENV', expected cpu, cuda or cuda12"
    echo "$CXRSEV_ENV"
    return
  fi
  while read -r index _ driver capability; do
    if ! is_version_at_least "$driver" 525.60.13 || [[ $capability == [0-4].* ]]; then
      die "GPU $index has driver $driver and compute capability $capability, but CUDA 12.9 requires at least" \
        "driver 525.60.13 and compute capability 5.0; set CXRSEV_ENV=cpu to build without CUDA"
    elif [[ $capability == unknown ]] || ! is_version_at_least "$capability" 7.5 ||
      ! is_version_at_least "$driver" 580; then
      name=cuda12
    elif [[ $name == cpu ]]; then
      name=cuda
    fi
  done < <(query_gpus | filter_visible_gpus)
  echo "$name"
}

# Prepends the build environment to PATH, and exports its prefix as CXRSEV_PREFIX, which the CMake presets read.
use_build_environment() {
  local name
  name=$(select_environment) || exit
  CXRSEV_PREFIX=$(ensure_environment "$name") || exit
  export CXRSEV_PREFIX PATH=$CXRSEV_PREFIX/bin:$PATH
  # Flags from another activated environment would mix its libraries with those of this one.
  unset CXXFLAGS CPPFLAGS LDFLAGS CMAKE_PREFIX_PATH
}

# count_parallel_jobs GIGABYTES: prints the core count, limited so that jobs of GIGABYTES each fit in memory.
count_parallel_jobs() {
  awk -v cores="$(env -u OMP_NUM_THREADS nproc)" -v gigabytes="$1" \
    '/^MemTotal/ { jobs = int($2 / gigabytes / 1e6); print (jobs < 1 ? 1 : jobs < cores ? jobs : cores) }' /proc/meminfo
}

# A compiler process that includes the LibTorch headers uses up to 2 GB.
count_build_jobs() { count_parallel_jobs 2; }

# configure_preset PRESET: configures build/PRESET unless the checkout, environment and presets are unchanged.
configure_preset() {
  local stamp=$root/build/$1/.configured-for configuration
  configuration="$root $CXRSEV_PREFIX $(sha256sum <"$root/CMakePresets.json")"
  [[ -f $stamp && $(<"$stamp") == "$configuration" ]] && return
  cmake -S "$root" --preset "$1" --fresh --log-level=WARNING >&2 || die "CMake failed to configure preset '$1'"
  echo "$configuration" >"$stamp"
}

# build_target PRESET TARGET: builds TARGET incrementally. Prints nothing if it is up to date.
build_target() (
  mkdir -p "$root/build"
  exec 9>"$root/build/$1.lock"
  flock 9
  configure_preset "$1"
  cmake --build "$root/build/$1" --target "$2" --parallel "$(count_build_jobs)" 2>&1 </dev/null |
    sed -uE '/^ninja: no work|Re-checking globbed/d' >&2 || die "the build of target '$2' failed"
)
