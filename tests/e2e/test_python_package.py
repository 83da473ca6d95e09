import json
import os
from pathlib import Path

import pytest
from harness import BUILD, MEMCREEP, MIB, PYTHON, ROOT, execute, marked_line, memcreep, record, script

PACKAGE = {"PYTHONPATH": BUILD / "lib/memcreep/site-packages"}

JOB = """
    import time
    import numpy
    import memcreep

    @memcreep.phase("validation")
    def validate():
        with memcreep.phase("inner"):
            pass
        outputs = b"x" * (200 << 20)
        time.sleep(0.5)

    kept = []
    for epoch in memcreep.epochs(numpy.arange(3, 11)):
        with memcreep.phase("train"):
            kept.append(b"x" * (8 << 20))  # grows
        if epoch == 5:
            validate()
    print(memcreep.is_watched(), len(kept))
"""


def python(source, env=None, **options):
    return execute(PYTHON, script(source, "reader.py"), env=PACKAGE | (env or {}), **options)


def test_marks_give_epochs_and_phases_and_load_gives_objects():
    job = script(JOB)
    result = record(PYTHON, job, env=PACKAGE)
    assert result["epoch_source"] == "marks"
    assert [epoch["number"] for epoch in result["epochs"]] == list(range(3, 11))
    assert (result["peak"]["epoch"], result["peak"]["phase"]) == (5, "validation")

    printed = python("""
        import json, pathlib, memcreep
        report = memcreep.load(pathlib.Path("recording"), limit="1GiB", epochs=500)
        leak = report.findings[0]
        print(json.dumps({
            "verdict": report.verdict, "site": str(leak.site), "source": leak.site.source, "rate": leak.bytes_per_epoch,
            "heap": report.epochs[0].floor.accounts["heap"], "open": report.epochs[-1].floor,
            "forecast": [report.forecast.limit_bytes, report.forecast.fits], "status": report.ending.status,
            "stack": leak.site in leak.stack, "text": str(report), "newest": repr(memcreep.load()),
        }))
    """)
    loaded = json.loads(printed.stdout)
    assert loaded.pop("text") == memcreep("report", Path("recording").resolve(), "--limit=1GiB", "--epochs=500").stdout
    assert loaded.pop("newest").startswith("<memcreep.Report: growing, 8 epochs")
    assert loaded == {
        "verdict": "growing",
        "site": f"{job}:{marked_line(job)} in <module>",
        "source": 'kept.append(b"x" * (8 << 20))  # grows',
        "rate": pytest.approx(8 * MIB, rel=0.05),
        "heap": result["epochs"][0]["floor"]["accounts"]["heap"],
        "open": None,
        "forecast": [1024 * MIB, False],
        "status": 0,
        "stack": True,
    }


def test_without_the_shim_marks_do_nothing():
    assert python(JOB).stdout == "False 8\n"
    assert python(JOB, env={"MEMCREEP_LEDGERS": "inherited"}).stdout == "False 8\n"
    assert os.listdir() == ["reader.py"]


def test_a_wrong_mark_fails_whether_watched_or_not():
    assert "TypeError" in python("import memcreep; memcreep.mark_epoch(1.5)", status=1).stderr


def test_a_job_loads_its_own_report_with_the_command_beside_its_shim():
    job = script("""
        import memcreep
        for item in memcreep.epochs("abc"):
            pass
        report = memcreep.load()
        print(report.ending.kind, [epoch.number for epoch in report.epochs])
    """)
    done = memcreep("run", "-o", "deep/down", PYTHON, job, env={"PYTHONPATH": ROOT / "tools/python", "PATH": "/none"})
    assert done.stdout == "running [0, 1, 2]\n"


def test_load_names_the_cause_of_a_failure():
    Path("empty").mkdir()
    error = python("import memcreep; memcreep.load('empty')", status=1).stderr
    assert "MemcreepError" in error
    assert "empty is not a recording" in error


def test_the_console_script_does_not_take_itself_for_the_command():
    impostor = script("#!/bin/sh\nexit 9\n", "memcreep")
    impostor.chmod(0o755)
    Path("away").mkdir()
    variables = {"PYTHONPATH": ROOT / "tools/python", "PATH": impostor.parent}
    done = execute(PYTHON, "-m", "memcreep", "lib", env=variables, cwd="away", status=2)
    assert "cannot find the memcreep command" in done.stderr


def test_the_console_script_leaves_no_trace_of_python_on_the_job():
    show = ("run", "--", "sh", "-c", "env | grep -v ^MEMCREEP_ | sort; grep SigIgn /proc/self/status")
    bare = ("env", "-i", "PATH=/usr/bin:/bin", f"PYTHONPATH={PACKAGE['PYTHONPATH']}")
    assert execute(*bare, PYTHON, "-m", "memcreep", *show).stdout == execute(*bare, MEMCREEP, *show).stdout


def test_a_kernel_needs_ipykernel_in_its_python():
    execute(PYTHON, "-m", "venv", "--without-pip", "bare")
    done = memcreep("kernel", "install", "--python", "bare/bin/python", "--prefix", "here", status=2)
    assert "pip install ipykernel" in done.stderr
    assert "cannot run" in memcreep("kernel", "install", "--python", "./absent", status=2).stderr
    assert not Path("here").exists()


def test_a_single_epoch_is_cut_into_stretches_that_keep_rising_across_fits():
    job = script("""
        from memcreep._pacer import Pacer
        pacer = Pacer(None)
        kept = []
        for fit in range(2):
            pacer.start(one_epoch=True, steps=100)
            pacer.begin_epoch(0)
            for step in range(20):
                pacer.begin_step(step)
                kept.append(b"x" * (1 << 20))
        print(round(pacer.figures()["memcreep/growth_mib_per_epoch"]))
    """)
    assert memcreep("run", PYTHON, job, env=PACKAGE).stdout == "5\n"
