#!/usr/bin/python3
"""How often `memcreep check` is right about a healthy PyTorch job, and about one that leaks 1 MiB an epoch.

Usage: gate_soak.py [RUNS]    Every healthy run must pass, and 95% of the leaking ones must fail at the right line.
"""

import os
import shutil
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))
from harness import PYTHON, marked_line, memcreep, report

JOB = Path(__file__).resolve().with_name("gate_job.py")
PLACE = f"gate_job.py:{marked_line(JOB)} "
runs = int(sys.argv[1]) if len(sys.argv) > 1 else 100
right = {"healthy": 0, "leaking": 0}
smallest = float("inf")
for seed in range(runs):
    workers = 2 if seed % 4 == 3 else 0
    for kind, block_bytes in ("healthy", 0), ("leaking", [4 << 10, 64 << 10, 1 << 20][seed % 3]):
        directory = tempfile.mkdtemp(prefix="memcreep-gate-")
        os.chdir(directory)
        done = memcreep("check", "-o", "recording", "--", PYTHON, JOB, seed, workers, block_bytes, status=None)
        if done.returncode == 0 if kind == "healthy" else done.returncode == 1 and PLACE in done.stdout:
            right[kind] += 1
            smallest = min(smallest, report("recording")["epochs"][0]["floor"]["total"])
            shutil.rmtree(directory)
        else:
            print(f"{kind} run {seed} exited with {done.returncode}, kept in {directory}", flush=True)
    if seed % 10 == 9 or seed + 1 == runs:
        print(
            f"of {seed + 1} runs each: {right['healthy']} healthy passed, {right['leaking']} leaks caught", flush=True
        )
print(f"the smallest job held {smallest / 1e6:.0f} MB")
sys.exit(0 if right["healthy"] == runs and right["leaking"] >= 0.95 * runs and smallest >= 300e6 else 1)
