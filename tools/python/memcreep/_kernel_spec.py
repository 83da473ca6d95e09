"""`memcreep kernel install`: registers a Jupyter kernel that is watched from its start."""

from __future__ import annotations

import argparse
import importlib.util
import json
import os
import re
import subprocess
import sys
import tempfile

from memcreep._command import MemcreepError, run_command

_PACKAGE = os.path.dirname(os.path.abspath(__file__))


def _parse(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="memcreep kernel install",
        description="Register a Jupyter kernel that memcreep watches.",
        epilog="Example: memcreep kernel install --name vision --display-name 'Vision (memcreep)'",
    )
    parser.add_argument("--python", metavar="FILE", help="the kernel's Python (default: this one)")
    parser.add_argument("--name", default="memcreep", help="the kernel's name (default: memcreep)")
    parser.add_argument("--display-name", default="Python (memcreep)", metavar="TEXT", help="its name in menus")
    place = parser.add_mutually_exclusive_group()
    place.add_argument("--user", action="store_true", help="register it for this user (the default)")
    place.add_argument("--prefix", metavar="DIR", help="register it in DIR/share/jupyter")
    place.add_argument("--sys-prefix", action="store_true", help="register it in that Python's environment")
    options = parser.parse_args(arguments)
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]*", options.name):
        parser.error(f"{options.name!r} is not a kernel's name. Use letters, digits, '.', '_' and '-'.")
    return options


def _install_with(python: str, options: argparse.Namespace) -> int:
    """Only the kernel's own Python knows where its Jupyter looks. It need not have this package."""
    start = "import runpy, sys; sys.path.append(sys.argv.pop(1)); runpy.run_module('memcreep', run_name='__main__')"
    flags = [f"--name={options.name}", f"--display-name={options.display_name}"]
    flags += [f"--prefix={options.prefix}"] if options.prefix else ["--sys-prefix"] if options.sys_prefix else []
    return subprocess.call([python, "-c", start, os.path.dirname(_PACKAGE), "kernel", "install", *flags])


def install(arguments: list[str]) -> int:
    options = _parse(arguments)
    if options.python:
        return _install_with(options.python, options)
    prefix = sys.prefix if options.sys_prefix else options.prefix
    if importlib.util.find_spec("ipykernel") is None:
        raise MemcreepError(f"a kernel needs ipykernel. Run `{sys.executable} -m pip install ipykernel`.")
    from jupyter_client.kernelspec import KernelSpecManager

    start = os.path.join(_PACKAGE, "_kernel_start.py")
    spec = {
        "argv": [sys.executable, start, run_command("lib").strip(), "-f", "{connection_file}"],
        "display_name": options.display_name,
        "language": "python",
        # Jupyter's debugger finds a cell by the file name that the watched kernel replaces.
        "metadata": {"debugger": False},
    }
    with tempfile.TemporaryDirectory() as directory:
        os.chmod(directory, 0o755)  # The copy keeps the mode, and a prefix may be shared.
        with open(os.path.join(directory, "kernel.json"), "w") as file:
            json.dump(spec, file, indent=2)
        place = KernelSpecManager().install_kernel_spec(directory, options.name, user=not prefix, prefix=prefix)
    print(f'Registered the kernel "{options.display_name}" for {sys.executable} in {place}')
    return 0
