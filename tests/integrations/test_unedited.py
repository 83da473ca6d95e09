"""The frameworks' rounds and leaks are found with no callback, while their output is redirected."""

import sys
from pathlib import Path

import pytest
from harness import MIB, assert_blames, record

JOB = Path(__file__).with_name("jobs") / "unedited.py"


def train(framework, epochs, mib=0):
    result = record(sys.executable, JOB, framework, epochs, mib, env={"OMP_NUM_THREADS": 1, "KERAS_BACKEND": "torch"})
    if mib:
        assert_blames(result, JOB)
        assert result["findings"][0]["bytes_per_epoch"] == pytest.approx(mib * MIB, rel=0.1)
    else:
        assert result["verdict"] == "healthy"
    return (result["epoch_source"], result["epoch_unit"]), [epoch["number"] for epoch in result["epochs"]]


@pytest.mark.parametrize(
    ("framework", "source", "numbers"),
    [("lightning", "marks", range(8)), ("huggingface", "log", range(9)), ("keras", "log", range(1, 9))],
)
def test_epochs(framework, source, numbers):
    assert train(framework, 8) == ((source, "epoch"), list(numbers))


@pytest.mark.parametrize(("framework", "source"), [("lightning", "marks"), ("huggingface", "log"), ("keras", "log")])
def test_a_leak_in_a_single_epoch_is_counted_in_steps(framework, source):
    count, numbers = train(framework, 1, mib=2)
    assert count == (source, "step")
    assert numbers == sorted(set(numbers))
    assert len(numbers) >= 20
    assert numbers[0] <= 2
    assert numbers[-1] >= 70
