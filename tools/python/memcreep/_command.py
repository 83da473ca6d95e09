"""Finds and runs the native command."""

from __future__ import annotations

import os
import shutil
import subprocess
from typing import Iterator


class MemcreepError(Exception):
    """The command is missing, or could not do what was asked."""


def _loaded_shim() -> str | None:
    with open("/proc/self/maps", "rb") as maps:
        for line in maps:
            if line.endswith(b"/libmemcreep.so\n"):
                return os.fsdecode(line[line.index(b"/") : -1])
    return None


def _is_native(path: str) -> bool:
    """A script of that name is pip's, which would come back here."""
    if not os.path.isfile(path) or not os.access(path, os.X_OK):
        return False
    with open(path, "rb") as file:
        return file.read(2) != b"#!"


def _candidates() -> Iterator[str]:
    package = os.path.dirname(os.path.abspath(__file__))
    yield os.path.join(package, "_native/bin/memcreep")  # In a wheel.
    yield os.path.join(package, "../../../../bin/memcreep")  # From PREFIX/lib/memcreep/site-packages/memcreep.
    shim = _loaded_shim()
    if shim:
        yield os.path.join(shim, "../../bin/memcreep")
    yield shutil.which("memcreep") or ""


def find_command() -> str:
    for path in map(os.path.abspath, _candidates()):
        if _is_native(path):
            return path
    raise MemcreepError("cannot find the memcreep command. Install the wheel, or put the built command on PATH.")


def run_command(*arguments: str, timeout: float | None = None) -> str:
    """Returns what the command printed."""
    # With close_fds=False there is no fork, which is costly in a large trainer. Python's descriptors close on exec.
    done = subprocess.run(
        [find_command(), *arguments],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        close_fds=False,
        timeout=timeout,
    )
    if done.returncode != 0:
        message = done.stderr.strip().replace("memcreep: ", "", 1)
        raise MemcreepError(message or f"memcreep {arguments[0]} ended with status {done.returncode}")
    return done.stdout
