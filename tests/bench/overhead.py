"""Runs the same work bare and under each profiler, interleaved, and prints ratios of CPU time with 95% intervals.

CPU time is that of the whole process tree. This script adopts orphans, so memcreep's collector is counted too.
"""

import argparse
import ctypes
import math
import os
import random
import shutil
import statistics
import subprocess
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
SET_CHILD_SUBREAPER = 36
DEEP_BLOCKS = 1_000_000
STARTS = 1000
TOOLS = ["memcreep", "heaptrack", "memray", "jemalloc", "jemalloc-prof"]
# jemalloc's profiler is compared with jemalloc, and the rest with the bare program.
BASELINES = {"jemalloc-prof": "jemalloc"}
ENVIRONMENT = {k: v for k, v in os.environ.items() if not k.startswith(("PYTHON", "MEMCREEP_"))}


def workloads(options):
    """Each is a command and, where the cost is per item rather than a ratio, the number of items."""
    programs = options.build / "tests/bench"
    works = {
        "malloc-1-thread": ([programs / "malloc_pair", 1, 200], None),
        "malloc-2-threads": ([programs / "malloc_pair", 2, 100], None),
        "deep-blocks": ([programs / "deep_blocks", DEEP_BLOCKS], DEEP_BLOCKS),
        "process-start": (["sh", "-c", f"for i in $(seq {STARTS}); do /bin/true; done"], STARTS),
    }
    for name in ("objects", "torch", "mlp", "cnn", "transformer"):
        works[name] = ([options.python, HERE / "workloads.py", name], None)
    return works


def wrap(tool, command, options):
    """The command under a tool, or None where the tool cannot watch it."""
    jemalloc = ["env", "LD_PRELOAD=libjemalloc.so.2"]
    if tool == "memray":
        is_python = command[0] == options.python
        return (
            [options.python, "-m", "memray", "run", "-q", "--follow-fork", "-o", "out", *command[1:]]
            if is_python
            else None
        )
    if tool == "heaptrack" and command[0] == "sh":
        return None  # It does not follow children.
    return {
        "bare": [],
        "memcreep": ["env", f"LD_PRELOAD={options.build}/lib/libmemcreep.so"],
        "heaptrack": ["heaptrack", "-o", "out"],
        "jemalloc": jemalloc,
        "jemalloc-prof": [*jemalloc, "MALLOC_CONF=prof:true"],
    }[tool] + command


def cpu_seconds(command):
    with tempfile.TemporaryDirectory() as scratch:
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        job = subprocess.Popen([str(word) for word in command], cwd=scratch, env=ENVIRONMENT, **quiet)
        seconds = 0.0
        while True:
            try:
                pid, status, usage = os.wait3(0)
            except ChildProcessError:
                return seconds
            if pid == job.pid and status != 0:
                raise SystemExit(f"failed: {command}")
            seconds += usage.ru_utime + usage.ru_stime


def median_with_interval(values):
    """The interval comes from resampling, since a shared machine's noise is far from normal."""
    generator = random.Random(0)
    medians = sorted(statistics.median(generator.choices(values, k=len(values))) for _ in range(2000))
    return statistics.median(values), medians[50], medians[-50]


def measure(command, items, options):
    commands = {tool: wrap(tool, command, options) for tool in ["bare", *options.tools]}
    times = {tool: [] for tool, wrapped in commands.items() if wrapped}
    for turn in range(options.rounds):
        # The slow profilers differ from bare by far more than the noise, so they need few rounds.
        for tool in list(times)[:: -1 if turn % 2 else 1]:
            if tool in ("bare", "memcreep") or turn < math.ceil(options.rounds / 8):
                times[tool].append(cpu_seconds(commands[tool]))
    print(f"  bare {statistics.median(times['bare']):.2f} s")
    for tool, own in times.items():
        base = BASELINES.get(tool, "bare")
        if tool == "bare" or base not in times:
            continue
        pairs = list(zip(own, times[base], strict=False))
        values = [(a - b) / items * 1e6 if items else a / b for a, b in pairs]
        middle, low, high = median_with_interval(values)
        interval = f" ({low:.3f} to {high:.3f})" if len(values) >= 4 else ""
        unit = "µs more each than" if items else "times"
        print(f"  {tool:14} {middle:.3f}{interval} {unit} {base}, {len(values)} pairs", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=lambda path: Path(path).resolve(), default=HERE.parents[1] / "build")
    parser.add_argument("--python", required=True, help="an interpreter that has PyTorch and memray")
    parser.add_argument("--rounds", type=int, default=24)
    parser.add_argument("--tools", type=lambda text: text.split(","), default=TOOLS, help=",".join(TOOLS))
    parser.add_argument("only", nargs="*", help="names of workloads")
    options = parser.parse_args()
    options.python = os.path.abspath(shutil.which(options.python) or options.python)
    ctypes.CDLL(None).prctl(SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    for name, (command, items) in workloads(options).items():
        if name in options.only or not options.only:
            print(name, flush=True)
            measure(command, items, options)


if __name__ == "__main__":
    main()
