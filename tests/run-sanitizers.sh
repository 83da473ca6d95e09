#!/usr/bin/env bash
# Runs the unit tests under ASan and UBSan, and those of the shim's lock-free structures under TSan too.
# Arguments go to Catch2.
set -euo pipefail
cd "$(dirname "$0")/.."

tests/sanitized/build.sh shim_tests unit_tests
cmake -S . -B build/sanitize-thread -DMEMCREEP_TESTS=ON -DMEMCREEP_SANITIZE=thread
cmake --build build/sanitize-thread --parallel "$(nproc)" --target shim_tests

# These runtimes predate the wider address randomisation of recent kernels.
for tests in sanitize/tests/{shim,unit}_tests sanitize-thread/tests/shim_tests; do setarch -R "build/$tests" "$@"; done
