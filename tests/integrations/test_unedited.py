"""The frameworks' rounds are found with no callback, while their output is redirected."""

import sys
from pathlib import Path

import pytest
from harness import record

JOB = Path(__file__).with_name("jobs") / "unedited.py"


def train(framework, epochs):
    result = record(sys.executable, JOB, framework, epochs, env={"OMP_NUM_THREADS": 1, "KERAS_BACKEND": "torch"})
    return (result["epoch_source"], result["epoch_unit"]), [epoch["number"] for epoch in result["epochs"]]


@pytest.mark.parametrize(
    ("framework", "source", "numbers"),
    [("lightning", "marks", range(8)), ("huggingface", "log", range(9)), ("keras", "log", range(1, 9))],
)
def test_epochs(framework, source, numbers):
    assert train(framework, 8) == ((source, "epoch"), list(numbers))


@pytest.mark.parametrize(("framework", "source"), [("lightning", "marks"), ("huggingface", "log"), ("keras", "log")])
def test_a_single_epoch_is_counted_in_steps(framework, source):
    count, numbers = train(framework, 1)
    assert count == (source, "step")
    assert numbers == sorted(set(numbers))
    assert len(numbers) >= 20
    assert numbers[0] <= 2
    assert numbers[-1] >= 70
