#!/usr/bin/env bash
# Installs what is needed, builds memcreep, watches a small training script that leaks, and prints its report.
set -euo pipefail
cd "$(dirname "$0")/.."

cmake/install-packages.sh build examples
cmake -S . -B build
cmake --build build --parallel "$(nproc)" --target memcreep memcreep_shim

recording=build/quickstart-recording
rm -rf "$recording"
# The distribution's Python is the one that has its PyTorch.
LD_PRELOAD=$(build/bin/memcreep lib) MEMCREEP_OUTPUT=$recording /usr/bin/python3 examples/heap_leak.py
echo
build/bin/memcreep report "$recording"
