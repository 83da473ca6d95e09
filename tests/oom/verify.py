"""Checks what the guest printed: for each kill, the number of early warnings and then the JSON report."""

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
assert len(values) == 4, "the guest did not print two reports"

# Where the collector and `run` die with the job, nobody is left to read the kill counter.
for warnings, result, confidences in (*values[:2], ["confirmed"]), (*values[2:], ["likely", "confirmed"]):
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
