"""Usage: size.py [shim|collector|epochs|steps|week|beside|allocators]...    Measures what memcreep itself takes up."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("MEMCREEP_BUILD", ROOT / "build")).resolve()
MEMCREEP = BUILD / "bin/memcreep"
LONG_RUN = [BUILD / "tests/bench/long_run", BUILD / "lib/libmemcreep.so"]
PYTHON = "/usr/bin/python3"
MIB = 1 << 20

# It has 400 live sites, and leaks.
STEPS_JOB = """
import sys
exec("".join(f"layer{n} = bytes(1 << 20)\\n" for n in range(400)))
kept = []
for step in range(1_000_000):
    print("step", step, sum(range(1000)))
    if step % 10_000 == 0:
        kept.append(b"x" * (1 << 20))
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
    print(f"{recording}: {size / 1e6:.1f} MB on disk, {len(report(recording)['epochs'])} rounds listed")
    for command in (["report", "--format", form] for form in ("text", "json", "html")):
        usage = run(MEMCREEP, *command, recording)
        print(f"  {command[-1]}: {cpu(usage):.2f} s and {usage.ru_maxrss / 1024:.0f} MiB")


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


def steps():
    watch("a-million-steps", PYTHON, "-c", STEPS_JOB)
    describe("a-million-steps")


def week():
    """Made up, with an epoch each minute."""
    run(BUILD / "tests/bench/many_ranks", "a-week-of-63-processes", 7 * 24 * 60, 300, 1, 21)
    describe("a-week-of-63-processes")


def beside():
    """What `run` and `watch` take while a PyTorch job lives."""
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    job = [PYTHON, ROOT / "examples/python_objects.py", "--epochs=10000"]
    runner = subprocess.Popen([MEMCREEP, "run", "-o", "beside", "--limit", "100GiB", "--", *job], **quiet)
    time.sleep(5)
    watcher = subprocess.Popen([MEMCREEP, "watch", "beside", "--interval", "1"], **quiet)
    time.sleep(30)
    status = Path(f"/proc/{runner.pid}/status").read_text()
    watcher.terminate()
    share = cpu(os.wait4(watcher.pid, 0)[2]) / 30
    runner.terminate()
    runner.wait()
    print(f"run: {int(status.split('VmHWM:')[1].split()[0]) / 1024:.0f} MiB at most; watch: {share:.1%} of a CPU")


def allocators():
    for name in ("", "libmimalloc.so.2", "libjemalloc.so.2", "libtcmalloc_minimal.so.4"):
        result = watch(f"on-{name}", PYTHON, ROOT / "examples/fragmentation.py", env=os.environ | {"LD_PRELOAD": name})
        rate = result["growth"]["bytes_per_epoch"] / MIB
        print(f"examples/fragmentation.py on {name or 'glibc'}: {rate:+.1f} MiB per epoch")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (shim, collector, epochs, steps, week, beside, allocators)}
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        for chosen in sys.argv[1:] or parts:
            parts[chosen]()
