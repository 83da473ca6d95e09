#!/usr/bin/env bash
# Runs the unit tests under ASan and UBSan, and those of the shim's lock-free structures under TSan too.
set -euo pipefail
cd "$(dirname "$0")/.."
cmake/install-packages.sh build test

sanitize() {
  local sanitizers=$1 build=build/sanitize-${1%%,*}
  shift
  cmake -S . -B "$build" -DMEMCREEP_TESTS=ON -DMEMCREEP_SANITIZE="$sanitizers" -DCMAKE_UNITY_BUILD_BATCH_SIZE=32
  cmake --build "$build" --parallel "$(nproc)" --target "$@"
  # These runtimes predate the wider address randomisation of recent kernels.
  for tests in "$@"; do setarch -R "$build/tests/$tests"; done
}

sanitize address,undefined shim_tests unit_tests
sanitize thread shim_tests
