#!/bin/sh
# Usage: scripts/check_arm.sh FOLDER MAKE...
# Cross-compiles everything for 64-bit ARM into FOLDER, and runs the tests of the arithmetic under
# qemu-user. Debian's arm64 libraries are unpacked there too, so the system gains no architecture.
set -eu

mkdir -p "$1"
build=$1
folder=$(realpath "$1")
shift
root=$folder/root
libraries=$root/usr/lib/aarch64-linux-gnu

# An apt with its own lists and nothing installed, which fetches every dependency.
arm_apt() {
    apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 \
        -o Dir::State="$folder/apt" -o Dir::State::status=/dev/null -o Dir::Cache="$folder/apt" \
        -o Debug::NoLocking=1 "$@" >&2
}

unpack_libraries() {
    echo "arm: unpacking Debian's arm64 libraries into $root" >&2
    rm -rf "$root" "$folder/apt"
    mkdir -p "$root" "$folder/apt/lists/partial" "$folder/apt/archives/partial"
    arm_apt update || echo "arm: some lists could not be updated; trying with the others" >&2
    # shellcheck disable=SC2086 # one argument for each package
    arm_apt install --yes --download-only --no-install-recommends $packages
    for archive in "$folder"/apt/archives/*.deb; do
        dpkg-deb --extract "$archive" "$root"
    done
    # An absolute link would lead to this machine's own files.
    find "$root" -lname '/*' | while read -r link; do
        ln -sfn "$root$(readlink "$link")" "$link"
    done
    rm -rf "$folder/apt"
    echo "$packages" >"$root/packages"
}

packages="$(scripts/deps.sh --list build | tr ' ' '\n' | grep -e '-dev$' | tr '\n' ' ')libcmocka-dev"
[ "$(cat "$root/packages" 2>/dev/null)" = "$packages" ] || unpack_libraries

# Installing would have chosen these among their alternatives.
blas=$libraries/openblas-pthread
export PKG_CONFIG_SYSROOT_DIR="$root"
export PKG_CONFIG_LIBDIR="$libraries/pkgconfig:$blas/pkgconfig:$root/usr/share/pkgconfig"
ln -sf hdf5-serial.pc "$libraries/pkgconfig/hdf5.pc"
ln -sf blas-openblas.pc "$blas/pkgconfig/blas.pc"
ln -sf lapack-openblas.pc "$blas/pkgconfig/lapack.pc"
search=$root/lib/aarch64-linux-gnu:$libraries:$blas

tests="kernels/test_parity kernels/test_sparse kernels/test_cpu_backend engine/test_engine
       engine/test_sampling runtime/test_lookup base/test_dtype documents/test_documents"
# shellcheck disable=SC2046,SC2086 # one argument for each test
"$@" all $(printf " $build/tests/%s" $tests) BUILD="$build" NVCC= AR=aarch64-linux-gnu-ar \
    CC="aarch64-linux-gnu-gcc --sysroot=$root" OBJCOPY=aarch64-linux-gnu-objcopy \
    LDFLAGS="-Wl,-rpath-link,$search"

# The first processor lacks the dot-product instructions, so a stray one would stop it.
for pair in cortex-a53:neon neoverse-n1:neon-dotprod; do
    for test in $tests; do
        echo "arm: $test on ${pair%:*}" >&2
        MLP_CACHE_TEST_ISA=${pair#*:} qemu-aarch64 -cpu "${pair%:*}" -L "$root" \
            -E LD_LIBRARY_PATH="$search" "$build/tests/$test"
    done
done
