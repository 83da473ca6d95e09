"""Runs an awkward program under the shim, and checks both it and its recording. The tests and the soak share this."""

from dataclasses import dataclass
from pathlib import Path

from harness import BUILD, MEMCREEP, SHIM, collectors, execute, report, wait_until

DIRECTORY = BUILD / "tests" / "hosts"
ALLOCATORS = {"jemalloc": "libjemalloc.so.2", "tcmalloc": "libtcmalloc_minimal.so.4", "mimalloc": "libmimalloc.so.2"}
# See LeaveProof in tests/hosts/host.h.
PROOF_BYTES = 63 << 30


@dataclass(frozen=True)
class Host:
    name: str
    command: tuple
    least_bytes: int  # What its recording must hold.


@dataclass(frozen=True)
class Setup:
    wrapper: bool = False
    sample_bytes: int = 0
    allocator: str = ""
    shim_first: bool = True

    def __str__(self):
        order = "" if self.shim_first else "first"
        words = ["run" if self.wrapper else "preload", str(self.sample_bytes or ""), self.allocator, order]
        return "-".join(filter(None, words))


def own_hosts():
    commands = {name: (DIRECTORY / "host", name) for name in execute(DIRECTORY / "host").stdout.split()}
    commands |= {path.name.removeprefix("host_"): (path,) for path in DIRECTORY.glob("host_*")}
    return [
        Host(name, command, 0 if name.startswith("off_") else 64 << 20 if "sanitizer" in name else PROOF_BYTES)
        for name, command in sorted(commands.items())
    ]


def passes_alone(host, allocator):
    # A fork from a signal handler can deadlock an allocator. timeout(1) ends the whole process group.
    preload = f"LD_PRELOAD={ALLOCATORS[allocator]}"
    done = execute("timeout", "--signal=KILL", 60, "env", preload, *host.command, status=None)
    return done.returncode == 0 and "ok" in done.stdout.splitlines()


def check_host(host, setup, directory):
    """Returns what the run wrote to stderr."""
    recording = Path(directory) / "recording"
    libraries = [ALLOCATORS[setup.allocator]] if setup.allocator else []
    env = {}
    if setup.wrapper:
        rate = ["--sample-bytes", setup.sample_bytes] if setup.sample_bytes else []
        prefix = [MEMCREEP, "run", "-o", recording, *rate, "--"]
    else:
        prefix = []
        libraries.insert(0 if setup.shim_first else 1, str(SHIM))
        env = {"MEMCREEP_OUTPUT": recording} | (
            {"MEMCREEP_SAMPLE_BYTES": setup.sample_bytes} if setup.sample_bytes else {}
        )
    if libraries:
        env["LD_PRELOAD"] = ":".join(libraries)
    done = execute(*prefix, *host.command, env=env, cwd=directory)
    assert "ok" in done.stdout.splitlines(), done.stderr

    # A short program can end before its collector has begun, so the ledgers are the first thing to wait for.
    wait_until(lambda: not list(recording.glob("ledgers-*")) and not collectors(recording))
    if host.least_bytes and not setup.shim_first:
        assert done.stderr.count("Put libmemcreep.so first in LD_PRELOAD") == 1, done.stderr
    elif host.least_bytes:
        held = report(recording)["job"]["allocated_bytes"]
        assert held >= host.least_bytes, f"the recording holds only {held} bytes"
    return done.stderr
