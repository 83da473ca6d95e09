"""A reading that failed is not a zero: the report says what could not be read, and does not call the job healthy."""

import json
import resource

import pytest
from harness import (
    LEAK,
    MEMCREEP,
    MIB,
    PYTHON,
    assert_blames,
    execute,
    floors,
    in_namespaces,
    notices,
    record,
    report,
    training,
)
from test_doctor import parse

NOT_DUMPABLE = "ctypes.CDLL(None).prctl(4, 0, 0, 0, 0)"
# hidepid spares whoever has a capability, or is in the group that gid names.
HIDEPID = """
    mount -t proc -o hidepid=2,gid=12345 none /proc
    setpriv --bounding-set=-all --inh-caps=-all --securebits=+noroot "$0" "$@"
"""
NO_PROC = 'mount -t tmpfs none /proc; "$0" "$@"'
SANDBOXES = pytest.mark.parametrize(
    ("commands", "reason"), [(HIDEPID, "hidepid"), (NO_PROC, "there is no /proc")], ids=["hidepid", "no /proc"]
)
COPYING_WORKER = """
    data = [str(number) for number in range(1_000_000)]
    if os.fork() == 0:
        for start in range(0, len(data), 50_000):
            for item in data[start : start + 50_000]:
                pass
            time.sleep(0.1)
        os._exit(0)
"""


def sandboxed(commands, job):
    in_namespaces(commands, "run", "-o", "recording", "--", PYTHON, job, flags=["--pid", "--fork"])
    return report("recording")


@SANDBOXES
def test_a_leak_in_blocks_is_found_from_the_ledger_alone(commands, reason):
    job = training(LEAK, before=NOT_DUMPABLE)
    result = sandboxed(commands, job)
    assert_blames(result, job)
    assert floors(result)[-1]["total"] >= 64 * MIB
    assert reason in notices(result) and result["job"]["partial"]
    assert result["ending"]["status"] == 0


@SANDBOXES
def test_growth_that_only_the_kernel_sees_is_not_called_healthy(commands, reason):
    job = training(
        'pool.write(b"x" * (8 * MIB))', before=f"{NOT_DUMPABLE}; pool = mmap.mmap(-1, 100 * MIB, mmap.MAP_PRIVATE)"
    )
    result = sandboxed(commands, job)
    assert result["verdict"] == "inconclusive" and reason in notices(result)
    assert "/proc" in execute(MEMCREEP, "check", "recording", status=3).stdout


@pytest.mark.parametrize(("commands", "mark"), [(HIDEPID, "partly"), (NO_PROC, "unseen")], ids=["hidepid", "no /proc"])
def test_doctor_foresees_it(commands, mark):
    done = in_namespaces(commands, "doctor", "true", flags=["--pid", "--fork"])
    assert parse(done.stdout)["processes"][0] == mark


def test_workers_whose_pages_may_not_be_read_are_not_called_healthy():
    job = training("pass", before=f"    {NOT_DUMPABLE}{COPYING_WORKER}", after="os.wait()", epochs=15)
    result = sandboxed(HIDEPID.replace("-o hidepid=2,gid=12345", ""), job)
    assert result["verdict"] == "inconclusive" and "copy from their parent could not be read" in notices(result)


def limited_to(descriptors):
    return {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (descriptors, descriptors))}


@pytest.mark.parametrize(("workers", "descriptors"), [(1000, 1024), (100, 32)])
def test_more_processes_than_descriptors(workers, descriptors):
    start = f'workers = [os.posix_spawn("/bin/sleep", ["sleep", "600"], os.environ) for _ in range({workers})]'
    # The peak must be over before the first worker ends.
    stop = "kept.clear()\ntime.sleep(1)\nfor pid in workers: os.kill(pid, signal.SIGTERM)"
    job = training(f"{LEAK}\ntime.sleep(0.3)", before=start, after=stop)
    result = record(PYTHON, job, **limited_to(descriptors))
    assert_blames(result, job)
    assert sum(group["processes"] for group in result["peak"]["groups"]) == workers + 1
    assert "could not be read" not in notices(result)


def in_gvisor(*arguments):
    commands = '"$0" "$@" >log 2>&1; if [ "$1" = run ]; then "$0" report recording --format json; else cat log; fi'
    sandbox = ["runsc", "--rootless", "--network=none", "--root=state", "do"]
    return execute(*sandbox, "sh", "-c", commands, MEMCREEP, *arguments).stdout


def test_gvisor():
    job = training(LEAK, epochs=15)
    assert_blames(json.loads(in_gvisor("run", "-o", "recording", "--", PYTHON, job)), job)
    assert "Pss equal to Rss" in parse(in_gvisor("doctor", "true"))["pages"][1]


def test_under_gvisor_shared_pages_count_once_and_workers_are_not_called_healthy():
    job = training("pass", before=COPYING_WORKER, after="os.wait()", epochs=15)
    result = json.loads(in_gvisor("run", "-o", "recording", "--", PYTHON, job))
    assert result["verdict"] == "inconclusive" and "Pss equal to Rss" in notices(result)
    assert floors(result)[-1]["total"] < 110 * MIB  # The parent has about 75 MiB.
