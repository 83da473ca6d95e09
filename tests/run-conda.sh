#!/usr/bin/env bash
# Tests CPython 3.7 to 3.15, the free-threaded builds and a current PyTorch, from conda-forge.
# Needs micromamba, mamba or conda on PATH.
# The environments are kept in MEMCREEP_ENVS, by default build/envs. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/.."

conda=$(command -v micromamba || command -v mamba || command -v conda) || {
  echo "tests/run-conda.sh needs micromamba, mamba or conda on PATH." >&2
  exit 2
}
cmake/install-packages.sh build examples test
cmake -S . -B build
cmake --build build --parallel "$(nproc)" --target memcreep memcreep_shim

export MEMCREEP_ENVS=${MEMCREEP_ENVS:-$PWD/build/envs}
create() {
  local prefix=$MEMCREEP_ENVS/$1
  shift
  [[ -x $prefix/bin/python ]] || "$conda" create -q -y -p "$prefix" --override-channels -c conda-forge "$@"
}
for minor in {7..15}; do create "py3.$minor" "python=3.$minor"; done
for minor in 13 14; do create "py3.${minor}t" "python=3.$minor" python-freethreading; done
create py3.14.2t python=3.14.2 python-freethreading
create torch python=3.13 'pytorch=*=cpu*' numpy memray

/usr/bin/python3 -m pytest -q -n 2 tests/conda "$@"
