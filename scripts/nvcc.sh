#!/bin/sh
# Usage: scripts/nvcc.sh FOLDER
# Prints the path of nvcc. If none is on the PATH, it first installs NVIDIA's packages in FOLDER.
set -eu

if command -v nvcc; then
    exit 0
fi

scripts=$(dirname "$0")
"$scripts/deps.sh" test cuda
"$scripts/venv.sh" "$1" "$scripts/cuda-requirements.txt"
toolkit=$("$1/bin/python" -c 'import sysconfig; print(sysconfig.get_path("purelib"))')/nvidia/cu13
# The packages leave out the names that a linker looks for.
for library in "$toolkit"/lib/*.so.*; do
    ln -sf "$(basename "$library")" "${library%.so.*}.so"
done
echo "$toolkit/bin/nvcc"
