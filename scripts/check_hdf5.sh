#!/bin/sh
# Usage: scripts/check_hdf5.sh BUILD PREFIX [PYTHON]
# Runs the tests of captures against the HDF5 in PREFIX, where conda-forge's 2.x is installed if there
# is none. It takes the other objects from BUILD, and compiles only those of captures.
set -eu

build=$1
prefix=$(realpath -m "$2")
python=${3:-build/venv/bin/python}
[ -f "$prefix/include/hdf5.h" ] || micromamba create -y -q -p "$prefix" -c conda-forge 'hdf5=2.*=nompi*'

# The prefix has headers of other libraries that we use, which must not reach the compiler.
own=$(realpath -m "$build/hdf5")
rm -rf "$own"
mkdir -p "$own/include"
ln -s "$prefix"/include/H5*.h "$prefix/include/hdf5.h" "$own/include"
cat > "$own/hdf5.pc" <<END
Name: hdf5
Description: HDF5
Version: 2
Cflags: -I$own/include
Libs: -L$prefix/lib -lhdf5 -Wl,-rpath,$prefix/lib
END

programs="mlp-cache mlp-cache-collect mlp-cache-fit mlp-cache-pack mlp-cache-verify"
cp -a "$build/obj" "$own/obj"
rm "$own"/obj/formats/capture/*.o "$own/obj/toolkit.a"
ln -s "$own/../tests" "$own/tests"
# shellcheck disable=SC2046,SC2086 # one target for each program
PKG_CONFIG_PATH=$own make -s BUILD="$own" NVCC= WERROR=1 $(printf "$own/bin/%s " $programs)
ldd "$own/bin/mlp-cache-collect" | grep "$prefix/lib/libhdf5"
MLP_CACHE_BUILD=$own "$python" -m pytest -q -m 'not slow' tests/collect/test_collect_output.py \
    tests/collect/test_collect_rows.py tests/pack/test_stored_formats.py tests/test_golden.py
