# shellcheck shell=bash
# Sourced by scripts/gpu-check: archives the dependencies that a host with only a pip-installed PyTorch lacks. These are
# the modules that do not include LibTorch, as static libraries; their shared libraries; some headers; and DCMTK's
# dictionary.

# Prints the modules of CMakeLists.txt that do not include LibTorch. The GPU host compiles the others against its PyTorch.
list_staged_modules() {
  sed -nE '/LIBRARIES.* torch[ )]/d; s/^cxrsev_module\(([a-z]+).*/\1/p' "${root:?}/CMakeLists.txt"
}

# Prints a hash of the sources that the staged modules were compiled from.
hash_staged_sources() (
  cd "$root" || exit
  mapfile -t modules < <(list_staged_modules)
  find include "${modules[@]/#/src/}" -type f -print0 | LC_ALL=C sort -z | xargs -0 sha256sum | sha256sum | cut -c1-16
)

# write_stub LIBRARY OUTPUT BODY: writes a shared library that exports LIBRARY's symbols as C functions with body BODY.
# It defines only the functions that the other libraries in OUTPUT's directory import.
write_stub() {
  comm -12 <(nm -D --defined-only --just-symbols "$1" | sort -u) \
    <(nm -D --undefined-only --just-symbols "${2%/*}"/*.so* | sort -u) | sed "s/.*/void* &(void) { $3; }/" |
    x86_64-conda-linux-gnu-cc -x c - -shared -fPIC -Wl,-soname,"${2##*/}" -o "$2"
}

# copy_dependencies FILE DIRECTORY: copies FILE's shared libraries from the environment, recursively.
copy_dependencies() {
  local name
  for name in $(readelf --dynamic "$1" | sed -n 's/.*(NEEDED).*\[\(.*\)\]/\1/p'); do
    # PyTorch provides libtorch, libc10 and libgomp. Stubs replace the others, which are large and unused by cxrsev.
    case $name in libtorch* | libc10* | libgomp* | liblapack* | libcblas* | libavif* | libpsl*) continue ;; esac
    [[ -e $CXRSEV_PREFIX/lib/$name && ! -e $2/$name ]] || continue
    cp --dereference "$CXRSEV_PREFIX/lib/$name" "$2"
    copy_dependencies "$2/$name" "$2"
  done
}

# create_stage_archive ARCHIVE
create_stage_archive() (
  CXRSEV_ENV=cpu use_build_environment
  build_target release cxrsev
  PATH=$CXRSEV_PREFIX/x86_64-conda-linux-gnu/bin:$PATH # for the environment's binutils
  local prefix library module
  prefix=$(mktemp --directory)
  trap 'rm -rf "$prefix"' EXIT
  mkdir -p "$prefix"/{include,lib,share/cxrsev} "${1%/*}"
  cp -r "$CXRSEV_PREFIX"/include/{fmt,nlohmann,gtest,gmock} "$prefix/include"
  cp "$CXRSEV_PREFIX"/share/dcmtk*/dicom.dic "$prefix/share/cxrsev"
  for module in $(list_staged_modules); do cp "$root/build/release/libcxrsev_$module.a" "$prefix/lib"; done
  for library in "$CXRSEV_PREFIX"/lib/lib{gtest_main,gmock}.so.*; do
    cp "$library" "$prefix/lib"
    copy_dependencies "$library" "$prefix/lib"
  done
  copy_dependencies "$root/build/release/cxrsev" "$prefix/lib"
  strip --strip-unneeded "$prefix"/lib/*.so*
  for library in "$CXRSEV_PREFIX"/lib/lib{lapack,cblas,psl}.so.?; do
    write_stub "$library" "$prefix/lib/${library##*/}" '__builtin_trap()'
  done
  # OpenCV may pass any file to its AVIF signature check, which treats a null decoder as a mismatch.
  for library in "$CXRSEV_PREFIX"/lib/libavif.so.??; do
    write_stub "$library" "$prefix/lib/${library##*/}" 'return 0'
  done
  hash_staged_sources >"$prefix/sources.hash"
  tar -C "$prefix" -czf "$1" .
  log_message "staged $(du -m "$1" | cut -f1) MB in $1"
)
