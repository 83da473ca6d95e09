"""Who is alive and who is who, in containers, sandboxes and namespaces."""

import json
import os
import signal
import subprocess
from pathlib import Path

import pytest
from harness import (
    LEAK,
    MEMCREEP,
    MIB,
    PYTHON,
    ROOT,
    SHIM,
    assert_blames,
    collectors,
    environment,
    execute,
    floors,
    memcreep,
    notices,
    record,
    report,
    script,
    training,
    wait_until,
)
from hosts import own_hosts

CONTAINER = Path(__file__).with_name("container.sh")
OWN_PIDS = ["unshare", "--map-root-user", "--mount", "--pid", "--fork"]


def in_container(commands, *arguments, user=1000, **options):
    return execute(CONTAINER, user, "sh", "-ec", commands, MEMCREEP, *arguments, **options)


def assert_clean_answer(result, job):
    assert_blames(result, job)
    assert result["findings"][0]["site"]["source"] == LEAK
    assert (result["notices"], result["job"]["partial"], len(result["hosts"])) == ([], False, 1)
    assert result["growth"]["bytes_per_epoch"] == pytest.approx(8 * MIB, rel=0.1)
    assert all(floor["measured"] for floor in floors(result))


@pytest.mark.parametrize("user", [0, 1000])
def test_the_quickstart_in_a_container(user):
    done = execute(
        CONTAINER,
        user,
        "sh",
        "-ec",
        'stat -f -c %T / /tmp .; id -u; "$0"',
        "examples/quickstart.sh",
        cwd=ROOT,
        timeout=900,
    )
    assert done.stdout.split()[:4] == ["overlayfs"] * 3 + [str(user)]
    screen = done.stdout[done.stdout.index("GROWING") :]
    assert "features = encoder(images)" in screen and "Note:" not in screen


def test_a_job_on_an_overlay_is_seen_running_and_then_killed():
    job = training(LEAK, after='open("waiting", "w").write(str(os.getpid())); time.sleep(600)')
    commands = """
        "$0" run -o recording -- "$@" >log &
        until [ -s waiting ]; do sleep 0.05; done
        "$0" report recording --format json | tr -d '\n'; echo
        kill -KILL "$(cat waiting)"; wait
        "$0" report recording --format json | tr -d '\n'
    """
    during, after = map(json.loads, in_container(commands, PYTHON, job).stdout.splitlines())
    assert (during["ending"]["kind"], after["ending"]["signal"]) == ("running", signal.SIGKILL)
    for result in (during, after):
        assert_clean_answer(result, job)


def test_without_a_collector_a_job_on_an_overlay_is_still_seen_running():
    # As a container's first process, a job under a bare LD_PRELOAD starts none.
    job = training(LEAK, after=f'subprocess.run(["{MEMCREEP}", "report", "recording", "--format=json"], stdout=2)')
    done = execute(CONTAINER, 1000, "env", f"LD_PRELOAD={SHIM}", "MEMCREEP_OUTPUT=recording", PYTHON, job)
    result = json.loads(done.stderr[done.stderr.index("{") :])
    assert result["ending"]["kind"] == "running"
    assert_blames(result, job)


@pytest.mark.parametrize("host", own_hosts(), ids=lambda host: host.name)
def test_a_host_is_unharmed_on_an_overlay(host):
    # The pipe keeps the container alive for a daemon.
    assert "ok" in in_container('"$0" run -- "$@" | cat', *host.command).stdout.splitlines()


@pytest.mark.parametrize("proc", [["--mount-proc"], []], ids=["its own /proc", "the outer /proc"])
@pytest.mark.parametrize("outside", [True, False], ids=["run outside", "run inside"])
def test_a_pid_namespace(proc, outside):
    job = training(LEAK, before="if os.fork() == 0: bytes(8 * MIB); time.sleep(60)")
    watch, sandbox = [MEMCREEP, "run", "-o", "recording", "--"], [*OWN_PIDS, *proc]
    execute(*(watch + sandbox if outside else [*sandbox, "sh", "-c", '"$@"', "sh", *watch]), PYTHON, job)
    result = report("recording")
    assert_blames(result, job)
    assert [group["processes"] for group in result["peak"]["groups"] if not group["helper"]] == [1, 1]
    assert len(result["hosts"]) == 1 and "shim" not in notices(result)
    assert result["growth"]["bytes_per_epoch"] == pytest.approx(8 * MIB, rel=0.1)


@pytest.mark.parametrize("outside", [True, False], ids=["run outside", "run inside"])
def test_equal_pids_in_two_containers(outside):
    job = training(f'if os.environ["RANK"] == "1":\n    {LEAK}')
    watch = f"{MEMCREEP} run -o recording --"
    rank = f"{' '.join(OWN_PIDS)} --mount-proc {'' if outside else watch} {PYTHON} {job}"
    both = script(f"RANK=0 {rank} & RANK=1 {rank}; wait", "both.sh")
    execute("sh", "-c", f"{watch if outside else ''} sh {both}", env={"MEMCREEP_JOB": "pair"})
    result = report("recording")
    assert_blames(result, job)
    assert [(rank["rank"], rank["verdict"]) for rank in result["ranks"]] == [(0, "healthy"), (1, "growing")]


