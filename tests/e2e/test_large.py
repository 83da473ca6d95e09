"""A process of over 2 GiB, whose pages are sampled instead of counted."""

import pytest
from harness import MIB, PYTHON, assert_blames, floors, marked_line, record, training

FAMILY = """
    import multiprocessing
    samples = [bytearray(b"x") * (64 * MIB) for _ in range(36)]  # data
    turn = multiprocessing.Barrier(3)

    def work(worker):
        for epoch in range(10):
            turn.wait()
            {}
            turn.wait()
        turn.wait()

    for worker in range(2):
        multiprocessing.Process(target=work, args=(worker,)).start()
"""
WRITE = "samples[epoch][worker * 16 * MIB : (worker + 1) * 16 * MIB : 4096] = bytes(4096)"


def run_family(in_worker, in_parent=""):
    job = training(f"turn.wait()\n{in_parent}\nturn.wait()", FAMILY.format(in_worker), "turn.wait()", epochs=10)
    result = record(PYTHON, job)
    assert all(floor["measured"] for floor in floors(result))
    return job, result


@pytest.mark.parametrize(("in_worker", "in_parent"), [(WRITE, ""), ("pass", "for worker in 0, 1: " + WRITE)])
def test_copies_are_seen_whoever_writes(in_worker, in_parent):
    job, result = run_family(in_worker, in_parent)
    assert (result["verdict"], result["findings"][0]["cause"]) == ("growing", "copy-on-write")
    assert result["growth"]["bytes_per_epoch"] == pytest.approx(32 * MIB, rel=0.1)
    assert in_parent or result["findings"][0]["site"]["line"] == marked_line(job, "data")


def test_shared_pages_count_once():
    _, result = run_family("samples[epoch].count(0, 0, 16 * MIB)")
    assert result["verdict"] == "healthy"
    assert floors(result)[-1]["total"] == pytest.approx(36 * 64 * MIB, abs=48 * MIB)


def test_a_small_leak_beside_a_large_heap_and_a_reservation_that_is_only_read():
    before = """
        data = bytearray(b"x") * (2200 * MIB)
        zeroes = mmap.mmap(-1, 1024 * MIB, mmap.MAP_PRIVATE)
        zeroes[::4096]
    """
    job = training('kept.append(b"x" * (2 * MIB))  # grows', before)
    result = record(PYTHON, job)
    assert_blames(result, job)
    assert result["findings"][0]["bytes_per_epoch"] == pytest.approx(2 * MIB, rel=0.1)
    assert floors(result)[-1]["accounts"]["mappings"] < 16 * MIB
    assert abs(floors(result)[-1]["accounts"]["unexplained"]) < 32 * MIB
