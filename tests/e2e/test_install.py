"""`cmake --install`, the CMake package, and moving an install."""

import json
import os
import shutil
from pathlib import Path

import pytest
from harness import BUILD, PYTHON, ROOT, execute, report, script
from installed import assert_names_the_line, dynamic_entries, write_leaky_job

TRAINER = """
    #include <memcreep.h>
    #include <stdlib.h>
    #include <string.h>

    int main(void) {
      for (int epoch = 1; epoch <= 8; ++epoch) {
        memcreep_mark_epoch(epoch);
        memset(malloc(8 << 20), 1, 8 << 20);  // grows
      }
    }
"""
PROJECT = """
    cmake_minimum_required(VERSION 3.22)
    project(trainer C)
    find_package(memcreep 0.1 REQUIRED)
    add_executable(trainer trainer.c)
    target_link_libraries(trainer PRIVATE memcreep::memcreep)
"""


def install(name="moved"):
    """Installs in one place, and moves that to another."""
    execute("cmake", "--install", BUILD, "--prefix", Path("first").resolve())
    return Path("first").rename(name).resolve()


def python_path(prefix):
    return {"PYTHONPATH": prefix / "lib/python3/dist-packages"}


@pytest.mark.parametrize("name", ["moved", "my tools"])
def test_a_moved_install_watches_a_job(name):
    prefix = install(name)
    job = write_leaky_job()
    execute(prefix / "bin/memcreep", "run", "-o", "wrapped", PYTHON, job, env=python_path(prefix))
    assert_names_the_line(report("wrapped"), job)

    shim = Path(execute(prefix / "bin/memcreep", "lib").stdout.rstrip("\n"))
    assert shim.resolve() == prefix / "lib/libmemcreep.so"
    execute(PYTHON, job, env=python_path(prefix) | {"LD_PRELOAD": shim, "MEMCREEP_OUTPUT": "bare"})
    assert_names_the_line(report("bare"), job)
    if shim.parent.is_symlink():
        shim.parent.unlink()


def test_the_installed_python_package_finds_the_command_and_registers_its_plugin():
    prefix = install()
    assert execute(PYTHON, "-m", "memcreep", "lib", env=python_path(prefix)).stdout == f"{prefix}/lib/libmemcreep.so\n"
    assert "@pytest.mark.memcreep" in execute(PYTHON, "-m", "pytest", "--markers", env=python_path(prefix)).stdout


def test_a_c_project_finds_the_header_and_links_nothing():
    prefix = install()
    source = script(TRAINER, "trainer.c")
    script(PROJECT, "CMakeLists.txt")
    execute("cmake", "-B", "out", f"-DCMAKE_PREFIX_PATH={prefix}", "-DCMAKE_BUILD_TYPE=Debug")
    execute("cmake", "--build", "out")
    assert dynamic_entries("out/trainer", "NEEDED") == ["libc.so.6"]
    execute("out/trainer")
    execute(prefix / "bin/memcreep", "run", "-o", "recording", "out/trainer")
    result = json.loads(execute(prefix / "bin/memcreep", "report", "recording", "--format", "json").stdout)
    assert result["epoch_source"] == "marks"
    assert_names_the_line(result, source)


def test_no_installed_file_names_the_checkout_or_the_first_prefix():
    prefix = install()
    for binary in ("bin/memcreep", "lib/libmemcreep.so"):
        assert not any(str(BUILD) in path for path in dynamic_entries(prefix / binary, "RPATH", "RUNPATH"))
    for path in (prefix / "lib/cmake/memcreep").iterdir():
        assert f"{ROOT}/" not in path.read_text()
        assert os.path.abspath("first") not in path.read_text()
    assert "complete -F" in (prefix / "share/bash-completion/completions/memcreep").read_text()
    assert (prefix / "share/zsh/site-functions/_memcreep").read_text().startswith("#compdef memcreep\n")


def test_an_install_without_its_library_says_so():
    prefix = install()
    shutil.rmtree(prefix / "lib")
    assert "libmemcreep.so is missing" in execute(prefix / "bin/memcreep", "run", "true", status=2).stderr
    assert "unseen  library" in execute(prefix / "bin/memcreep", "doctor").stdout
