"""Checks what the guest printed: a count and a JSON report for each job.

The count is of early warnings for a job that was killed, and else of doctor's lines that promise holders.
"""

import json
import sys
from pathlib import Path

MIB = 1 << 20
text = Path(sys.argv[1]).read_text()
values = []
while text.strip():
    value, end = json.JSONDecoder().raw_decode(text.lstrip())
    values.append(value)
    text = text.lstrip()[end:]
assert len(values) == 8, "the guest did not print four reports"

# Where the collector and `run` die with the job, nobody is left to read the kill counter.
for warnings, result, confidences in (*values[:2], ["confirmed"]), (*values[2:4], ["likely", "confirmed"]):
    ending, forecast = result["ending"], result["forecast"]
    assert ending["kind"] == "oom-killed", ending["kind"]
    assert ending["confidence"] in confidences, ending["confidence"]
    assert ending["process"]["role"] == "main"
    assert 15 <= ending["epoch"] <= 22, ending["epoch"]
    assert ending["held"]["holders"][0]["site"]["function"].endswith("KeepResults")
    assert (forecast["limit_bytes"], forecast["limit_source"], forecast["fits"]) == (96 * MIB, "cgroup", False)
    # 40 epochs of 4 MiB, and the buffer.
    assert abs(forecast["needed_bytes"] / (168 * MIB) - 1) < 0.1, forecast["needed_bytes"]
    assert warnings == 1
    print(f"{ending['confidence']} kill in epoch {ending['epoch']}, needs {forecast['needed_bytes'] / MIB:.0f} MiB")

for scope, promised, result in (1, *values[4:6]), (2, *values[6:]):
    paths = [holder["path"] for holder in result["findings"][0]["held_by"]]
    is_refused = any("does not let memcreep read" in notice for notice in result["notices"])
    assert (result["verdict"], result["findings"][0]["site"]["source"]) == ("growing", 'outputs.append(b"x" * size)')
    assert (paths, promised, is_refused) == ((["job.py: outputs"], 1, False) if scope == 1 else ([], 0, True))
    print(f"ptrace_scope {scope}: held by {paths}")
