#!/usr/bin/env bash
# Usage: build.sh TARGET...    Builds them in build/sanitize, with clang, ASan, UBSan and libFuzzer's counters.
# Sources are not joined there, so it also shows that each compiles alone.
set -euo pipefail
cd "$(dirname "$0")/../.."

cmake/install-packages.sh build test sanitize
CC=clang-16 CXX=clang++-16 cmake -S . -B build/sanitize -DMEMCREEP_TESTS=ON -DCMAKE_UNITY_BUILD=OFF \
  -DMEMCREEP_QUICK="${MEMCREEP_QUICK:-OFF}" -DMEMCREEP_SANITIZE=fuzzer-no-link,address,undefined >/dev/null
cmake --build build/sanitize --parallel "$(nproc)" --target "$@"
