#!/usr/bin/env bash
# Usage: run.sh [--build-only | PYTEST-ARGUMENT...]
# Installs what is needed, builds, and runs the unit tests and the end-to-end tests.
set -euo pipefail
cd "$(dirname "$0")/.."

cmake/install-packages.sh build examples test
cmake -S . -B build -DMEMCREEP_TESTS=ON -DMEMCREEP_WERROR="${CI:-OFF}"
cmake --build build --parallel "$(nproc)"
[[ ${1:-} != --build-only ]] || exit 0

build/tests/shim_tests
build/tests/unit_tests
# The distribution's Python is the one that has its PyTorch.
/usr/bin/python3 -m pytest -q -n 2 tests/e2e "$@"
