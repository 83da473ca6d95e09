"""The verdict on real processes whose runs are not tidy: stages, restarts, teardown, and no rounds at all."""

import subprocess
from pathlib import Path

import pytest
from harness import (
    MEMCREEP,
    MIB,
    PYTHON,
    assert_blames,
    causes,
    environment,
    marked_line,
    memcreep,
    record,
    report,
    script,
    training,
    wait_until,
)

RETURNS_BLOCKS = {"MALLOC_MMAP_THRESHOLD_": 128 << 10}


def test_a_silent_job_is_judged_between_its_imports_and_its_teardown():
    job = script("""
        import time, torch
        def main():
            model, kept = torch.nn.Linear(8, 512), []
            for _ in range(150):
                kept.append(model(torch.ones(512, 8)).detach())  # grows
                time.sleep(0.02)
        main()
        time.sleep(0.5)
    """)
    result = record(PYTHON, job)
    assert result["epoch_source"] == "time"
    assert_blames(result, job)
    assert {finding["site"]["line"] for finding in result["findings"] if finding["site"]} == {marked_line(job)}
    assert result["growth"]["bytes_per_second"] < 55 * MIB


def test_kept_losses_are_a_leak_and_not_the_fragmentation_that_they_cause():
    job = script("""
        import sys, torch
        torch.set_num_threads(1)
        model = torch.nn.Sequential(*(layer for _ in range(24) for layer in (torch.nn.Linear(8, 8), torch.nn.Tanh())))
        history = []
        for step in range(1, 601):
            loss = model(torch.ones(512 + step % 7 * 320, 8)).sum()  # grows
            loss.backward()
            history.append(loss if sys.argv[1] == "tensor" else loss.item())
            if step % 40 == 0:
                print(f"iter {step}: loss {loss:.3f}")
    """)
    result = record(PYTHON, job, "tensor")
    assert_blames(result, job)
    assert result["epoch_unit"] == "iteration"
    assert record(PYTHON, job, "number", output="cured")["verdict"] == "healthy"


def test_a_job_can_do_all_its_work_inside_an_import():
    job = script("""
        import time
        kept = []
        for _ in range(100):
            kept.append(b"x" * (1 << 20))  # grows
            time.sleep(0.03)
    """, "work.py")  # fmt: skip
    assert_blames(record(PYTHON, script("import work")), job)


def test_modules_that_are_imported_one_after_another_are_no_leak():
    for number in range(1, 10):
        script('table = b"x" * (8 << 20)', f"part{number}.py")
    result = record(PYTHON, training('__import__(f"part{epoch}")'))
    assert (result["verdict"], causes(result)) == ("healthy", [])


def test_what_the_last_epoch_frees_has_still_grown():
    job = training('kept.append(b"x" * (8 * MIB))  # grows\nif epoch == 8: kept.clear()')
    result = record(PYTHON, job, env=RETURNS_BLOCKS)
    assert_blames(result, job)
    assert result["growth"]["bytes_per_epoch"] == pytest.approx(8 * MIB, rel=0.02)


def test_what_a_closing_with_block_gathers_is_no_leak():
    job = script("""
        import time
        class Trace:
            def __enter__(self):
                self.parsed = []
            def __exit__(self, *_):
                for _ in range(100):
                    self.parsed.append(b"x" * (2 << 20))
                    time.sleep(0.02)
        kept = []
        with Trace():
            for _ in range(70):
                kept.append(b"x" * (1 << 19))  # grows
                time.sleep(0.03)
    """)
    result = record(PYTHON, job)
    assert_blames(result, job)
    assert [finding["growing"] for finding in result["findings"]].count(True) == 1


@pytest.mark.parametrize("stages", [(0, 4), (4, 0)], ids=["second", "first"])
def test_a_stage_that_leaks_is_not_hidden_by_a_longer_one(stages):
    job = script(f"""
        import time
        kept = []
        for mib in {stages}:
            for epoch in range(1, 9 if mib else 20):
                print("Epoch", epoch)
                kept.append(b"x" * (mib << 20))  # grows
                time.sleep(0.02)
    """)
    result = record(PYTHON, job)
    assert_blames(result, job)
    assert result["findings"][0]["bytes_per_epoch"] == pytest.approx(4 * MIB, rel=0.05)


def test_what_each_fold_leaves_behind_is_a_leak():
    job = script("""
        import time
        models = []
        for fold in range(5):
            models.append(b"x" * (24 << 20))  # grows
            for epoch in range(6):
                print("Epoch", epoch)
                time.sleep(0.02)
    """)
    result = record(PYTHON, job)
    assert_blames(result, job)
    assert result["growth"]["bytes_per_epoch"] == pytest.approx(4 * MIB, rel=0.05)


