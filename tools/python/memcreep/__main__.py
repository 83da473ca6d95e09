"""The `memcreep` that pip installs. It becomes the native command, and leaves no trace of Python on the job."""

from __future__ import annotations

import os
import signal
import sys

from memcreep._command import MemcreepError, find_command


def _environment_at_start() -> dict[bytes, bytes]:
    """Python adds LC_CTYPE under the C locale, and a sitecustomize may add more."""
    try:
        with open("/proc/self/environ", "rb") as file:
            entries = [entry.partition(b"=") for entry in file.read().split(b"\0")]
    except OSError:
        return dict(os.environb)
    return {name: value for name, equals, value in entries if name and equals}


def main() -> int:
    arguments = sys.argv[1:]
    try:
        if arguments[:2] == ["kernel", "install"]:
            from memcreep._kernel_spec import install

            return install(arguments[2:])
        command = find_command()
        # Python ignores these as it starts, and an ignored signal stays ignored across exec.
        for number in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(number, signal.SIG_DFL)
        os.execve(command, [command, *arguments], _environment_at_start())
    except (MemcreepError, OSError) as error:
        print(f"memcreep: {error}", file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(main())
