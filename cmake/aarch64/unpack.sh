#!/usr/bin/env bash
# Usage: unpack.sh ROOT PACKAGE...
# Unpacks the distribution's arm64 packages, and all that they depend on, into ROOT. This machine's own lists of
# packages are left alone, and no package's script is run.
set -euo pipefail
root=$(realpath -m "$1")
state=$root.apt
shift
[[ $(cat "$state/unpacked" 2>/dev/null) != "$*" ]] || exit 0

mkdir -p "$state"/{lists,archives}/partial "$root"/usr/{bin,lib,sbin}
touch "$state/status"
for folder in bin lib sbin; do ln -sfT "usr/$folder" "$root/$folder"; done
apt=(apt-get -qq -o "Dir::State::Lists=$state/lists" -o "Dir::State::status=$state/status" -o "Dir::Cache=$state"
  -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Debug::NoLocking=true -o "APT::Sandbox::User=$(id -un)")
"${apt[@]}" update
"${apt[@]}" install --download-only --no-install-recommends "$@"
for package in "$state"/archives/*.deb; do
  dpkg-deb --fsys-tarfile "$package" | tar -x --keep-directory-symlink -C "$root"
  rm "$package"
done
# An absolute link would lead the linker to this machine's own library.
find "$root" -lname '/*' -print0 | while IFS= read -rd '' link; do ln -sfrT "$root$(readlink "$link")" "$link"; done
echo "$*" >"$state/unpacked"
