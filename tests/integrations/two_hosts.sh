#!/usr/bin/env bash
# Usage: unshare --map-root-user --net --uts two_hosts.sh SCRIPT
# Becomes the host alpha (10.0.0.1), makes the host beta (10.0.0.2), and runs SCRIPT on alpha. There, ./remote HOST COMMAND
# runs a command on beta with a fresh environment. Beta's monotonic clock is a day ahead.
set -euo pipefail
hostname alpha
mkfifo ready
unshare --net --uts --time --monotonic 86400 sh -c 'hostname beta; echo >ready; exec sleep infinity' &
beta=$!
trap 'kill $beta' EXIT
read -r <ready

cat >remote <<END
#!/bin/sh
shift
exec nsenter --target $beta --net --uts --time env -i PATH="$PATH" HOME="$PWD" sh -c "\$*"
END
chmod +x remote
ip link add wire type veth peer name wire netns "$beta"
connect() { echo "ip link set lo up; ip address add $1/24 dev wire; ip link set wire up"; }
sh -ec "$(connect 10.0.0.1)"
./remote beta "$(connect 10.0.0.2)"
bash -euc "$1"
