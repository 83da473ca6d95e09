"""When memcreep is in trouble, the job finishes, one message says so, and the report says what is missing."""

import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from harness import (
    LEAK,
    MEMCREEP,
    PYTHON,
    SHIM,
    TIMEOUT,
    assert_blames,
    collectors,
    environment,
    execute,
    notices,
    record,
    report,
    script,
    training,
    wait_until,
)
from hosts import DIRECTORY

PREFIXES = {
    "run": lambda output: [MEMCREEP, "run", "-o", output, "--"],
    "preload": lambda output: ["env", f"LD_PRELOAD={SHIM}", f"MEMCREEP_OUTPUT={output}"],
}
both_ways = pytest.mark.parametrize("prefix", PREFIXES.values(), ids=PREFIXES)

# Waits for its input to end after epoch 2. Every epoch allocates from new lines, and forks a worker.
TRAINER = """
    import os, sys
    kept = []
    for epoch in range(9):
        print("epoch", epoch, flush=True)
        exec("\\n" * 200 * epoch + "kept.append(bytes(1 << 20))\\n" * 200)
        if os.fork() == 0:
            os._exit(len(bytes(8 << 20)) % 2)
        assert os.wait()[1] == 0
        if epoch == 2:
            print("waiting", flush=True)
            exec(sys.stdin.read())
    print("finished")
"""
FILL_DISK = """
try:
    with open("disk/filler", "wb", buffering=0) as filler:
        while True:
            filler.write(bytes(4096))
except OSError:
    pass
"""


def messages(stderr):
    """Leaves out the warning that the job will not fit, which is no trouble of memcreep's."""
    return [line for line in stderr.splitlines() if line.startswith("memcreep:") and "memcreep: warning" not in line]


def train_through(prefix, mishap):
    """Calls `mishap` in mid-run. Returns the job's one message."""
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(
        [*prefix("recording"), PYTHON, script(TRAINER)], text=True, env=environment(), **pipes
    ) as job:
        assert "waiting\n" in iter(job.stdout.readline, "")
        mishap()
        stdout, stderr = job.communicate(timeout=TIMEOUT)
    assert job.returncode == 0 and stdout.endswith("finished\n"), stderr
    (message,) = messages(stderr)
    return message


def on_small_disk(commands, *arguments, **options):
    """Runs shell commands with a tmpfs of 4 MiB at ./disk, which nothing else can see."""
    mount = "mkdir disk && mount -t tmpfs -o size=4m none disk && "
    return execute("unshare", "--map-root-user", "--mount", "sh", "-c", mount + commands, *arguments, **options)


@both_ways
def test_a_disk_that_fills(prefix):
    commands = '"$@" && "$0" report disk/recording --format json -o report.json'
    job = [*prefix("disk/recording"), PYTHON, script(TRAINER)]
    done = on_small_disk(commands, MEMCREEP, *job, input=FILL_DISK, stdin=None)
    assert done.stdout.endswith("finished\n")
    (message,) = messages(done.stderr)
    assert "disk is full" in message
    result = json.loads(Path("report.json").read_text())
    assert any(word in notices(result) for word in ["disk was full", "could not be written"]), result["notices"]


@both_ways
def test_recording_resumes_after_a_disk_was_full(prefix):
    # The leak's stack is first met, and does not fit, while the disk is full.
    step = f"""
        if epoch == 3:
            exec({FILL_DISK!r})
        if epoch == 4:  # Their long command lines do not fit in the journal's last page.
            kept += [subprocess.Popen(["sleep", "0.5", *["0"] * 500]) for _ in range(8)]
        if epoch == 6:
            os.remove("disk/filler")
        if epoch >= 3:
            exec(compile("\\n" * epoch * 500 + "bytes(MIB)\\n" * 500, "<new lines>", "exec"))
            {LEAK}
    """
    job = training(step, epochs=20)
    commands = '"$@" && "$0" report disk/recording --format json -o report.json'
    on_small_disk(commands, MEMCREEP, *prefix("disk/recording"), PYTHON, job)
    result = json.loads(Path("report.json").read_text())
    assert_blames(result, job)
    assert result["findings"][0]["site"]["source"] == LEAK
    assert [epoch["number"] for epoch in result["epochs"] if epoch["floor"]] == list(range(1, 20))
    assert "could not be written between" in notices(result)
    assert "later readings are missing" not in notices(result)
    assert result["ending"]["status"] == 0


@both_ways
def test_a_disk_that_is_full_already(prefix):
    job = [*prefix("disk/recording"), "sh", "-c", "echo finished | cat; exit 7"]
    done = on_small_disk('{ cat /dev/zero >disk/filler 2>/dev/null; "$@"; }', "sh", *job, status=7)
    assert done.stdout == "finished\n"
    (message,) = messages(done.stderr)
    assert "No space left" in message and "unwatched" in message


