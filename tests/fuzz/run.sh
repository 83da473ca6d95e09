#!/usr/bin/env bash
# Usage: run.sh [--seconds N | --runs N] [--seed N] [TARGET...]
# Fuzzes each parser under ASan and UBSan, by default for 60 seconds. The corpus and any input that fails are kept in
# build/fuzz.
set -euo pipefail
cd "$(dirname "$0")/../.."

length=-max_total_time=60
seed=0 # Stands for a random one.
while [[ ${1:-} == -* ]]; do
  case $1 in
    --seconds) length=-max_total_time=${2:?needs a number} ;;
    --runs) length=-runs=${2:?needs a number} ;;
    --seed) seed=${2:?needs a number} ;;
    *) sed -n 's/^# Usage/Usage/p' tests/fuzz/run.sh >&2 && exit 2 ;;
  esac
  shift 2
done
targets=("$@")
((${#targets[@]} > 0)) || targets=(journal ledger heap log-line size suppressions baseline)

tests/sanitized/build.sh fuzzer

first_input() {
  case $1 in
    journal) ;; # The fuzzer makes its own.
    baseline) cat tests/fixtures/report-v1.json ;;
    ledger) printf '\5\10\0\377' ;;
    heap) printf '\0\1\2\3\4\5' ;;
    log-line) printf "Epoch 4/10\nEpoch [1][5/993]\r\033[32mEpoch(train) [2][50/993]\n{'epoch': 5.03}\nmax_epochs=273\n" ;;
    size) echo "1.5 GiB" ;;
    suppressions) printf '# known\r\nleak:^load_*che$\nleak:load_cache\n' ;;
  esac
}

# A stack for each allocation, and frames on the heap, would be a good part of each input's time.
export ASAN_OPTIONS=${ASAN_OPTIONS-malloc_context_size=0:detect_stack_use_after_return=0:quarantine_size_mb=8}
export UBSAN_OPTIONS=${UBSAN_OPTIONS-print_stacktrace=1}
for target in "${targets[@]}"; do
  corpus=build/fuzz/$target
  mkdir -p "$corpus"
  first_input "$target" >"$corpus/first"
  sizes=(-len_control=100)
  [[ $target != journal ]] || sizes=(-max_len=2048)
  echo "== $target"
  fuzz=(env MEMCREEP_FUZZ="$target" setarch -R build/sanitize/tests/fuzz/fuzzer -timeout=20 -rss_limit_mb=1500
    -verbosity=0 -print_funcs=0 -artifact_prefix="$corpus-" "$corpus")
  # The entropic schedule would take half of the time.
  "${fuzz[@]}" "$length" -seed="$seed" -entropic=0 -print_final_stats=1 "${sizes[@]}"
  # Few inputs were rendered on the way. Now all those are that reached new code.
  MEMCREEP_FUZZ_RENDER=1 "${fuzz[@]}" -runs=0
done
