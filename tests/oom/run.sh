#!/usr/bin/env bash
# In a QEMU guest, has a real kernel kill a watched job for lack of memory, and restrict who may read a job's memory.
# It changes no cgroup on this machine. Build with -DMEMCREEP_TESTS=ON first. KERNEL may name a kernel image to boot.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
build=$(realpath "${MEMCREEP_BUILD:-$here/../../build}")
"$here/../../cmake/install-packages.sh" oom
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

if [[ -z ${KERNEL:-} ]]; then
  # Debian's, else Ubuntu's.
  package=$({ apt-cache depends linux-image-cloud-amd64 linux-image-virtual || true; } | grep -om1 'linux-image-[0-9].*')
  apt-get -q download "$package"
  dpkg-deb --fsys-tarfile ./*.deb | tar -xO --wildcards './boot/vmlinuz-*' >vmlinuz
fi

mkdir -p root/{bin,dev,etc,proc,sys,tmp,memcreep/bin,memcreep/lib}
cp "$here/init" "$here/job.py" root/
python=$(realpath /usr/bin/python3)
cp -r --parents -t root "$python" "/usr/lib/${python##*/}"/{os.py,encodings}
ln -s "$python" root/bin/python
cp /bin/busybox "$build/tests/programs/steady_trainer" root/bin/
cp "$build/bin/memcreep" root/memcreep/bin/
cp "$build/lib/libmemcreep.so" root/memcreep/lib/
ldd root/memcreep/*/* root/bin/steady_trainer "$python" | grep -oP '\s\K/\S+' | sort -u | xargs cp -L --parents -t root
(cd root && find . | cpio --quiet -o -H newc) >initramfs

timeout 900 qemu-system-x86_64 -m 512 -cpu max -nodefaults -display none -no-reboot -serial stdio -serial file:reports \
  -kernel "${KERNEL:-vmlinuz}" -initrd initramfs -append "console=ttyS0 loglevel=4 panic=-1" </dev/null
python3 "$here/verify.py" reports