@both_ways
def test_a_deleted_recording(prefix):
    def delete():
        while Path("recording").exists():
            shutil.rmtree("recording", ignore_errors=True)

    assert "directory is gone" in train_through(prefix, delete)
    wait_until(lambda: not collectors("recording"))
    assert not Path("recording").exists()


@both_ways
def test_a_killed_collector(prefix):
    assert "no collector" in train_through(prefix, lambda: os.kill(collectors("recording")[0], signal.SIGKILL))
    result = report("recording")
    assert "collector was missing or stopped" in notices(result)
    assert [epoch["number"] for epoch in result["epochs"]] == list(range(9))


@both_ways
def test_a_stopped_collector(prefix):
    try:
        message = train_through(prefix, lambda: os.kill(collectors("recording")[0], signal.SIGSTOP))
    finally:
        for pid in collectors("recording"):
            os.kill(pid, signal.SIGCONT)
    assert "no collector" in message
    wait_until(lambda: not collectors("recording"))
    result = report("recording")
    assert "collector was missing or stopped" in notices(result)
    assert [epoch["number"] for epoch in result["epochs"]] == list(range(9))
    assert not list(Path("recording").glob("ledgers-*"))


def test_a_full_table():
    # A limit on the address space leaves the tables a sixteenth of their size, so that filling one is quick.
    job = script("""
        import resource
        resource.setrlimit(resource.RLIMIT_AS, (300 << 20, 300 << 20))
        kept = [bytes(8) for _ in range(150_000)]
        print("finished")
    """)
    done = execute(*PREFIXES["preload"]("recording"), PYTHON, job, env={"MEMCREEP_SAMPLE_BYTES": 1})
    assert done.stdout == "finished\n"
    (message,) = messages(done.stderr)
    assert "table" in message
    said = notices(report("recording"))
    assert "tables was full" in said and "samples were dropped" in said


def test_a_leak_keeps_its_line_when_stacks_have_filled_their_table():
    # Each turn to the left or the right is another line, so nearly every one of these stacks is new.
    Path("site-packages").mkdir()
    source = """
        def descend(turns):
            if turns == 1:
                return b"x" * (128 << 10 | turns)
            if turns % 2:
                return descend(turns // 2)
            return descend(turns // 2)
    """
    script(source, "site-packages/library.py")
    before = """
        import library, random
        for _ in range(8000):
            library.descend(random.getrandbits(100) | 1 << 100)
    """
    job = training(LEAK, before, epochs=30)
    result = record(PYTHON, job, flags=["--sample-bytes", "64k"], env={"PYTHONPATH": "site-packages"})
    assert_blames(result, job)
    assert "tables was full" in notices(result)


def test_a_sandbox_is_named_in_the_report():
    execute(*PREFIXES["run"]("recording"), DIRECTORY / "host", "off_strict_seccomp")
    assert "seccomp" in notices(report("recording"))


def lose_recording_after(statement):
    """Nobody reads this job's stderr."""
    job = script(f"""
        import fcntl, os, shutil
        {statement}
        while os.path.exists("recording"):
            shutil.rmtree("recording", ignore_errors=True)
    """)
    command = [*PREFIXES["preload"]("recording"), PYTHON, job]
    with subprocess.Popen(command, stderr=subprocess.PIPE, env=environment()) as process:
        assert process.wait(60) == 0


def test_no_message_lands_in_a_data_file():
    lose_recording_after("os.dup2(os.open('data', os.O_WRONLY | os.O_CREAT), 2)")
    assert Path("data").read_bytes() == b""


def test_no_message_waits_for_a_full_pipe():
    lose_recording_after("os.write(2, bytes(fcntl.fcntl(2, fcntl.F_GETPIPE_SZ)))")


@both_ways
def test_nothing_is_left_behind(prefix, tmp_path):
    Path("temporary").mkdir()
    marked = {"TMPDIR": tmp_path / "temporary"}
    done = execute(*prefix("recording"), PYTHON, script(TRAINER), env=marked)
    assert messages(done.stderr) == []

    def survivors():
        found = collectors("recording")
        for entry in Path("/proc").glob("[0-9]*"):
            try:
                if f"TMPDIR={marked['TMPDIR']}\0".encode() in (entry / "environ").read_bytes():
                    found.append(entry)
            except OSError:
                continue
        return found

    wait_until(lambda: not survivors())
    assert os.listdir("temporary") == []
    assert {path.suffix or path.name for path in Path("recording").iterdir()} <= {"job", ".journal", ".recent"}