@pytest.mark.parametrize(("life", "verdict"), [(11, "growing"), (1, "healthy")])
def test_a_replaced_worker_hides_no_leak_and_one_for_each_epoch_makes_none(life, verdict):
    job = training(
        f"""
        if (epoch - 1) % {life} == 0:
            if pool: pool.terminate(); pool.join()
            pool = multiprocessing.Pool(1)
        pool.apply(load)
        """,
        before="""
        import multiprocessing
        pool = None
        def load():
            kept.append(b"x" * (6 * MIB))  # grows
        """,
        epochs=14,
    )
    result = record(PYTHON, job)
    assert result["verdict"] == verdict
    if verdict == "growing":
        assert_blames(result, job)
        assert result["findings"][0]["bytes_per_epoch"] == pytest.approx(6 * MIB, rel=0.05)


def test_growth_on_a_library_thread_gets_the_line_that_started_it():
    job = script("""
        import multiprocessing, time
        def load(_):
            time.sleep(0.02)
            return b"x" * (1 << 20)
        with multiprocessing.Pool(1) as pool:  # grows
            results = pool.imap(load, range(10_000))
            time.sleep(3)
    """)
    result = record(PYTHON, job)
    assert_blames(result, job)
    assert not any(frame["own"] for frame in result["findings"][0]["stack"])


def test_one_stack_that_serves_a_leak_and_a_deep_queue_is_judged_by_its_survivors():
    job = training(
        """
        batches = [b"x" * (2 * MIB) for _ in range(3 + ((epoch - 2) * 37) % 60)]  # grows
        kept += batches[:2]
        """,
        epochs=14,
    )
    result = record(PYTHON, job, env=RETURNS_BLOCKS, flags=["--sample-bytes", "64k"])
    assert_blames(result, job)
    assert result["findings"][0]["bytes_per_epoch"] == pytest.approx(4 * MIB, rel=0.1)


def test_the_page_tables_of_a_buffer_that_fills_evenly_get_no_date():
    job = training(
        "rows[16 * epoch : 16 * (epoch + 1)] = 1", "import numpy\nrows = numpy.zeros((400, MIB), 'uint8')", epochs=12
    )
    record(PYTHON, job, env={"NUMPY_MADVISE_HUGEPAGE": 0})
    forecast = report("recording", "--epochs", 500, "--limit", "1GiB")["forecast"]
    assert (forecast["fits"], forecast["epoch_of_limit"]) == (True, None)


def test_a_buffer_that_is_filling_is_forecast_up_to_its_size():
    job = training(
        "buffer[epoch * 8 * MIB : (epoch + 1) * 8 * MIB] = b'x' * (8 * MIB)",
        "buffer = mmap.mmap(-1, 400 * MIB, mmap.MAP_PRIVATE)  # grows",
    )
    result = record(PYTHON, job, env=RETURNS_BLOCKS)
    assert (result["verdict"], causes(result)) == ("healthy", ["filling"])
    assert (result["findings"][0]["bound_bytes"], result["findings"][0]["site"]["line"]) == (
        400 * MIB,
        marked_line(job),
    )
    roomy, tight = (
        report("recording", "--epochs", 500, "--limit", limit)["forecast"] for limit in ("600MiB", "200MiB")
    )
    assert (roomy["fits"], roomy["epoch_of_limit"]) == (True, None)
    assert 400 * MIB < roomy["needed_bytes"] < 440 * MIB
    assert tight["fits"] is False
    assert 20 <= tight["epoch_of_limit"] <= 25


def test_a_buffer_that_is_full_just_as_the_job_ends_is_no_leak():
    job = script("""
        import mmap, os, time
        results = mmap.mmap(-1, 100 << 20, mmap.MAP_PRIVATE)  # grows
        for _ in range(100):
            results.write(b"x" * (1 << 20))
            time.sleep(0.04)
        time.sleep(0.5)
        os._exit(0)
    """)
    result = record(PYTHON, job)
    assert result["verdict"] == "healthy"
    assert result["findings"][0]["site"]["line"] == marked_line(job)


def test_a_creep_that_is_too_small_for_a_verdict_still_counts_in_the_forecast():
    assert record(PYTHON, training('kept.append(b"x" * (200 << 10))'), env=RETURNS_BLOCKS)["verdict"] == "healthy"
    assert report("recording", "--epochs", 10_000, "--limit", "1GiB")["forecast"]["fits"] is False


def test_an_uneven_rise_is_inconclusive_and_says_what_to_do():
    job = training('kept = b"x" * ([0, 100, 190, 120, 260, 150, 210, 390, 330, 330][epoch] * MIB)  # grows')
    done = memcreep("check", "-o", "recording", "--", PYTHON, job, env=RETURNS_BLOCKS, status=3)
    assert f"The suspect is job.py:{marked_line(job)}" in " ".join(done.stdout.split())
    assert "more epochs" in " ".join(done.stdout.split())
    result = report("recording", "--epochs", 100, "--limit", "2GiB")
    assert (result["verdict"], result["suspect"]["site"]["line"]) == ("inconclusive", marked_line(job))
    assert result["forecast"]["fits"] is not True


