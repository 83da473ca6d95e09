#!/usr/bin/env bash
# Cross-compiles for AArch64, and runs the unit tests under QEMU's emulation of one process.
set -euo pipefail
cd "$(dirname "$0")/../.."

cmake/aarch64/build.sh memcreep_shim shim_tests
# The rest goes to clang, unoptimised, which takes half as long.
cmake -S . -B build/aarch64-clang --toolchain "$PWD/cmake/aarch64/toolchain.cmake" -DCMAKE_CXX_COMPILER=clang++-16 \
  -DCMAKE_BUILD_TYPE=None -DMEMCREEP_TESTS=ON
cmake --build build/aarch64-clang --parallel "$(nproc)" --target unit_tests

export QEMU_LD_PREFIX=$PWD/build/aarch64/sysroot
# Signing pointers is slow to emulate, even with QEMU's own cipher, and only the shim has to do with it.
qemu-aarch64 -cpu max,pauth-impdef=on build/aarch64/tests/shim_tests
qemu-aarch64 -cpu cortex-a72 build/aarch64-clang/tests/unit_tests '~[simulation]'
