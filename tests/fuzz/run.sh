#!/usr/bin/env bash
# Usage: run.sh [SECONDS [TARGET...]]    Fuzzes each parser for that long (default 60), under ASan and UBSan.
# The corpus and any input that fails are kept in build-fuzz/.
set -euo pipefail
cd "$(dirname "$0")/../.."
seconds=${1:-60}
targets=("${@:2}")
((${#targets[@]} > 0)) || targets=(journal ledger log-line size suppressions baseline)

cmake/install-packages.sh build test fuzz
CC=clang-16 CXX=clang++-16 cmake -S . -B build-fuzz -DMEMCREEP_TESTS=ON \
  -DMEMCREEP_SANITIZE=fuzzer-no-link,address,undefined >/dev/null
cmake --build build-fuzz --target fuzzer

seed() {
  case $1 in
    journal)
      # All the files of the fixture as one: each has a first line of 19 bytes.
      echo "memcreep journal 1"
      tail -q -c +20 tests/fixtures/recording-v1/*.journal
      ;;
    baseline) cat tests/fixtures/report-v1.json ;;
    ledger) printf '\5\10\0\377' ;;
    log-line) printf "Epoch 4/10\nEpoch [1][5/993]\r\033[32mEpoch(train) [2][50/993]\n{'epoch': 5.03}\nmax_epochs=273\n" ;;
    size) echo "1.5 GiB" ;;
    suppressions) printf '# known\r\nleak:^load_*che$\nleak:load_cache\n' ;;
  esac
}

for target in "${targets[@]}"; do
  corpus=build-fuzz/corpus/$target
  mkdir -p "$corpus"
  seed "$target" >"$corpus/seed"
  echo "== $target"
  MEMCREEP_FUZZ=$target build-fuzz/tests/fuzz/fuzzer -max_total_time="$seconds" -timeout=20 -rss_limit_mb=1500 \
    -verbosity=0 -print_funcs=0 -print_final_stats=1 -artifact_prefix="build-fuzz/$target-" "$corpus"
done
