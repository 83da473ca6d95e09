"""The wheel and the .deb that cmake/aarch64/build-packages.sh makes."""

import json
import re
from pathlib import Path

from harness import PYTHON, ROOT, execute
from installed import assert_names_the_line, dynamic_entries, write_leaky_job


def assert_finds_a_leak(command, packages):
    job = write_leaky_job()
    execute(command, "run", "-o", "recording", "--", PYTHON, job, env={"PYTHONPATH": packages})
    done = execute(command, "report", "recording", "--format", "json", env={"PYTHONPATH": packages})
    assert_names_the_line(json.loads(done.stdout), job)


def test_the_wheel_brings_its_libraries_and_finds_a_leak():
    (wheel,) = (ROOT / "dist").glob("memcreep-*-py3-none-manylinux_*_aarch64.whl")
    site = Path("site").resolve()
    execute(PYTHON, "-m", "pip", "install", "--no-index", "--target", site, wheel)
    loaded = re.findall(r"=> (\S+)", execute("ldd", site / "memcreep/_native/bin/memcreep").stdout)
    from_the_system = {Path(path).name.split(".")[0] for path in loaded if not path.startswith(str(site))}
    assert from_the_system <= {"libc", "libm", "libgcc_s", "libstdc++", "libz"}
    assert set(dynamic_entries(site / "memcreep/_native/lib/libmemcreep.so", "NEEDED")) <= {
        "libc.so.6",
        "ld-linux-aarch64.so.1",
    }
    assert_finds_a_leak(site / "bin/memcreep", site)


def test_the_deb_finds_a_leak():
    (deb,) = (ROOT / "dist").glob("memcreep_*_arm64.deb")
    assert "libdw1" in execute("dpkg-deb", "--field", deb, "Depends").stdout
    execute("dpkg-deb", "--extract", deb, "root")
    assert "memcreep" in Path("root/usr/share/bash-completion/completions/memcreep").read_text()
    assert_finds_a_leak("root/usr/bin/memcreep", Path("root/usr/lib/python3/dist-packages").resolve())
