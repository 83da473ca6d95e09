"""--help, --version, usage errors, and completion in real shells."""

import os
import pty
import re
import select
import shlex
import subprocess
from pathlib import Path

import pytest
from harness import MEMCREEP, ROOT, TIMEOUT, environment, execute, memcreep


def commands():
    listing = re.split("subcommands:", memcreep("--help").stdout, flags=re.IGNORECASE)[1].split("Example")[0]
    return re.findall(r"^  (\w+) ", listing, re.MULTILINE)


def long_flags(help_text):
    return set(re.findall(r"^ +(?:-\w, *)?(--[\w-]+)", help_text, re.MULTILINE))


def bash_offers(*words):
    Path("completion.bash").write_text(memcreep("completion", "bash").stdout)
    call = (
        'source completion.bash; COMP_WORDS=(memcreep "$@"); COMP_CWORD=$#; _memcreep; printf "%s\\n" "${COMPREPLY[@]}"'
    )
    done = execute("bash", "-uc", call, "bash", *words)
    assert done.stderr == ""
    return set(done.stdout.splitlines()) - {""}


def completed_by(shell, setup, lines):
    """Types each line and a tab into an interactive shell, and returns the words that memcreep was then given."""
    keys = f'{setup}\nmemcreep() {{ echo "$*" >>typed; }}\n' + "".join(f"memcreep {line}\t\n" for line in lines)
    terminal, inside = pty.openpty()
    env = environment(TERM="dumb", HOME=Path.cwd(), PS1="")
    with subprocess.Popen(
        shell, stdin=inside, stdout=inside, stderr=inside, env=env, start_new_session=True
    ) as process:
        os.close(inside)
        os.write(terminal, f"{keys}exit\n".encode())
        try:
            while select.select([terminal], [], [], TIMEOUT)[0] and os.read(terminal, 4096):
                pass
        except OSError:
            pass  # The shell has closed its end.
        os.close(terminal)
        process.kill()
    return [line.rstrip("/") for line in Path("typed").read_text().splitlines()]


def test_the_version_is_the_projects():
    (version,) = re.findall(r"project\(memcreep VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())
    assert memcreep("--version").stdout == f"memcreep {version}\n"


def test_every_command_has_examples_that_use_its_real_flags():
    assert {"run", "report", "lib", "doctor", "completion"} <= set(commands())
    for command in commands():
        text = memcreep(command, "--help").stdout
        examples = re.findall(rf"memcreep {command}\b(.*)", text.partition("Example")[2])
        assert examples, command
        for example in examples:
            own = re.split(r" -- |&&|\|", example)[0]
            assert set(re.findall(r" (--[\w-]+)", own)) <= long_flags(text), example


def test_usage_shows_where_the_job_goes():
    assert "memcreep run [OPTIONS] [--] COMMAND..." in memcreep("run", "--help").stdout


@pytest.mark.parametrize(
    ("words", "hint"),
    [
        (["python", "train.py"], "memcreep run -- COMMAND"),
        (["--fast"], "memcreep --help"),
        (["report", "--fromat\x1b[2J"], "memcreep report --help"),
        (["completion", "fish"], "bash"),
    ],
)
def test_wrong_usage_points_the_way(words, hint):
    done = memcreep(*words, status=2)
    assert done.stdout == ""
    assert hint in done.stderr
    assert "\x1b" not in done.stderr


def test_bash_offers_exactly_what_help_lists():
    assert bash_offers("") == {*commands(), "--help", "--version"}
    for command in commands():
        assert bash_offers(command, "--") == long_flags(memcreep(command, "--help").stdout)


def test_bash_offers_none_of_its_own_flags_to_the_job():
    assert bash_offers("run", "python", "--un") == set()
    assert bash_offers("run", "--", "python", "--un") == set()
    assert bash_offers("run", "--limit", "24GB", "--un") == {"--unbuffered"}


@pytest.mark.parametrize(
    ("shell", "setup"),
    [
        (["bash", "--norc", "-i"], "source <({} completion bash)"),
        (["zsh", "-f", "-i"], "autoload compinit; compinit -D -u; source <({} completion zsh)"),
        (["zsh", "-f", "-i"], "{} completion zsh >_memcreep; fpath+=$PWD; autoload compinit; compinit -D -u"),
    ],
)
def test_a_tab_in_a_real_shell(shell, setup):
    Path("runs of may").mkdir()
    Path("runs.txt").touch()
    Path("train.py").touch()
    expected = {
        "doc": "doctor",
        "report --form": "report --format",
        "report --format js": "report --format json",
        "report --format=js": "report --format=json",
        "report ru": "report runs of may",
        "report -o tr": "report -o train.py",
        "run --unbuffered sha256s": "run --unbuffered sha256sum",
        "run -o out -- sha256s": "run -o out -- sha256sum",
        "run -- cat tr": "run -- cat train.py",
        "run cat tr": "run cat train.py",
        "completion z": "completion zsh",
    }
    assert completed_by(shell, setup.format(shlex.quote(str(MEMCREEP))), expected) == list(expected.values())
