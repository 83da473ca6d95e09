"""Usage: size.py [shim|collector|epochs|week|large|allocators]...    Measures what memcreep itself takes up."""

import ctypes
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("MEMCREEP_BUILD", ROOT / "build")).resolve()
MEMCREEP = BUILD / "bin/memcreep"
LONG_RUN = [BUILD / "tests/bench/long_run", BUILD / "lib/libmemcreep.so"]
PYTHON = "/usr/bin/python3"
MIB = 1 << 20

# Epochs of six seconds, in a process that holds 10 GB and maps and unmaps all the while.
LARGE_JOB = """
import mmap, sys, time
data = b"x" * 10_000_000_000
for epoch in range(10 * int(sys.argv[1])):
    print("epoch", epoch, flush=True)
    began = time.monotonic()
    while time.monotonic() < began + 6:
        with mmap.mmap(-1, 1 << 20, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | mmap.MAP_POPULATE):
            sum(range(50_000))
"""


def run(*command, **options):
    """Returns the resource usage."""
    child = subprocess.Popen(
        [str(word) for word in command], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **options
    )
    _, status, usage = os.wait4(child.pid, 0)
    if status != 0:
        raise SystemExit(f"failed: {command}")
    return usage


def cpu(usage):
    return usage.ru_utime + usage.ru_stime


def report(recording):
    return json.loads(subprocess.check_output([MEMCREEP, "report", recording, "--format", "json"]))


def watch(name, *command, **options):
    run(MEMCREEP, "run", "-o", name, "--", *command, **options)
    return report(name)


def describe(recording):
    size = sum(path.stat().st_size for path in Path(recording).iterdir() if path.is_file())
    usage = run(MEMCREEP, "report", recording, "--format", "json")
    cost = f"{cpu(usage):.2f} s and {usage.ru_maxrss / 1024:.0f} MiB"
    print(f"{recording}: {size / 1e6:.1f} MB on disk; its report takes {cost}")


def shim():
    peak = watch("fashion-mnist", PYTHON, ROOT / "examples/heap_leak.py")["peak"]
    for group in peak["groups"]:
        print(f"shim, {group['role']}: {group['accounts']['memcreep'] / group['processes'] / MIB:.1f} MiB a process")
    describe("fashion-mnist")


def collector():
    """memcreep watches a collector, which is its main process, through a day of ticks of 64 processes."""
    result = watch("watched-collector", "env", "MEMCREEP_SAMPLE_BYTES=4096", *LONG_RUN, "day", 63, 0, 24)
    (main,) = [group for group in result["peak"]["groups"] if group["role"] == "main"]
    print(f"collector of 64 processes: {main['total'] / MIB:.1f} MiB, RSS {main['rss'] / MIB:.1f} MiB")
    # The 64 write to another recording, so this heap is the collector's alone.
    heap = [f"{epoch['floor']['accounts']['heap'] / MIB:.1f}" for epoch in result["epochs"] if epoch["floor"]]
    print(f"{result['verdict']}; its heap by the hour, in MiB:", *heap)
    describe("day")


def epochs():
    for count in (1000, 10_000):
        run(*LONG_RUN, f"{count}-epochs", 8, count, 0)
        describe(f"{count}-epochs")


def week():
    usage = run(*LONG_RUN, "week", 8, 0, 7 * 24)
    print(f"a week of ticks of 9 processes: the collector's highest RSS is {usage.ru_maxrss / 1024:.0f} MiB")
    describe("week")


def large():
    """A page walk stalls the job for at most as long as it runs, so the collector's CPU time bounds both costs."""
    set_child_subreaper = 36
    ctypes.CDLL(None).prctl(set_child_subreaper, 1, 0, 0, 0)
    for minutes in (1, 5):
        job = run("env", f"LD_PRELOAD={LONG_RUN[1]}", f"MEMCREEP_OUTPUT={minutes}", PYTHON, "-c", LARGE_JOB, minutes)
        share = cpu(os.wait3(0)[2]) / cpu(job)
        print(f"10 GB process, {minutes} min: the collector takes {share:.2%} of the job's CPU time")


def allocators():
    for name in ("", "libmimalloc.so.2", "libjemalloc.so.2", "libtcmalloc_minimal.so.4"):
        result = watch(f"on-{name}", PYTHON, ROOT / "examples/fragmentation.py", env=os.environ | {"LD_PRELOAD": name})
        rate = result["growth"]["bytes_per_epoch"] / MIB
        print(f"examples/fragmentation.py on {name or 'glibc'}: {rate:+.1f} MiB per epoch")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (shim, collector, epochs, week, large, allocators)}
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        for chosen in sys.argv[1:] or parts:
            parts[chosen]()
