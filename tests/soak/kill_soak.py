#!/usr/bin/python3
"""Seeded kills of random processes at random moments. Usage: kill_soak.py [COUNT [FIRST_SEED]]"""

import os
import shutil
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))
from kills import seeded_kill

count = int(sys.argv[1]) if len(sys.argv) > 1 else 200
first = int(sys.argv[2]) if len(sys.argv) > 2 else 0
failures = closed = 0
for seed in range(first, first + count):
    directory = tempfile.mkdtemp(prefix="memcreep-kill-")
    os.chdir(directory)
    try:
        closed += max(seeded_kill(seed) - 1, 0)
        shutil.rmtree(directory)
    except AssertionError as error:
        failures += 1
        print(f"seed {seed} failed, kept in {directory}: {error}", flush=True)
print(f"{count} kills, {failures} failures, {closed} closed epochs found")
sys.exit(1 if failures else 0)
