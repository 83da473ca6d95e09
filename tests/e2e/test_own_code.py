"""Which line is the user's own, and whether what is quoted is what ran."""

import shutil
from pathlib import Path

import pytest
from harness import LEAK, MIB, PYTHON, assert_blames, in_namespaces, memcreep, notices, record, report, script, training

HASH = "c4kq7zr2m5xw3vdhn6ybt2lfj7aeg3uos5pic4kq7zr2m5xw3vdh"


@pytest.mark.parametrize(
    "name",
    [
        f"cache/4k/{HASH}.py",
        "torchinductor_me/triton/kernel.py",
        "__autograph_generated_file3x_9q.py",
        "hf/modules/transformers_modules/org/modeling.py",
    ],
)
def test_generated_code_is_not_the_users(name):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    generated = script("def call(size): return b'x' * size", name)
    job = training(
        "kept.append(call(8 * MIB))  # grows", before=f"import runpy; call = runpy.run_path('{generated}')['call']"
    )
    assert_blames(record(PYTHON, job), job)


@pytest.mark.parametrize(
    "edit",
    ["sed -i '1i new_line = 1' job.py", "yes other | head -30 >old; touch -d 2001-01-01 old; mv old job.py"],
    ids=["edited", "replaced by an older file"],
)
def test_a_file_that_changed_before_its_line_first_ran_is_not_quoted(edit):
    job = training(LEAK, before=f"os.system({edit!r})")
    line = job.read_text().splitlines().index(f"    {LEAK}") + 1
    result = record(PYTHON, job)
    site = result["findings"][0]["site"]
    assert (site["line"], site["source"], site["source_changed"]) == (line, None, True)
    assert "job.py changed" in notices(result)
    assert "(the file has changed since)" in memcreep("report", "recording").stdout


def test_the_reader_quotes_its_own_file_only_if_that_is_the_jobs():
    def quoted():
        for symbols in Path("recording").glob("*-symbols-*"):
            symbols.unlink()
        source = report("recording")["findings"][0]["site"]["source"]
        shutil.rmtree("recording")
        return source

    for directory in ("app", "image"):
        Path(directory).mkdir()
    script("mine = 1\n" * 30, "app/job.py")
    record(PYTHON, training(LEAK, name="image/job.py"))
    assert quoted() == LEAK
    in_namespaces('mount --bind image app; "$0" run -o recording -- "$@"', PYTHON, "app/job.py")
    assert quoted() is None


def test_the_limit_of_run_is_remembered():
    forecast = record(PYTHON, training(LEAK), flags=["--limit", "256MiB"])["forecast"]
    assert (forecast["limit_bytes"], forecast["limit_source"]) == (256 * MIB, "option")
    assert report("recording", "--limit", "2GiB")["forecast"]["limit_bytes"] == 2048 * MIB
