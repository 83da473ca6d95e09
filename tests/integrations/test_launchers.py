"""Today's torchrun, and jobs on two hosts that are played by namespaces."""

import shlex
import sys
from pathlib import Path

from harness import MEMCREEP, PYTHON, execute, report
from ranks import MPIRUN, ONE_THREAD, RANK_JOB, assert_rank_2_leaks

TORCHRUN = (sys.executable, "-m", "torch.distributed.run")
WATCH = (MEMCREEP, "run", "-o", "recording", "--")
# The other host hears of an epoch at its next tick, which comes every second once the job is a minute old.
SLOW_JOB = (RANK_JOB, "--seconds=2", "--epochs=8")


def line(*words):
    return shlex.join(map(str, words))


def on_two_hosts(script, closed=range(1, 8)):
    hosts = Path(__file__).with_name("two_hosts.sh")
    execute("unshare", "--map-root-user", "--net", "--uts", hosts, script, timeout=600)
    assert [path.name for path in Path().glob("recording*")] == ["recording"]
    result = report("recording")
    assert_rank_2_leaks(result)
    assert [rank["host"] for rank in result["ranks"]] == ["alpha", "alpha", "beta", "beta"]
    assert [epoch["number"] for epoch in result["epochs"] if epoch["floor"]] == list(closed)
    limits = {host["name"]: host["forecast"]["epoch_of_limit"] for host in result["hosts"]}
    assert limits["alpha"] is None
    assert limits["beta"] > 8
    assert result["forecast"]["host"] == "beta"


def torchrun_on_two_hosts(before=(), after=()):
    def node(number):
        place = ("--nnodes=2", f"--node-rank={number}", "--nproc-per-node=2", "--master-addr=10.0.0.1")
        variables = ("env", "GLOO_SOCKET_IFNAME=wire", "OMP_NUM_THREADS=1")
        return line(*variables, *before, *TORCHRUN, *place, "--no-python", *after, sys.executable, *SLOW_JOB)

    on_two_hosts(f"./remote beta {shlex.quote(node(1))} & {node(0)}; wait $!")


def test_run_outside_torchrun_on_two_hosts():
    torchrun_on_two_hosts(before=("MEMCREEP_JOB=job-1", *WATCH))


def test_run_inside_torchrun_on_two_hosts():
    torchrun_on_two_hosts(after=WATCH)


MPIRUN_2_BY_2 = (
    *MPIRUN,
    *("--mca", "plm_rsh_agent", "AGENT", "--mca", "btl", "self,tcp", "--mca", "pml", "ob1"),
    *("--host", "alpha:2,10.0.0.2:2", "-n", 4),
)


def mpirun(*words):
    return line(*MPIRUN_2_BY_2, *words).replace("AGENT", "$PWD/remote", 1)


def test_run_inside_mpirun_on_two_hosts():
    on_two_hosts(mpirun(*WATCH, PYTHON, *SLOW_JOB))


def test_run_outside_mpirun_on_two_hosts():
    passed_on = ("-x", "LD_PRELOAD", "-x", "MEMCREEP_JOB", "-x", "MEMCREEP_OUTPUT")
    on_two_hosts(f"{line(*WATCH)} {mpirun(*passed_on, PYTHON, *SLOW_JOB)}")


def test_a_job_that_is_resumed_on_two_hosts_is_one_run():
    attempt = mpirun("-x", "MEMCREEP_JOB=job-1", *WATCH, PYTHON, *SLOW_JOB, "--epochs=10", "--crash-at=4")
    # It resumes at epoch 3, and both attempts lie on one timeline.
    on_two_hosts(f"{attempt} || {attempt}", closed=[1, 2, 3, *range(3, 10)])


def test_ranks_that_torchrun_restarts_are_kept():
    launcher = (*TORCHRUN, "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=4", "--max-restarts=1")
    job = (sys.executable, RANK_JOB, "--epochs=12", "--crash-at=5")
    execute(*launcher, "--no-python", *WATCH, *job, env=ONE_THREAD, timeout=600)
    result = report("recording")
    assert_rank_2_leaks(result)
    assert [epoch["number"] for epoch in result["epochs"]] == [*range(1, 6), *range(4, 13)]
    assert any("restarted" in notice for notice in result["notices"])
