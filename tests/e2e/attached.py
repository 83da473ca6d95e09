"""Jobs that are started without memcreep, and attached to once they are at work."""

import contextlib
import json
import signal
import subprocess
import time
from pathlib import Path

from harness import MEMCREEP, PYTHON, TIMEOUT, environment, memcreep, report, wait_until

# Long enough that one stall of a busy machine is a small part of the recording.
LEAST_SECONDS = 5


@contextlib.contextmanager
def at_work(job, python=PYTHON, launcher=(), env=None, status=0):
    """A job of `holder_jobs.leaking`, past its first step."""
    for name in ("stop", "started"):
        Path(name).unlink(missing_ok=True)
    with open("log", "w") as log:
        process = subprocess.Popen([*launcher, python, job], env=environment(**(env or {})), stdout=log, stderr=log)
    try:
        wait_until(lambda: Path("started").exists() or process.poll() is not None)
        yield process
    finally:
        Path("stop").touch()
        assert process.wait(TIMEOUT) == status, Path("log").read_text()[-3000:]


@contextlib.contextmanager
def attached(pid, *flags, launcher=()):
    """Ends with Ctrl-C. What it printed is in a file called `screen`."""
    command = [*launcher, MEMCREEP, "attach", str(pid), "-o", "recording", *flags]
    with open("screen", "w") as screen:
        process = subprocess.Popen(command, env=environment(), stdin=subprocess.DEVNULL, stdout=screen, stderr=screen)
    try:
        yield process
    finally:
        process.send_signal(signal.SIGINT)
        assert process.wait(TIMEOUT) == 0, Path("screen").read_text()


def watch_until(condition, attachment):
    """The first report for which `condition` holds, or None if the recording ends before."""
    while attachment.poll() is None:
        time.sleep(0.4)
        done = memcreep("report", "recording", "--format", "json", status=None)
        result = json.loads(done.stdout) if done.returncode == 0 else None
        if result and result["job"]["seconds"] >= LEAST_SECONDS and condition(result):
            return result
    return None


def attach_until(condition, job, **options):
    """The report, once `condition` holds for it or the job has run out of steps."""
    with at_work(job, **options) as process, attached(process.pid) as attachment:
        result = watch_until(condition, attachment)
    return result or report("recording")


def grows(result):
    return result["verdict"] == "growing"


def names_a_holder(result):
    return grows(result) and result["findings"][0]["held_by"]
