#!/usr/bin/env bash
# Cross-compiles the shim and the unit tests for AArch64, and runs the tests under QEMU's emulation of one process.
set -euo pipefail
cd "$(dirname "$0")/../.."

tests/aarch64/build.sh memcreep_shim shim_tests unit_tests
# QEMU's own cipher for signing pointers is many times faster than Arm's.
export QEMU_LD_PREFIX=$PWD/build/aarch64/sysroot QEMU_CPU=max,pauth-impdef=on
qemu-aarch64 build/aarch64/tests/shim_tests
qemu-aarch64 build/aarch64/tests/unit_tests
