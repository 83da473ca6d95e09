#!/usr/bin/env bash
# Usage: run-packages.sh [PYTEST-OPTION...]
# Builds the wheel and the .deb, and tests them and `pip install git+URL` as their users meet them. Needs micromamba.
set -euo pipefail
cd "$(dirname "$0")/.."

cmake/install-packages.sh build examples test packaging
cmake -S . -B build
cmake --build build --parallel "$(nproc)" --target memcreep memcreep_shim
rm -f dist/memcreep-*_x86_64.whl
cmake/build-wheel.sh
exec /usr/bin/python3 -m pytest tests/packages "$@"
