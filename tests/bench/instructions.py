"""Usage: instructions.py PYTHON    Counts, with callgrind, the instructions that the shim adds to each loop.

Each loop runs at two lengths, and the difference leaves start-up out. Counts do not depend on a machine's noise.
"""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
BUILD = Path(os.environ.get("MEMCREEP_BUILD", HERE.parents[1] / "build")).resolve()
# The command for some rounds of each loop, and how many rounds to count.
LOOPS = {
    "malloc and free": (lambda rounds: [BUILD / "tests/bench/malloc_pair", 1, rounds / 1e6], 2_000_000),
    "a 1 MiB block from a deep stack": (lambda rounds: [BUILD / "tests/bench/deep_blocks", rounds], 20_000),
    "small Python objects": (lambda rounds: [sys.argv[1], HERE / "workloads.py", "objects", rounds], 100_000),
}


def instructions(command, is_watched):
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        # The first process to load the shim starts the collector, which valgrind cannot follow.
        starter = [BUILD / "bin/memcreep", "run", "--"] if is_watched else []
        words = [*starter, "valgrind", "--tool=callgrind", "--callgrind-out-file=counts", *command]
        subprocess.run([str(word) for word in words], cwd=scratch, check=True, capture_output=True)
        return int(re.search(r"^summary: (\d+)", Path(scratch, "counts").read_text(), re.M)[1])


for name, (command, rounds) in LOOPS.items():
    bare, watched = (
        (instructions(command(2 * rounds), is_watched) - instructions(command(rounds), is_watched)) / rounds
        for is_watched in (False, True)
    )
    print(f"{name}: {bare:.0f} instructions bare, {watched - bare:.0f} more with the shim ({watched / bare:.3f})")
