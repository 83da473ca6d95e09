"""`memcreep attach`: a job that was started without memcreep, seen from outside."""

import json
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest
from attached import at_work, attach_until, attached, grows, names_a_holder, watch_until
from harness import (
    MEMCREEP,
    MIB,
    PYTHON,
    TIMEOUT,
    causes,
    execute,
    in_namespaces,
    memcreep,
    notices,
    report,
    wait_until,
)
from holder_jobs import SIZE, leaking, paths

KEEP = "kept.append(b'x' * 4 * N)"
OWN_SHM = ["unshare", "-Urm", "sh", "-c", 'mount -t tmpfs none /dev/shm && exec "$@"', "sh"]
NO_CAPABILITIES = ["setpriv", "--bounding-set=-all", "--inh-caps=-all", "--securebits=+noroot"]


def children(pid):
    return [int(child) for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


def heap_helpers(pid):
    try:
        return [child for child in children(pid) if Path(f"/proc/{child}/comm").read_text() == "memcreep-heap\n"]
    except OSError:  # Another of its children has just ended.
        return []


def test_a_leak_is_named_and_every_command_reads_the_recording():
    job = leaking(
        "meter['seen'].append(b'x' * 4 * N)", setup="table = [b'y' * N for _ in range(300)]\nmeter = {'seen': []}"
    )
    with at_work(job) as process:
        with attached(process.pid) as attachment:
            watch_until(names_a_holder, attachment)
            assert report("recording")["ending"]["detached"] is False
        assert process.poll() is None
    result = report("recording", "--limit", "64GiB")
    (finding,) = result["findings"]
    assert (finding["cause"], finding["site"], paths(finding)) == ("heap-leak", None, ['job.py main(): meter["seen"]'])
    assert result["job"]["attached"] and result["ending"]["detached"] and result["forecast"]["seconds_to_limit"] > 0
    screen = " ".join(Path("screen").read_text().split())
    assert 'meter["seen"]' in screen and "no allocating line" in screen and "memcreep run --" in screen
    assert "shim did not load" not in screen
    assert 'meter["seen"]' in memcreep("check", "recording", status=1).stdout
    assert "no longer recorded" in memcreep("watch", "recording").stdout
    assert "detached" in memcreep("list").stdout
    assert "seen" in memcreep("report", "recording", "--format", "html").stdout
    assert len(memcreep("export", "recording", "--format", "csv").stdout.splitlines()) > 6


def test_arrays_and_tensors_count_with_their_data():
    step = "arrays.append(numpy.ones(N // 4))\ntensors.append(torch.ones(N)[:2])\nnames.append(str(step))"
    job = leaking(step, setup="arrays, tensors, names = [], [], []", imports="import numpy, torch")
    finding = attach_until(names_a_holder, job, env={"OMP_NUM_THREADS": 1})["findings"][0]
    assert paths(finding) == ["job.py main(): tensors", "job.py main(): arrays"]
    assert [holder["share"] for holder in finding["held_by"]] == pytest.approx([2 / 3, 1 / 3], abs=0.05)


def test_small_objects():
    job = leaking("index.update({(step, i): [i / 3] for i in range(3000)})", setup="index = {}")
    finding = attach_until(names_a_holder, job)["findings"][0]
    assert (finding["cause"], paths(finding)) == ("python-objects", ["job.py main(): index"])


def test_a_native_leak_is_not_blamed_on_a_list_that_also_grows():
    before = "libc = ctypes.CDLL(None)\nlibc.malloc.restype = ctypes.c_void_p"
    step = "ctypes.memset(libc.malloc(4 * N), 1, 4 * N)\nlosses.extend(i / 3 for i in range(100))"
    job = leaking(step, before, "losses = []", "import ctypes")
    result = attach_until(lambda result: grows(result) and result["heap_looks"]["count"] >= 4, job)
    (finding,) = result["findings"]
    assert finding["held_by"] == [] and "no Python container" in finding["evidence"]


def test_a_healthy_job_stays_healthy_and_is_left_as_it_was():
    step = "ring.append(b'x' * 4 * N)\nprint(sum(map(len, ring)))"
    job = leaking(step, setup="ring = collections.deque([b'x' * 4 * N for _ in range(20)], 20)")
    with at_work(job) as process:
        with attached(process.pid) as attachment:
            watch_until(lambda result: result["verdict"] == "healthy", attachment)
        assert "memcreep" not in Path(f"/proc/{process.pid}/maps").read_text()
    assert (report("recording")["verdict"], causes(report("recording"))) == ("healthy", [])
    memcreep("check", "recording")
    lines = Path("log").read_text().splitlines()
    assert lines == [line for step in range(len(lines) // 2) for line in (f"step {step}", str(80 * SIZE))]


def test_threads():
    before = "def wait():\n    depth = json.loads('[' * 900 + ']' * 900)\n    del depth\n    threading.Event().wait()"
    step = "for _ in range(4): threading.Thread(target=wait, daemon=True).start()"
    assert causes(attach_until(grows, leaking(step, before, imports="import json, threading")))[0] == "thread-leak"


def test_shared_memory():
    step = "segments.append(mmap.mmap(-1, 4 * N))\nsegments[-1].write(b'x' * 4 * N)"
    job = leaking(step, setup="segments = []", imports="import mmap")
    assert causes(attach_until(grows, job))[0] == "shared-memory"


def test_files_in_memory_that_are_written_between_two_readings():
    step = "path = Path(f'/dev/shm/frames/{step}')\npath.write_bytes(b'x' * 4 * N)\nlatest = path.open('rb')"
    job = leaking(step, setup="os.mkdir('/dev/shm/frames')", imports="from pathlib import Path")
    result = attach_until(grows, job, launcher=OWN_SHM)
    assert causes(result)[0] == "shared-memory" and "/dev/shm filled" not in notices(result)


def test_files_in_memory_that_may_be_a_strangers_get_a_note():
    with at_work(leaking("pass", steps=4000), launcher=OWN_SHM) as process, attached(process.pid) as attachment:
        watch_until(lambda result: result["epochs"], attachment)
        Path(f"/proc/{process.pid}/root/dev/shm/frames").write_bytes(bytes(40 * MIB))
    result = report("recording")
    assert "/dev/shm filled by 40.0 MiB" in notices(result) and "shared-memory" not in causes(result)


def test_a_recording_that_is_too_short_to_name_a_holder_does_not_blame_native_code():
    # The table makes the first weighing long enough to be caught.
    job = leaking(KEEP, setup="kept, table = [], [[i] for i in range(2_000_000)]", steps=4000)
    with at_work(job) as process, attached(process.pid) as attachment:
        wait_until(lambda: heap_helpers(attachment.pid))
        os.kill(heap_helpers(attachment.pid)[0], signal.SIGSTOP)
        watch_until(grows, attachment)
    (finding,) = report("recording")["findings"]
    assert "Attach for longer" in finding["advice"] and "no Python container" not in finding["evidence"]


def test_workers_that_copy_their_parent():
    before = """
        records = [str(i) * 20 for i in range(1_000_000)]

        def work():
            for first in range(0, len(records), 2000):
                records[first : first + 2000]
                time.sleep(0.05)
    """
    setup = "for _ in range(2): multiprocessing.Process(target=work, daemon=True).start()"
    finding = attach_until(names_a_holder, leaking("pass", before, setup, "import multiprocessing"))["findings"][0]
    assert (finding["cause"], paths(finding)) == ("copy-on-write", ["job.py: records"])


def test_a_buffer_that_fills_is_no_leak():
    job = leaking("replay[step] = 1", setup="replay = numpy.zeros((400, N // 2))", imports="import numpy")
    result = attach_until(lambda result: result["findings"] and result["findings"][0]["held_by"], job)
    finding = result["findings"][0]
    assert (finding["cause"], paths(finding)) == ("filling", ["job.py main(): replay"])
    assert finding["bound_bytes"] == pytest.approx(1600 * SIZE, rel=0.1) and not grows(result)


def test_a_worker_that_is_started_later():
    before = """
        def work():
            cache = {}
            for key in range(400):
                cache[key] = b"x" * 4 * N
                time.sleep(0.05)
    """
    step = "if step == 20: multiprocessing.Process(target=work, daemon=True).start()"
    finding = attach_until(names_a_holder, leaking(step, before, imports="import multiprocessing"))["findings"][0]
    assert (finding["role"], paths(finding)) == ("workers", ["job.py work(): cache"])


def test_a_job_that_is_killed_leaves_a_post_mortem():
    job = leaking(KEEP, setup="kept = []\nballast = b'y' * (300 << 20)")
    with at_work(job, status=-signal.SIGKILL) as process, attached(process.pid) as attachment:
        watch_until(names_a_holder, attachment)
        process.kill()
        attachment.wait(TIMEOUT)
    result = report("recording")
    assert (result["ending"]["kind"], result["ending"]["signal"]) == ("signalled", signal.SIGKILL)
    assert result["ending"]["held"]["total"] > 300 * MIB and paths(result["findings"][0]) == ["job.py main(): kept"]


def test_from_the_host_on_a_job_in_a_container():
    """Its interpreter is at a path that the host does not have, and it takes itself for pid 1."""
    Path("image").mkdir()
    start = f'mount -t tmpfs tmpfs image && cp {PYTHON} image/python3 && exec image/python3 "$1"'
    container = ["unshare", "--map-root-user", "--mount", "--pid", "--fork", "--mount-proc", "sh", "-c", start]
    job = leaking(KEEP, setup="kept = []")
    with at_work(job, launcher=container) as process, attached(children(process.pid)[0]) as attachment:
        watch_until(names_a_holder, attachment)
    assert paths(report("recording")["findings"][0]) == ["job.py main(): kept"]


def test_ranks_are_told_apart():
    job = leaking(f"if os.environ['RANK'] == '1': {KEEP}", setup="kept = []")
    launcher = ["sh", "-c", 'export WORLD_SIZE=2; RANK=0 "$0" "$1" & RANK=1 "$0" "$1"; wait']
    finding = attach_until(names_a_holder, job, launcher=launcher)["findings"][0]
    assert (finding["ranks"], paths(finding)) == ([1], ["job.py main(): kept"])


def test_without_the_right_to_read_its_memory_the_kernel_still_answers():
    leaking(KEEP, "ctypes.CDLL(None).prctl(4, 0, 0, 0, 0)  # Not dumpable.", "kept = []", "import ctypes")
    commands = f"""
        {PYTHON} job.py > log &
        until [ -e started ]; do sleep 0.05; done
        "$0" attach $! -o recording &
        until "$0" report recording --format json > report.json 2> /dev/null &&
            grep -q '"verdict": *"growing"' report.json
        do kill -0 $!; sleep 0.4; done
        touch stop
        wait
    """
    done = execute("unshare", "--map-root-user", *NO_CAPABILITIES, "sh", "-ec", commands, MEMCREEP)
    assert "not dumpable" in done.stderr and "CAP_SYS_PTRACE" in done.stderr
    result = json.loads(Path("report.json").read_text())
    assert grows(result) and result["findings"][0]["held_by"] == []
    assert "CAP_SYS_PTRACE" in json.dumps(result)
    # The heap was not seen, so no column gives it as 0 B.
    (heading,) = [line for line in memcreep("report", "recording").stdout.splitlines() if line.startswith("until")]
    assert heading.split() == ["until", "floor", "peak", "change"]


def test_it_stops_when_the_time_is_up():
    with at_work(leaking("pass", steps=4000)) as process:
        done = memcreep("attach", process.pid, "-o", "recording", "--duration", "0.5s")
        assert process.poll() is None
    assert "still running after" in " ".join(done.stderr.split())
    assert report("recording")["verdict"] == "inconclusive" and "attached from outside" in notices(report("recording"))


@pytest.mark.parametrize("length", ["0.3", "300ms", "0.005m", "0.3 Seconds", "0h0m0.3s"])
def test_a_time_is_read_as_people_type_it(length):
    done = memcreep("attach", os.getpid(), "-o", "recording", "--duration", length)
    assert "for 0.3 s." in done.stderr


def test_a_process_that_cannot_be_attached_to():
    def error(*arguments):
        return memcreep("attach", "-o", "recording", *arguments, status=2).stderr

    with subprocess.Popen(["true"]) as ended:
        wait_until(lambda: ") Z " in Path(f"/proc/{ended.pid}/stat").read_text())
        assert f"process {ended.pid} has ended" in error(ended.pid)
    assert f"there is no process {ended.pid}" in error(ended.pid)
    assert "'train.py' is not one process's id" in error("train.py")
    assert "is not a time such as" in error(os.getpid(), "--duration", "soon")
    assert not Path("recording").exists()


def test_a_job_that_is_somebody_elses():
    """A test has only one user. But a new user namespace has no rights outside, and can show another owner."""
    with at_work(leaking("pass")) as process:
        Path("status").write_text(re.sub(r"Uid:\s+\d+", "Uid:\t1", Path(f"/proc/{process.pid}/status").read_text()))
        done = in_namespaces('mount --bind status "/proc/$1/status"; "$0" attach "$1"', process.pid, status=2)
    assert "belongs to another user, daemon" in done.stderr