@pytest.mark.parametrize(("mib", "verdict"), [(300, "inconclusive"), (0, "healthy")])
def test_a_job_that_rose_and_was_killed_is_never_healthy(mib, verdict):
    job = training(
        "pass", after=f'kept = b"x" * ({mib} * MIB)  # grows\ntime.sleep(0.3)\nos.kill(os.getpid(), signal.SIGKILL)'
    )
    result = record(PYTHON, job, status=-9)
    assert result["verdict"] == verdict
    if mib:
        assert result["suspect"]["site"]["line"] == marked_line(job)


def test_loading_data_does_not_use_up_the_warning():
    job = script("""
        import os, time
        data, kept = [], []
        while not os.path.exists("loaded"):
            data.append(b"x" * (2 << 20))  # loads
            time.sleep(0.05)
        for epoch in range(1, 1001):
            print(f"Epoch {epoch}/1000")
            kept.append(b"x" * (2 << 20))  # grows
            time.sleep(0.1)
            if os.path.exists("stop"):
                break
    """)
    with open("stderr", "w") as stderr:
        command = [MEMCREEP, "run", "-o", "recording", "--limit", "600MiB", "--", PYTHON, job]
        run = subprocess.Popen(command, env=environment(), stdout=subprocess.DEVNULL, stderr=stderr)
    try:
        for marker, go_on in (("loads", "loaded"), ("grows", "stop")):
            expected = f"most at job.py:{marked_line(job, marker)} "
            wait_until(lambda at=expected: at in Path("stderr").read_text())
            Path(go_on).touch()
    finally:
        Path("loaded").touch()
        Path("stop").touch()
        run.wait()
    assert Path("stderr").read_text().count("memcreep: warning") == 2


def test_a_sawtooth_whose_last_boundary_is_high_by_chance_is_healthy():
    # In each epoch the blocks rise to a top, are dropped to a low, and rise again to the boundary.
    step = """
        low, boundary = (0, 0, 1, 2, 0, 1, 2, 0)[epoch - 1], (2, 4, 3, 2, 3, 4, 5, 2)[epoch - 1]
        for count, seconds in ((7, 0.3), (low, 0.8), (boundary, 0)):
            del kept[count:]
            kept += [b"x" * (33 * MIB) for _ in range(count - len(kept))]
            time.sleep(seconds)
    """
    assert record(PYTHON, training(step, epochs=8))["verdict"] == "healthy"


def test_a_teardown_may_be_slow_where_the_imports_were():
    script(
        "import time\nloaded = []\nfor _ in range(55):\n    loaded.append(b'x' * (2 << 20))\n    time.sleep(0.2)",
        "slow.py",
    )
    job = script(
        """
        import time
        import slow
        kept = []
        for _ in range(80):
            kept.append(b"x" * (2 << 20))  # grows
            time.sleep(0.1)
        del kept
        time.sleep(4.4)
        """
    )
    result = record(PYTHON, job, env=RETURNS_BLOCKS)
    assert_blames(result, job)
    assert result["findings"][0]["bytes"] > 140 * MIB


def test_with_no_rounds_a_heap_is_pinned_by_its_old_blocks_and_teardown_is_no_plateau():
    job = script("""
        import ctypes, time
        libc = ctypes.CDLL(None)
        libc.malloc.restype = libc.realloc.restype = ctypes.c_void_p
        previews = []
        for epoch in range(8):
            clips = [ctypes.memset(libc.malloc(96_000), 1, 96_000) for _ in range(256 + 16 * (epoch % 3))]
            time.sleep(0.4)
            previews += [libc.realloc(ctypes.c_void_p(clip), 1200) for clip in clips]  # pins
            time.sleep(0.15)
        table = [bytes([1]) * (8 << 20) for _ in range(3)]
        while table:
            time.sleep(0.3)
            table.pop()
        time.sleep(0.3)
    """)
    result = record(PYTHON, job)
    assert (result["verdict"], causes(result)[0]) == ("growing", "fragmentation")
    assert result["findings"][0]["site"]["line"] == marked_line(job, "pins")


def test_a_model_that_is_built_anew_in_each_round_is_healthy_wherever_the_readings_meet_it():
    job = training(
        """
        kept.clear()
        kept += [b"x" * MIB for _ in range(6 * epoch)]
        time.sleep(0.3)
        kept += [b"x" * MIB for _ in range(90 - 6 * epoch)]
        """,
        epochs=12,
    )
    assert record(PYTHON, job, env=RETURNS_BLOCKS)["verdict"] == "healthy"
