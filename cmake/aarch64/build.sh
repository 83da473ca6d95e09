#!/usr/bin/env bash
# Usage: build.sh TARGET...    Cross-compiles for AArch64, in build/aarch64.
set -euo pipefail
cd "$(dirname "$0")/../.."

cmake/install-packages.sh build aarch64
mapfile -t libraries < <(grep -- '-dev$' cmake/packages/build.txt)
cmake/aarch64/unpack.sh build/aarch64/sysroot catch2 "${libraries[@]}"
cmake -S . -B build/aarch64 --toolchain "$PWD/cmake/aarch64/toolchain.cmake" -DMEMCREEP_TESTS=ON \
  -DMEMCREEP_WERROR="${CI:-OFF}" -DMEMCREEP_QUICK="${MEMCREEP_QUICK:-OFF}"
cmake --build build/aarch64 --parallel "$(nproc)" --target "$@"