def test_a_file_that_only_the_container_has_is_quoted_from_there():
    Path("app").mkdir()
    Path("image").mkdir()
    job = script("decoy = 1\n" * 20, "app/job.py")
    inner = training(LEAK, name="image/job.py", epochs=25)
    result = record("unshare", "-Urm", "sh", "-ec", f"mount --bind image app; exec {PYTHON} {job}")
    assert (
        result["findings"][0]["site"]["source"]
        == LEAK
        == inner.read_text().splitlines()[result["findings"][0]["site"]["line"] - 1].strip()
    )


def test_a_job_that_takes_another_host_name():
    job = training(LEAK)
    assert_clean_answer(record("unshare", "-Uru", "sh", "-ec", f"hostname elsewhere; {PYTHON} {job}"), job)


@pytest.mark.parametrize("renamed", ["runs/first", "runs"])
def test_a_recording_that_is_renamed(renamed):
    # The process that leaks starts afterwards, with the old name in its environment.
    job = training(LEAK)
    launcher = f"sleep 0.2; mv {renamed} moved; sleep 0.5; {PYTHON} {job}"
    done = memcreep("run", "-o", "runs/first", "--", "sh", "-ec", launcher)
    now = Path("moved/first" if renamed == "runs" else "moved").resolve()
    assert done.stderr.lstrip().startswith(("GROWING", "memcreep: warning")) and f"memcreep report {now}" in done.stderr
    assert_clean_answer(report(now), job)
    assert not Path("runs/first").exists() and not list(now.glob("ledgers-*"))


def test_a_recording_that_is_renamed_just_before_the_end():
    # Before the collector has opened it, a rename does lose it.
    job = "import glob, os\nwhile not glob.glob('recording/*.recent'): pass\nos.rename('recording', 'moved')"
    done = execute(PYTHON, "-c", job, env={"LD_PRELOAD": SHIM, "MEMCREEP_OUTPUT": "recording"})
    assert done.stderr == ""


def test_a_process_that_is_slow_to_exit_has_not_called_exec():
    job = training(
        LEAK, before="cache = mmap.mmap(-1, 1 << 30, mmap.MAP_SHARED | mmap.MAP_POPULATE)", after="os._exit(0)"
    )
    result = record(PYTHON, job)
    assert_blames(result, job)
    assert "shim" not in notices(result)


def test_an_exec_that_drops_the_shim_is_noticed():
    job = training(LEAK)
    result = record("env", "-u", "LD_PRELOAD", PYTHON, job)
    assert result["verdict"] == "inconclusive" and "shim did not load" in notices(result)


def test_a_process_whose_first_thread_has_ended_is_still_read():
    source = """
        #include <pthread.h>
        #include <stdlib.h>
        #include <string.h>
        #include <unistd.h>
        #include "memcreep.h"
        void* train(void* unused) {
          for (int epoch = 0; epoch < 9; ++epoch) {
            usleep(50000);
            memcreep_mark_epoch(epoch);
            memset(malloc(8 << 20), 1, 8 << 20);
          }
          exit(0);
        }
        int main(void) { pthread_t thread; pthread_create(&thread, 0, train, 0); pthread_exit(0); }
    """
    execute("cc", "-pthread", "-I", ROOT / "preload/include", script(source, "job.c"), "-o", "job")
    result = record("./job")
    assert result["growth"]["bytes_per_epoch"] == pytest.approx(8 * MIB, rel=0.1)
    assert result["notices"] == []


def test_memcreeps_own_commands_are_no_part_of_the_job():
    watcher = f'watch = subprocess.Popen(["{MEMCREEP}", "watch", "recording"], stdout=subprocess.DEVNULL)'
    job = training(
        f'subprocess.run(["{MEMCREEP}", "peek", "recording"], check=True)', before=watcher, after="watch.kill()"
    )
    result = record(PYTHON, job)
    assert [(group["role"], group["processes"]) for group in result["peak"]["groups"]] == [("main", 1)]
    assert result["ending"]["process"] is None


def test_with_its_collector_killed_a_job_is_alive_for_as_long_as_the_kernel_says():
    job = training(LEAK, after='print("pid", os.getpid(), flush=True); time.sleep(600)')
    variables = environment(LD_PRELOAD=SHIM, MEMCREEP_OUTPUT="recording")
    with subprocess.Popen([PYTHON, job], stdout=subprocess.PIPE, text=True, env=variables) as process:
        next(line for line in process.stdout if line.startswith("pid"))
        (collector,) = collectors("recording")
        os.kill(collector, signal.SIGKILL)
        assert report("recording")["ending"]["kind"] == "running"
        process.kill()
    wait_until(lambda: not collectors("recording"))
    assert report("recording")["ending"]["kind"] == "signalled"
