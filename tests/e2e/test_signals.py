"""Under `run`, a job gets its signals, its terminal and its pipes as it would without."""

import os
import pty
import re
import select
import shlex
import signal
import subprocess
from pathlib import Path

import pytest
from harness import MEMCREEP, PYTHON, TIMEOUT, environment, execute, report, script

RUN = [str(MEMCREEP), "run", "-o", "recording", "--"]

# Real-time signals are taken last, and `run` passes them on in order. So this one ends the count without a sleep.
LAST = signal.SIGRTMIN + 1
COUNTER = """
    import os, signal
    watched = {signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGPROF, signal.SIGTSTP, signal.SIGRTMIN + 1}
    signal.pthread_sigmask(signal.SIG_BLOCK, watched)
    print("ready", os.getpid(), os.getppid(), flush=True)
    seen = []
    while (number := signal.sigwait(watched)) != signal.SIGRTMIN + 1:
        seen.append(number.name)
        print("got", number.name, flush=True)
        if number == signal.SIGTSTP:
            os.kill(os.getpid(), signal.SIGSTOP)
            print("continued", flush=True)
    print("all:", *seen, ".", flush=True)
"""


class Terminal:
    """An interactive shell with job control, on a pseudo-terminal."""

    def __init__(self):
        self.fd, theirs = pty.openpty()
        # Tests that were started in the background ignore SIGINT, which every job would inherit.
        self.shell = subprocess.Popen(
            ["env", "--default-signal", "setsid", "--ctty", "bash", "--norc", "--noediting", "-i"],
            stdin=theirs,
            stdout=theirs,
            stderr=theirs,
            env=environment(PS1="prompt> ", HISTFILE="/dev/null", TERM="dumb"),
        )
        os.close(theirs)
        self.unread = ""
        self.expect("prompt> ")

    def type(self, keys):
        os.write(self.fd, keys.encode())

    def start(self, *command):
        self.type(shlex.join([*RUN, *map(str, command)]) + "\n")

    def expect(self, pattern):
        while not (found := re.search(pattern, self.unread)):
            assert select.select([self.fd], [], [], 60)[0], f"no {pattern!r} in {self.unread!r}"
            self.unread += os.read(self.fd, 4096).decode(errors="replace")
        self.unread = self.unread[found.end() :]
        return found

    def status(self):
        self.expect("prompt> ")
        self.type("echo status $?\n")
        return int(self.expect(r"status (\d+)\s")[1])


@pytest.fixture
def terminal():
    opened = Terminal()
    yield opened
    os.close(opened.fd)
    opened.shell.wait(TIMEOUT)


def test_keys_reach_the_job_once(terminal):
    terminal.start(PYTHON, script(COUNTER))
    run = int(terminal.expect(r"ready \d+ (\d+)\s")[1])
    terminal.type("\x03")
    terminal.expect("got SIGINT")
    terminal.type("\x1a")
    assert terminal.status() == 128 + signal.SIGTSTP
    terminal.type("fg\n")
    terminal.expect("continued")
    os.kill(run, LAST)
    assert terminal.expect(r"all: (.*) \.")[1] == "SIGINT SIGTSTP"
    assert terminal.status() == 0


def test_an_ordinary_job_is_stopped_continued_and_interrupted(terminal):
    terminal.start("sed", "s/^/read /")
    terminal.type("one\n")
    terminal.expect("read one")
    terminal.type("\x1a")
    assert terminal.status() == 128 + signal.SIGTSTP
    terminal.type("fg\ntwo\n")
    terminal.expect("read two")
    terminal.type("\x03")
    assert terminal.status() == 128 + signal.SIGINT


def test_ctrl_c_reaches_a_job_that_made_its_own_group(terminal):
    terminal.start("timeout", "100", "sh", "-c", "echo started $((1 + 1)); exec sleep 100")
    terminal.expect("started 2")
    terminal.type("\x03")
    assert terminal.status() == 128 + signal.SIGINT


def test_a_debugger_works(terminal):
    terminal.start(PYTHON, script("loss = 6\nbreakpoint()\nprint('loss', loss)"))
    for line in ["loss *= 7", "continue"]:
        terminal.expect(r"\(Pdb\) ")
        terminal.type(line + "\n")
    terminal.expect("loss 42")
    assert terminal.status() == 0


@pytest.mark.parametrize("send", [os.kill, os.killpg])
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGUSR1, signal.SIGPROF])
def test_a_signal_to_run_or_its_group_reaches_the_job_once(send, number):
    command = [*RUN, PYTHON, script(COUNTER)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment(), start_new_session=True) as run:
        run.stdout.readline()
        send(run.pid, number)
        assert run.stdout.readline() == f"got {number.name}\n"
        run.send_signal(LAST)
        assert run.stdout.read() == f"all: {number.name} .\n"
    assert run.returncode == 0


def test_a_pipe_ends_when_the_job_closes_it():
    command = [*RUN, "sh", "-c", "echo early; exec >&-; read line"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment()) as run:
        assert run.stdout.readline() == b"early\n"
        assert select.select([run.stdout], [], [], 60)[0] and run.stdout.read() == b""
        assert run.poll() is None


def test_run_as_a_containers_first_process():
    job = script("""
        import os, signal, subprocess, time
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
        orphan = int(subprocess.check_output("true & echo $!", shell=True))
        while os.path.exists(f"/proc/{orphan}"):
            time.sleep(0.01)
        kept = bytes(64 << 20)
        assert os.getppid() == 1
        os.kill(1, signal.SIGTERM)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGTERM})
        signal.pause()
    """)
    container = ["unshare", "--map-root-user", "--pid", "--fork", "--mount-proc", "--kill-child"]
    execute(*container, *RUN, PYTHON, job, status=128 + signal.SIGTERM)
    result = report("recording")
    assert result["ending"]["kind"] == "signalled"
    assert result["job"]["allocated_bytes"] >= 64 << 20
    assert not list(Path("recording").glob("ledgers-*"))
