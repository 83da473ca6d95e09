"""What the tests of distributed jobs share."""

from pathlib import Path

import pytest
from harness import MIB, marked_line

RANK_JOB = Path(__file__).with_name("rank_job.py")
MPIRUN = ("mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none")
ONE_THREAD = {"OMP_NUM_THREADS": 1, "GLOO_SOCKET_IFNAME": "lo"}


def assert_rank_2_leaks(result, job=RANK_JOB):
    assert (result["verdict"], result["epoch_source"]) == ("growing", "log")
    assert [(rank["rank"], rank["verdict"], rank["stands_out"]) for rank in result["ranks"]] == [
        (0, "healthy", False),
        (1, "healthy", False),
        (2, "growing", True),
        (3, "healthy", False),
    ]
    assert result["findings"][0]["ranks"] == [2]
    for finding in (result["findings"][0], result["ranks"][2]["findings"][0]):
        assert (finding["cause"], finding["role"]) == ("heap-leak", "main")
        assert (finding["site"]["file"], finding["site"]["line"]) == (str(job), marked_line(job))
        assert finding["bytes_per_epoch"] == pytest.approx(8 * MIB, rel=0.25)
