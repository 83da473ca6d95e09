"""Where epochs come from: real processes printing the logs that real frameworks print."""

import pytest
from harness import MIB, PYTHON, causes, memcreep, record, report, script

LEAKY = """
import ctypes, os, sys, time
kept = []
def say(text, stream=sys.stdout, end="\\n"):
    print(text, file=stream, end=end, flush=True)
{before}
for n in {numbers}:
    {announce}
    kept.append(b"x" * (4 << 20))
    {after}
"""


def job(announce, numbers="range(1, 9)", before="", after=""):
    return script(LEAKY.format(announce=announce, numbers=numbers, before=before, after=after))


def assert_epochs(result, numbers, source="log"):
    assert result["epoch_source"] == source
    assert [epoch["number"] for epoch in result["epochs"]] == list(numbers)
    assert result["verdict"] == "growing"
    assert result["growth"]["bytes_per_epoch"] == pytest.approx(4 * MIB, rel=0.05)


STYLES = {
    "mmcv": 'for i in (5, 10): say(f"{time.asctime()} - INFO - Epoch [{n}][{i}/993] lr: {n}e-3")',
    "keras": r'say(f"Epoch {n}/8\n\x1b[1m1/3\x1b[0m \x1b[32m---\x1b[0m 0s 9ms/step - loss: 0.{n}")',
    "lightning": r'for i in (0, 50, 100): say(f"\rEpoch {n}: {i:3}%|##| {i}/100 [00:01<00:00, 9it/s]", end="")',
    "hugging-face": "for f in (0.03, 0.5): say({'loss': 1 / n, 'learning_rate': 10.0**-n, 'epoch': n + f})",
    "fairseq": 'say(f"2024-01-0{n} | INFO | fairseq.trainer | begin training epoch {n}"); say(f"epoch {n:03}: 1 / 9")',
    "tqdm-on-stderr": r'say(f"\r\x1b[Aepoch={n}:   0%|   | 0/9 [00:00<?, ?it/s]", sys.stderr, end="")',
    "capitals-in-colour": r'say(f"\x1b[1;36mEPOCH\x1b[0m \x1b[33m{n}\x1b[0m")',
    "in-pieces": '[os.write(1, bytes([c])) for c in b"[Epoch %d][Batch 99]\\n" % n]',
    "writev": 'os.writev(2, [b"Epo", b"ch %d" % n, b"\\n"])',
}


@pytest.mark.parametrize("style", STYLES)
def test_log_style(style):
    before = 'say("max_epochs=273, max: 273 epochs, warm-up epoch 100")'
    after = r'say(f"\nEpoch: {12 * n}% saved best_mAP_epoch_{n}.pth"); n % 3 or say(f"best so far: epoch {n}")'
    assert_epochs(record(PYTHON, job(STYLES[style], before=before, after=after)), range(1, 9))


@pytest.mark.parametrize("first", [0, 57])
def test_epochs_are_numbered_as_the_job_counts(first):
    assert_epochs(record(PYTHON, job('say(f"Epoch {n}")', f"range({first}, {first + 8})")), range(first, first + 8))


def test_every_fold_is_listed():
    numbers = [1, 2, *range(1, 9), 1]
    assert [epoch["number"] for epoch in record(PYTHON, job('say(f"Epoch {n}")', repr(numbers)))["epochs"]] == numbers


def test_workers_and_pipes_may_repeat_the_line():
    after = 'os.wait() if os.fork() else (say(f"Epoch {n}"), os._exit(0))'
    path = job('say(f"Epoch {n}")', after=after)
    result = record("sh", "-c", f"{PYTHON} {path} | cat")
    assert_epochs(result, range(1, 9))
    assert result["findings"][0]["role"] == "main"


def test_another_word_for_epoch():
    path = job('say(f"Iteration {100 * n}, loss = 1")')
    result = record(PYTHON, path, flags=["--epoch-word", "iteration"])
    assert [epoch["number"] for epoch in result["epochs"]] == list(range(100, 900, 100))
    assert result["verdict"] == "growing"
    assert result["growth"]["bytes_per_epoch"] == pytest.approx(4 * MIB / 100, rel=0.05)


def test_a_given_word_counts_although_the_job_goes_on_for_long_without_it():
    path = job('say(f"Iteration {n}")')
    path.write_text(path.read_text() + "\nimport time\ntime.sleep(7)\n")
    result = record(PYTHON, path, flags=["--epoch-word", "iteration"])
    assert (result["epoch_source"], result["verdict"]) == ("log", "growing")


def test_a_mark_wins_over_the_log():
    mark = 'ctypes.CDLL(None).memcreep_mark_epoch(ctypes.c_longlong(n + 20)); say(f"Epoch {n}")'
    assert_epochs(record(PYTHON, job(mark)), range(21, 29), "marks")


def test_a_log_that_arrives_all_at_once_is_not_believed():
    # The pause gives the leak enough readings to show by time, on any machine.
    path = job(r'sys.stdout.buffer.write(b"Epoch %d\n" % n); time.sleep(0.3)')
    result = record(PYTHON, path)
    assert (result["epoch_source"], result["verdict"]) == ("time", "growing")
    assert any("several epochs at a time" in notice for notice in result["notices"])
    assert_epochs(record(PYTHON, path, flags=["--unbuffered"], output="unbuffered"), range(1, 9))


@pytest.mark.parametrize(("leaks", "verdict"), [(True, "growing"), (False, "healthy")])
def test_too_few_epochs_are_judged_on_time_slices(leaks, verdict):
    path = script(f"""
        import time
        kept, start = [], time.monotonic()
        print("Epoch 1", flush=True)
        while (elapsed := time.monotonic() - start) < 8:
            while {leaks} and len(kept) < 4 * elapsed:
                kept.append(b"x" * (2 << 20))
            time.sleep(0.02)
    """)
    result = record(PYTHON, path)
    assert (result["epoch_source"], result["verdict"]) == ("time", verdict)
    assert result["growth"]["bytes_per_epoch"] is None
    assert result["growth"]["bytes_per_second"] == pytest.approx(8 * MIB * leaks, abs=MIB)
    assert causes(result) == ["heap-leak"] * leaks
    assert any("time slices" in notice for notice in result["notices"])


def test_a_short_job_is_inconclusive_but_has_its_epochs():
    result = record(PYTHON, job('say(f"Epoch {n}")', "range(1, 4)"))
    assert (result["verdict"], result["epoch_source"], result["findings"]) == ("inconclusive", "log", [])
    assert [bool(epoch["floor"]) for epoch in result["epochs"]] == [True, True, False]
    assert memcreep("report", "recording").stdout.startswith("INCONCLUSIVE")


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_workers_are_followed_however_they_start(method):
    path = script(f"""
        import multiprocessing
        kept = []
        def work(_):
            kept.append(b"x" * (4 << 20))
        if __name__ == "__main__":
            with multiprocessing.get_context("{method}").Pool(1) as pool:
                for n in range(1, 9):
                    print("Epoch", n, flush=True)
                    pool.map(work, [0])
    """)
    memcreep("run", "-o", "recording", "sh", "-c", f"cd / && exec {PYTHON} {path}")
    finding = report("recording")["findings"][0]
    assert (finding["cause"], finding["role"], finding["site"]["function"]) == ("heap-leak", "workers", "work")
