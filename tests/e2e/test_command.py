"""The command line: exit statuses, messages, and where recordings go."""

import os
import pty
import subprocess
from pathlib import Path

import pytest
from harness import MEMCREEP, PROGRAMS, PYTHON, SHIM, environment, execute, memcreep, record, report, script

LEAKER = (PROGRAMS / "grow_one_account", "large-blocks")


def only_line(done):
    (line,) = done.stderr.splitlines()
    assert line.startswith("memcreep: ")
    return line


def test_a_missing_command():
    assert "command not found. Check its name and PATH" in only_line(memcreep("run", "--", "no-such-job", status=127))
    assert "name its interpreter" in only_line(memcreep("run", "--", script("pass"), status=126))
    assert "needs the job's command" in only_line(memcreep("run", status=2))
    assert not list(Path().glob("memcreep-*"))


def test_an_unwritable_output_directory():
    assert "Give a writable directory" in only_line(memcreep("run", "-o", "/proc/out", "--", "touch", "ran", status=2))
    assert not Path("ran").exists()
    bare = execute("sh", "-c", "echo ok | cat", env={"LD_PRELOAD": SHIM, "MEMCREEP_OUTPUT": "/proc/out"})
    assert bare.stdout == "ok\n"
    assert "set MEMCREEP_OUTPUT to a writable directory" in only_line(bare)


def test_a_static_binary_still_runs():
    Path("static.c").write_text("int main(void) { return 7; }")
    execute("gcc", "-static", "static.c", "-o", "static")
    done = memcreep("run", "-o", "recording", "./static", status=7)
    assert done.stderr.count("statically linked") == 1
    assert "Link it dynamically" in done.stderr
    result = report("recording")
    assert (result["verdict"], result["ending"]["status"]) == ("inconclusive", 7)
    assert any("statically linked" in notice for notice in result["notices"])


def test_a_directory_that_is_no_recording():
    Path("notes").mkdir()
    assert "notes is not a recording. Give the directory" in only_line(memcreep("report", "notes", status=2))
    assert "No such file" in only_line(memcreep("report", "absent", status=2))
    assert "no recording here" in only_line(memcreep("report", status=2))


@pytest.mark.parametrize(
    "arguments",
    [["frobnicate"], ["report", "--format", "pdf"], ["report", "--limit", "lots"], ["run", "--wat", "true"]],
)
def test_wrong_usage_names_the_word(arguments):
    assert any(word in memcreep(*arguments, status=2).stderr for word in arguments[-2:])


@pytest.mark.parametrize("dashes", [[], ["--"]])
def test_the_jobs_words_reach_it_untouched(dashes):
    words = ["-o", "[1,2]", "", "--", "report", "--help", "a b"]
    done = memcreep("run", *dashes, PYTHON, "-c", "import sys; print(sys.argv[1:]); sys.exit(5)", *words, status=5)
    assert done.stdout == f"{words}\n"


def test_run_dies_as_the_job_did():
    ending = record("sh", "-c", "kill -TERM $$", status=-15)["ending"]
    assert (ending["kind"], ending["signal"], ending["status"]) == ("signalled", 15, None)


def test_a_second_job_gets_a_directory_of_its_own():
    record("true", output="out")
    assert f"{Path('out.2').resolve()}" in memcreep("run", "-o", "out", *LEAKER).stderr.splitlines()[0]
    assert [report(*where)["verdict"] for where in (["out"], ["out.2"], [])] == ["inconclusive", "growing", "growing"]


def test_report_is_not_itself_watched_when_the_preload_is_exported():
    assert memcreep("lib", env={"LD_PRELOAD": SHIM}).stdout == f"{SHIM}\n"
    assert not list(Path().iterdir())


@pytest.mark.parametrize(("variables", "coloured"), [({"NO_COLOR": ""}, True), ({"NO_COLOR": "1"}, False)])
def test_colour_only_on_a_terminal(variables, coloured):
    record(*LEAKER)
    assert "\x1b" not in memcreep("report").stdout
    screen, terminal = pty.openpty()
    with subprocess.Popen([MEMCREEP, "report"], stdout=terminal, env=environment(TERM="xterm", **variables)):
        assert (b"\x1b[" in os.read(screen, 1 << 16)) == coloured
    os.close(screen)
    os.close(terminal)
