#!/usr/bin/env bash
# Usage: run-guest.sh [--pages 4|64] [PYTEST-ARGUMENT...]
# Boots an AArch64 guest under QEMU, with signed return addresses, and runs end-to-end tests in it:
# by default the hosts, the examples and those of this folder. With pages of 4 KiB the kernel is Debian's. For 64 KiB
# one is built from Debian's source.
set -euo pipefail
cd "$(dirname "$0")/../.."
here=tests/aarch64
guest=$PWD/build/aarch64/guest
root=$guest/root

pages=4
if [[ ${1:-} == --pages ]]; then
  pages=${2:-}
  shift 2
fi

make_disk() {
  mapfile -t packages < <(grep -hv '^#' $here/guest-packages.txt cmake/aarch64/libraries.txt)
  cmake/aarch64/unpack.sh "$root" "${packages[@]}"
  /usr/bin/python3 -m venv "$guest/pip"
  "$guest/pip/bin/pip" install -q --upgrade --no-deps --only-binary :all: --target "$root/opt/torch" \
    --platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64 -r $here/torch-requirements.txt
  # The guest would take minutes over this. Some packages have files that are not meant to compile.
  /usr/bin/python3 -m compileall -qq -j0 -s "$root" -p / "$root"/usr/lib/python3* || true
  mke2fs -qF -t ext4 -d "$root" "$guest/disk.new" 8G
  mv "$guest/disk.new" "$guest/disk"
}

build_kernel() {
  cmake/aarch64/unpack.sh "$guest/source" linux-source
  mkdir -p "$guest/linux"
  tar -xf "$guest"/source/usr/src/linux-source-*.tar.xz -C "$guest/linux" --strip-components 1
  local make=(make -s -C "$guest/linux" ARCH=arm64 CROSS_COMPILE=aarch64-linux-gnu-)
  "${make[@]}" allnoconfig KCONFIG_ALLCONFIG="$PWD/$here/kernel-64k.config"
  "${make[@]}" -j "$(nproc)" Image
  cp "$guest/linux/arch/arm64/boot/Image" "$guest/kernel-64k"
  rm -r "$guest"/{linux,source,source.apt}
}

cmake/install-packages.sh aarch64-guest
cmake/aarch64/build.sh host odd_frames
cmake/aarch64/build-packages.sh
[[ $guest/disk -nt $here/guest-packages.txt && $guest/disk -nt $here/torch-requirements.txt ]] || make_disk
case $pages in
4) kernel=$(echo "$root"/boot/vmlinuz-*) ;;
64)
  kernel=$guest/kernel-64k
  [[ $kernel -nt $here/kernel-64k.config ]] || build_kernel
  ;;
*)
  echo "--pages takes 4 or 64." >&2
  exit 2
  ;;
esac

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
mkdir -p "$scratch"/initial/{bin,dev,disk}
cp "$root/bin/busybox" "$scratch/initial/bin/"
cp $here/init "$scratch/initial/"
(cd "$root" && cp -r --parents -t "$scratch/initial" lib/modules/*/kernel/drivers/{block,virtio})
# The programs know where they were built, so the checkout has the same path in the guest.
{ git ls-files --cached --others --exclude-standard && ls -d build/aarch64/{bin,lib,tests/{hosts,programs}} dist/*{aarch64.whl,arm64.deb}; } |
  tar -cf "$scratch/initial/checkout.tar" --exclude CMakeFiles --ignore-failed-read -T -
echo "$PWD" >"$scratch/initial/checkout"

boot() {
  printf '%q ' "$@" >"$scratch/initial/arguments"
  date +%s >"$scratch/initial/now"
  (cd "$scratch/initial" && find . | cpio --quiet -o -H newc) >"$scratch/initramfs"
  # Emulation would spend the budget for page walks at once. So the examples get a clock that counts instructions, and
  # one processor, since each would be charged for the others' turns.
  local processors=(-smp "$(nproc)")
  [[ $* != *test_examples* ]] || processors=(-smp 1 -icount "shift=0,sleep=off")
  qemu-system-aarch64 -machine virt -cpu max,pauth-impdef=on,sve=off,lpa2=off "${processors[@]}" -m 4096 \
    -nodefaults -display none -no-reboot -serial stdio -kernel "$kernel" -initrd "$scratch/initramfs" \
    -append "console=ttyAMA0 loglevel=3 panic=-1" -device virtio-blk-device,drive=disk \
    -drive "if=none,id=disk,format=raw,snapshot=on,file=$guest/disk" </dev/null | tee "$scratch/console"
  grep -q "^The tests passed with pages of $((pages * 1024)) bytes" "$scratch/console"
}

if (($# > 0)); then
  boot "$@"
else
  # Most of the recordings that are committed were made on x86-64.
  boot -n "$(nproc)" $here tests/e2e/test_{hosts,fast_paths,post_mortem}.py -k 'not test_post_mortem or committed_recording'
  boot tests/e2e/test_examples.py
fi
