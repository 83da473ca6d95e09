#!/usr/bin/env bash
# Cross-compiles the shim and the unit tests for AArch64, and runs the tests under QEMU's emulation of one process.
set -euo pipefail
cd "$(dirname "$0")/../.."

cmake/aarch64/build.sh memcreep_shim shim_tests unit_tests
export QEMU_LD_PREFIX=$PWD/build/aarch64/sysroot
# Signing pointers is slow to emulate, even with QEMU's own cipher, and only the shim has to do with it.
qemu-aarch64 -cpu max,pauth-impdef=on build/aarch64/tests/shim_tests
qemu-aarch64 -cpu cortex-a72 build/aarch64/tests/unit_tests '~[simulation]'
