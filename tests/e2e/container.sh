#!/usr/bin/env bash
# Usage: container.sh UID COMMAND...
# Runs a command as Docker would: as the first process of its own pid namespace, on an overlay root. It sees the system,
# the project and the current directory, and nothing that it writes outlives it. Needs no privileges.
set -euo pipefail
if [[ -z ${IN_CONTAINER:-} ]]; then
  layers=$(mktemp -d)
  trap 'rmdir "$layers"' EXIT
  IN_CONTAINER=$layers unshare --map-root-user --mount --uts --pid --fork --kill-child "$0" "$@"
  exit
fi
layers=$IN_CONTAINER root=$IN_CONTAINER/root user=$1 here=$PWD
project=$(cd "$(dirname "$0")/../.." && pwd)
shift
mount -t tmpfs none "$layers"

count=0
overlay() {
  local layer=$layers/$((count++))
  mkdir -p "$layer/upper" "$layer/work" "$2"
  mount -t overlay none -o "lowerdir=$1,upperdir=$layer/upper,workdir=$layer/work,userxattr" "$2"
}
mkdir "$layers/empty"
overlay "$layers/empty" "$root"
for path in /bin /sbin /lib /lib64 /usr /etc /var /dev /sys; do
  if [[ -L $path ]]; then
    cp -P "$path" "$root"
  else
    mkdir "$root$path"
    mount --rbind "$path" "$root$path"
  fi
done
mkdir -m 1777 "$root/tmp" "$root/proc" "$root/old"
for path in $(printf '%s\n' "$project" "${MEMCREEP_BUILD:-$project}" "$here" | sort -u); do overlay "$path" "$root$path"; done
mount -t proc none "$root/proc"
pivot_root "$root" "$root/old"
cd "$here"
unset IN_CONTAINER TMPDIR
# As any other user, the command has no capabilities.
exec unshare --user --map-user="$user" --map-group="$user" env HOME=/tmp PATH=/usr/bin:/bin "$@"
