"""A job that counts steps is told about in steps, and a gate that was set up for epochs or time is no laxer for it."""

import json
from pathlib import Path

from harness import PYTHON, memcreep, report, script

JOB = """
import sys, time
kept = []
for step in range(0, 1500, 100):
    print("step", step)
    kept.append(b"x" * (int(sys.argv[1]) << 20))
    time.sleep(0.2)
"""


def steps(output, mib=4, flags=()):
    memcreep("run", "-o", output, *flags, PYTHON, script(JOB), mib)
    return output


def check(*arguments, status):
    return memcreep("check", *arguments, status=status, env={"GITHUB_STEP_SUMMARY": ""}).stdout


def test_every_format_says_step():
    recording = steps("recording")
    texts = [memcreep("report", recording, "--format", name).stdout for name in ("text", "markdown", "html")]
    for text in [*texts, check(recording, status=1), memcreep("diff", recording, recording).stdout]:
        assert "KiB per step" in text
        assert "per epoch" not in text
    assert memcreep("export", recording, "--format", "csv").stdout.startswith("step,")
    assert '"step 100"' in memcreep("export", recording, "--format", "perfetto").stdout


def test_a_limit_per_epoch_is_not_taken_for_one_per_step():
    recording = steps("recording")
    assert "SIZE/step" in check(recording, "--max-growth", "1MiB", status=3)
    check(recording, "--max-growth", "50KiB/step", status=0)
    check(recording, "--max-growth", "30KiB/step", status=1)
    check(recording, "--max-growth", "1GiB/h", status=1)


def test_a_given_word_is_still_the_epoch():
    recording = steps("recording", flags=["--epoch-word", "step"])
    check(recording, "--max-growth", "50KiB", status=0)
    check(recording, "--max-growth", "30KiB", status=1)
    assert memcreep("export", recording, "--format", "csv").stdout.startswith("epoch,")


def test_a_baseline_from_before_steps_were_found():
    old = report(steps("old"))
    del old["epoch_unit"]
    old["epoch_source"] = "time"
    for rates in (old["growth"], *old["findings"]):
        rates |= {"bytes_per_epoch": None, "error_bytes": None}
    Path("baseline.json").write_text(json.dumps(old))
    check("old", "--baseline", "baseline.json", status=0)
    assert "faster than in the baseline" in check(steps("worse", mib=8), "--baseline", "baseline.json", status=1)
