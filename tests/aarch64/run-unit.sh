#!/usr/bin/env bash
# Cross-compiles for AArch64, and runs the unit tests under QEMU's emulation of one process.
set -euo pipefail
cd "$(dirname "$0")/../.."

cmake/aarch64/build.sh memcreep_shim shim_tests
# The rest goes to clang, which takes half as long. Sources are not joined here, which shows that each compiles alone.
alone=build/aarch64-alone
cmake -S . -B "$alone" --toolchain "$PWD/cmake/aarch64/toolchain.cmake" -DCMAKE_CXX_COMPILER=clang++-16 \
  -DCMAKE_BUILD_TYPE=None -DCMAKE_UNITY_BUILD=OFF -DMEMCREEP_TESTS=ON
cmake --build "$alone" --parallel "$(nproc)" --target unit_tests memcreep preload_hooks

export QEMU_LD_PREFIX=$PWD/build/aarch64/sysroot
# Signing pointers is slow to emulate, even with QEMU's own cipher, and only the shim has to do with it.
qemu-aarch64 -cpu max,pauth-impdef=on build/aarch64/tests/shim_tests
qemu-aarch64 -cpu cortex-a72 "$alone/tests/unit_tests" '~[simulation]'
