#!/usr/bin/env python3
"""Reports on a synthetic job of 512 ranks on 64 hosts. Fails above 5 s of CPU or 256 MiB, or on a wrong answer.

Usage: merge_ranks.py [EPOCHS [STACKS]]    Build the target many_ranks first.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

BUILD = Path(os.environ.get("MEMCREEP_BUILD", Path(__file__).resolve().parents[2] / "build"))
LEAKING_RANK = 506


def main():
    with tempfile.TemporaryDirectory() as scratch:
        recording, output = Path(scratch, "recording"), Path(scratch, "report.json")
        subprocess.run([BUILD / "tests/bench/many_ranks", recording, *sys.argv[1:]], check=True)
        size = sum(path.stat().st_size for path in recording.iterdir())
        began = time.monotonic()
        reader = subprocess.Popen([BUILD / "bin/memcreep", "report", recording, "--format=json", "-o", output])
        _, _, usage = os.wait4(reader.pid, 0)
        elapsed = time.monotonic() - began
        report = json.loads(output.read_text())
    cpu, peak = usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024
    odd = [rank["rank"] for rank in report["ranks"] if rank["stands_out"]]
    print(
        f"{len(report['ranks'])} ranks, {len(report['hosts'])} hosts, {len(report['epochs'])} epochs, {size >> 20} MiB"
    )
    print(f"merged in {cpu:.1f} s of CPU ({elapsed:.1f} s elapsed) and {peak:.0f} MiB; ranks that differ: {odd}")
    leak = report["findings"][0]
    is_right = odd == leak["ranks"] == [LEAKING_RANK] and leak["site"]["line"] == 1
    return 0 if is_right and cpu <= 5 and peak <= 256 else 1


if __name__ == "__main__":
    sys.exit(main())
