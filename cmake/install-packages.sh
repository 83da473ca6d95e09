#!/usr/bin/env bash
# Usage: install-packages.sh LIST...    Installs what is missing of cmake/packages/LIST.txt.
set -euo pipefail
lists=$(dirname "$0")/packages

if ! command -v apt-get >/dev/null; then
  echo "No apt-get here, so nothing is installed. $lists names the packages that are needed." >&2
  exit 0
fi
missing=()
for list in "$@"; do
  while read -r package; do
    [[ $(dpkg-query -W -f '${Status}' "$package" 2>/dev/null) == *"ok installed"* ]] || missing+=("$package")
  done < <(grep -v "^#" "$lists/$list.txt")
done
((${#missing[@]} > 0)) || exit 0

as_root=()
((EUID == 0)) || as_root=(sudo)
echo "Installing: ${missing[*]}"
"${as_root[@]}" apt-get -q update
"${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -q -y -o DPkg::Lock::Timeout=300 install --no-install-recommends "${missing[@]}"
