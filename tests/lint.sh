#!/usr/bin/env bash
# Checks the format and lints all C++, Python, JavaScript and shell, and type-checks the Python that is not a test.
set -euo pipefail
cd "$(dirname "$0")/.."

cmake/install-packages.sh build test lint
tools=build/lint-tools
if [[ ! -x $tools/bin/clang-tidy ]]; then
  /usr/bin/python3 -m venv "$tools"
  "$tools/bin/pip" install -q -r tests/lint-requirements.txt
fi

files() { git ls-files -z --cached --others --exclude-standard -- "$@"; }
files '*.cc' '*.h' '*.c' | xargs -0 clang-format --dry-run --Werror
files '*.sh' .ci/run | xargs -0 shellcheck
# Only Debian's own node looks there for the modules of Debian's eslint.
NODE_PATH=/usr/share/nodejs eslint --format unix tools/html/page
"$tools/bin/ruff" check
"$tools/bin/ruff" format --check
files '*.py' ':!tests' | xargs -0 "$tools/bin/mypy"

# Most of clang-tidy's time goes on the libraries' headers, so it reads each target's sources joined together.
cmake -S . -B build/tidy -DMEMCREEP_TESTS=ON -DCMAKE_UNITY_BUILD_BATCH_SIZE=32 >/dev/null
cmake --build build/tidy --target memcreep_generated >/dev/null
"$tools/bin/run-clang-tidy.py" -clang-tidy-binary "$tools/bin/clang-tidy" -hide-progress -quiet -p build/tidy \
  -j "$(nproc)" -header-filter "^$PWD/(preload|core|tools|tests|examples)/" \
  '^(?!.*(_proto\.dir|\.pb\.cc|/generated/))'
