#!/usr/bin/python3
"""Runs every host many times in a row: under `run` and a bare LD_PRELOAD, at two rates, and on three allocators."""

import argparse
import fnmatch
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))
from hosts import ALLOCATORS, Host, Setup, check_host, own_hosts, passes_alone

SETUPS = [Setup(wrapper, rate) for wrapper in (False, True) for rate in (0, 4096)]
SETUPS += [Setup(allocator=name, shim_first=first) for first in (True, False) for name in ALLOCATORS]


def soak(host, setup, rounds):
    """Returns whether every round passed."""
    for number in range(1, rounds + 1):
        directory = tempfile.mkdtemp(prefix="memcreep-host-")
        try:
            check_host(host, setup, directory)
        except (AssertionError, subprocess.TimeoutExpired) as error:
            print(f"FAILED {setup} {host.name}, round {number}, kept in {directory}: {str(error)[:400]}", flush=True)
            return False
        shutil.rmtree(directory, ignore_errors=True)
    return True


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=20)
    parser.add_argument("--hosts", default="*", help="a pattern of names")
    parser.add_argument("--setups", nargs="+", choices=[str(setup) for setup in SETUPS])
    parser.add_argument("--programs", type=Path, help="run these instead: a directory of programs that print ok")
    parser.add_argument("--unsampled", nargs="+", default=[], metavar="NAME", help="those that may leave no samples")
    options = parser.parse_args()

    hosts = own_hosts()
    if options.programs:
        paths = sorted(options.programs.iterdir())
        hosts = [Host(path.name, (path.resolve(),), int(path.name not in options.unsampled)) for path in paths]
    hosts = [host for host in hosts if fnmatch.fnmatch(host.name, options.hosts)]
    if not hosts:
        parser.error("no host has such a name")
    failures = 0
    for setup in SETUPS:
        if options.setups and str(setup) not in options.setups:
            continue
        fit = [host for host in hosts if not setup.allocator or passes_alone(host, setup.allocator)]
        passed = sum(soak(host, setup, options.rounds) for host in fit)
        failures += len(fit) - passed
        unfit = f"; {len(hosts) - len(fit)} more fail on that allocator alone" if setup.allocator else ""
        print(f"{setup}: {passed} of {len(fit)} hosts passed {options.rounds} times in a row{unfit}", flush=True)
    return 1 if failures else 0


sys.exit(main())
