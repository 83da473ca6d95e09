"""`memcreep doctor`, on real programs and under real limits."""

import os
import re
import shutil
from pathlib import Path

import pytest
from harness import MEMCREEP, PYTHON, execute, memcreep, record, script

PROGRAM = "#include <stdlib.h>\nint main(void) { return malloc(1) == 0; }\n"
OWN_MALLOC = """
    #include <string.h>
    static char heap[16 << 20] __attribute__((aligned(16))), *top = heap;
    void* malloc(size_t size) { return (top += (size + 15) & -16) - ((size + 15) & -16); }
    void* calloc(size_t count, size_t size) { return malloc(count * size); }
    void* realloc(void* old, size_t size) { return old ? memmove(malloc(size), old, size) : malloc(size); }
    void free(void* block) {}
    int main(void) {}
"""


def parse(output):
    """The lines as {topic: (mark, text)}. Of several on a topic, the last is kept."""
    rows = re.findall(r"^(ok|partly|unseen|note) +(\w+) +(.*)$", output, re.MULTILINE)
    return {topic: (mark, text) for mark, topic, text in rows}


def doctor(*arguments, **options):
    return parse(memcreep("doctor", *arguments, **options).stdout)


def compiled(*flags, source=PROGRAM):
    execute("cc", script(source, "program.c"), "-o", "program", *flags)
    return "./program"


def executable(source, name):
    path = script(source, name)
    path.chmod(0o755)
    return path


def test_with_no_command_it_tries_the_python_on_path_and_leaves_nothing():
    Path("scratch").mkdir()
    done = memcreep("doctor", env={"PATH": "/usr/bin", "TMPDIR": Path("scratch").resolve()})
    lines = parse(done.stdout)
    assert [lines[topic][0] for topic in ("library", "pages", "limit", "trial", "python")] == ["ok"] * 5
    assert "/usr/bin/python" in lines["python"][1]
    assert done.stdout.splitlines()[-1].startswith("Ready")
    assert done.stderr == ""
    assert [str(path) for path in Path().rglob("*")] == ["scratch"]


@pytest.mark.parametrize("line", [f"#!{PYTHON} -u", "#!/usr/bin/env -S A=b python3 -u"])
def test_a_script_is_judged_by_its_interpreter_and_never_run(line):
    job = executable(f"{line}\nopen('ran', 'w')\n", "train")
    for command in ([job], [PYTHON, "-u", job]):
        lines = doctor(*command, env={"PATH": "/usr/bin"})
        assert lines["python"][0] == lines["epochs"][0] == "ok"
    assert not Path("ran").exists()


@pytest.mark.parametrize(("options", "env"), [(["-X", "dev"], {}), ([], {"PYTHONMALLOC": "malloc"})])
def test_replaced_python_allocators(options, env):
    assert doctor(PYTHON, *options, "train.py", env=env)["python"][0] == "partly"


def test_the_scripts_own_options_are_not_pythons():
    lines = doctor(PYTHON, "-m", "train", "-u", "-X", "dev")
    assert lines["python"][0] == "ok"


def test_whether_a_buffered_log_will_be_read():
    assert doctor(PYTHON, "train.py")["epochs"][0] == "ok"
    assert "--unbuffered" in doctor(executable("#!/bin/sh\n", "pypy3"))["epochs"][1]


def test_a_python_that_fails_or_shows_no_frames():
    assert "status 7" in doctor(executable("#!/bin/sh\nexit 7\n", "python3"))["trial"][1]
    assert doctor(executable("#!/bin/sh\n", "pypy3"))["python"][0] == "partly"


@pytest.mark.parametrize(
    ("flag", "mark", "words"),
    [("-g", "ok", "lines are named"), ("-g0", "partly", "functions"), ("-s", "partly", "stripped")],
)
def test_debug_information(flag, mark, words):
    lines = doctor(compiled(flag))
    assert lines["program"][0] == "ok"
    assert lines["lines"][0] == mark
    assert words in lines["lines"][1]


@pytest.mark.parametrize(
    ("flags", "source", "words"),
    [(["-static"], PROGRAM, "statically linked"), ([], OWN_MALLOC, "own malloc")],
    ids=["static", "malloc"],
)
def test_what_it_calls_unseen_is_what_a_run_misses(flags, source, words):
    program = compiled(*flags, source=source)
    done = memcreep("doctor", "--", program)
    mark, text = parse(done.stdout)["program"]
    assert mark == "unseen"
    assert words in text
    assert "Much would be missed" in done.stdout
    assert any(words in notice for notice in record(program)["notices"])


@pytest.mark.parametrize(
    ("flag", "words"), [("-fsanitize=leak", "sanitizer"), ("-Wl,--dynamic-linker=/lib/ld-musl-x86_64.so.1", "musl")]
)
def test_programs_that_cannot_take_the_library(flag, words):
    mark, text = doctor(compiled(flag))["program"]
    assert mark == "unseen"
    assert words in text


def test_address_sanitizer_is_sampled_as_its_host_shows():
    mark, text = doctor(compiled("-fsanitize=address"))["program"]
    assert (mark, "is sampled" in text) == ("partly", True)


def test_a_program_that_gains_privileges():
    program = "/usr/bin/passwd"
    if os.getuid() == 0:
        program = shutil.copy("/bin/true", "./program")
        os.chown(program, 1, 1)
        os.chmod(program, 0o4755)
    assert "gains privileges" in doctor(program)["program"][1]


def test_a_launcher_that_leaves_the_process_tree():
    assert "Put `memcreep run` inside" in doctor(executable("#!/bin/sh\n", "docker"), "run", "image")["program"][1]


def test_another_allocator_is_named():
    assert "jemalloc" in doctor(PYTHON, env={"LD_PRELOAD": "libjemalloc.so.2"})["allocator"][1]


def test_a_file_size_limit():
    lines = parse(execute("prlimit", "--fsize=1000000", MEMCREEP, "doctor", "true").stdout)
    assert lines["ulimit"][0] == lines["trial"][0] == "unseen"
    assert "ulimit -f" in lines["ulimit"][1]


def test_an_output_that_cannot_be_written():
    Path("file").touch()
    assert doctor("-o", "file/run", "true")["recording"][0] == "unseen"
    assert doctor("true", env={"MEMCREEP_OUTPUT": "new/run"})["recording"][0] == "ok"
    assert not Path("new").exists()


def test_a_missing_command_is_wrong_usage():
    assert "command not found" in memcreep("doctor", "no-such-trainer", status=2).stderr


def test_odd_files_and_names_stay_text():
    assert "cannot be read as a program" in doctor(executable("\x7fELF", "torn"))["program"][1]
    assert "\x1b" not in memcreep("doctor", shutil.copy("/bin/true", "./a\x1b[2Jb")).stdout
    loop = Path("loop").resolve()
    assert doctor(executable(f"#!{loop}\n", "loop"))["trial"][0] == "ok"
