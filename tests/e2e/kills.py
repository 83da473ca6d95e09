"""Starts a light job under memcreep, and kills chosen processes of it with SIGKILL."""

import contextlib
import os
import random
import select
import signal
import subprocess
import time
from pathlib import Path

from harness import MEMCREEP, MIB, PROGRAMS, SHIM, collectors, environment, report, wait_until

TRAINER = PROGRAMS / "steady_trainer"


def children(pid):
    found = []
    for entry in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if int((entry / "stat").read_text().rpartition(")")[2].split()[1]) == pid:
                found.append(int(entry.name))
    return found


def is_trainer(pid):
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/exe").readlink() == TRAINER
    return False


class Job:
    """A steady_trainer in the current directory, recorded in ./recording."""

    def __init__(self, *, epochs=1000, leak=1, buffer=4, workers=2, epoch_ms=15, source="log", bare=False):
        trainer = [TRAINER, epochs, leak, buffer, workers, epoch_ms, source]
        command = trainer if bare else [MEMCREEP, "run", "-o", "recording", "--", *trainer]
        self.bare = bare
        self.process = subprocess.Popen(
            [str(word) for word in command],
            env=environment(LD_PRELOAD=SHIM, MEMCREEP_OUTPUT="recording") if bare else environment(),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )

    def __enter__(self):
        return self

    def __exit__(self, failure, *details):
        """Lets the survivors end. The pipe closes with the last of them."""
        if failure:
            self.kill("main", "worker", "other workers")
        Path("stop").touch()
        self.process.communicate(timeout=120)
        wait_until(lambda: not collectors("recording"))

    def begun(self):
        """How many epochs have begun. All but the last of them have closed."""
        return Path("progress").stat().st_size if Path("progress").exists() else 0

    def reach(self, epoch):
        wait_until(lambda: self.begun() >= epoch if epoch else Path("recording/job").exists())

    def await_peak(self, condition):
        self.reach(1)
        wait_until(lambda: (peak := report("recording")["peak"]) and condition(peak))

    def pids(self):
        main = [self.process.pid] if self.bare else [pid for pid in children(self.process.pid) if is_trainer(pid)]
        workers = [pid for parent in main for pid in children(parent) if is_trainer(pid)]
        collector = collectors("recording")
        return {
            "run": [] if self.bare else [self.process.pid],
            "main": main,
            "worker": workers[:1],
            "other workers": workers[1:],
            "collector": collector,
            "symbol helper": [pid for parent in collector for pid in children(parent)],
        }

    def kill(self, *names, delay=0):
        """Returns the pids by name, once those that were named are dead."""
        pids = self.pids()
        handles = []
        for pid in [pid for name in names for pid in pids[name]]:
            # A worker may end by itself at any moment. A pidfd cannot hit another process that gets its number.
            with contextlib.suppress(ProcessLookupError):
                handles.append(os.pidfd_open(pid))
        time.sleep(delay)
        for handle in handles:
            with contextlib.suppress(ProcessLookupError):
                signal.pidfd_send_signal(handle, signal.SIGKILL)
        for handle in handles:
            select.select([handle], [], [], 60)
            os.close(handle)
        return pids


def seeded_kill(seed):
    """Kills a random subset of a job's processes at a random moment, and checks that no closed epoch is lost."""
    rng = random.Random(seed)
    names = ["run", "main", "worker", "other workers", "collector", "symbol helper"]
    victims = rng.sample(names, len(names) if rng.random() < 0.25 else rng.randint(1, len(names) - 1))
    source = rng.choice(["log", "marks"])
    with Job(source=source, bare=rng.random() < 0.3) as job:
        job.reach(rng.randint(0, 9))
        pids = job.kill(*victims, delay=rng.uniform(0, 0.02))
        time.sleep(rng.uniform(0, 0.1))

    result = report("recording")
    story = f"seed {seed}: killed {victims} of {pids}, {job.begun()} epochs began"
    closed = {epoch["number"]: epoch["floor"] for epoch in result["epochs"] if epoch["floor"]}
    assert job.begun() < 2 or result["epoch_source"] == source, story
    for number in range(1, job.begun()):
        assert number in closed, f"{story}: epoch {number} is lost"
        # The blocks are counted exactly, but a sample of the C++ runtime's own may come on top.
        heap = closed[number]["accounts"]["heap"]
        assert abs(heap - number * MIB) <= 2 * MIB, f"{story}: epoch {number} holds {heap}"
    assert result["ending"]["kind"] != "running", story
    if "main" in victims and pids["main"] and job.begun() and not {"worker", "other workers"} & set(victims):
        assert result["ending"]["kind"] == "signalled", f"{story}: {result['ending']['kind']}"
    return job.begun()
