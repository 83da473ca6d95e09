import re
import sys
from pathlib import Path
from xml.etree import ElementTree

from harness import BUILD, execute, marked_line, report, script


def run_pytest(*arguments, status):
    """Returns the outcome and the message of each test. These tests also run on the newest pytest."""
    variables = {
        "PYTHONPATH": BUILD / "lib/memcreep/site-packages",
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": 1,
        "PYTEST_PLUGINS": "memcreep.pytest_plugin",
        "TMPDIR": Path.cwd(),
    }
    options = ("--strict-markers", "-Werror", "--junitxml=results.xml")
    execute(sys.executable, "-m", "pytest", *options, *arguments, env=variables, status=status)
    return {
        case.get("name"): (case[0].tag, case[0].text) if len(case) else ("passed", "")
        for case in ElementTree.parse("results.xml").iter("testcase")
    }


def test_a_leak_fails_at_its_line_and_the_rest_behaves_as_usual():
    script(
        """
        def pytest_addoption(parser):
            parser.addoption("--size", type=int)
        """,
        "conftest.py",
    )
    tests = script(
        """
        import pytest

        @pytest.fixture
        def kept():
            with open("setups", "a") as file:
                file.write("x")
            return []

        def test_plain(tmp_path):
            (tmp_path / "mine").touch()

        @pytest.mark.memcreep(epochs=6, calls=2)
        @pytest.mark.parametrize("keep", [True, False])
        def test_step(kept, keep, request):
            batch = [b"x" * request.config.getoption("size")]  # grows
            batch.append(batch)
            if keep:
                kept.append(batch)

        @pytest.mark.memcreep
        def test_wrong():
            print("said so")
            assert 1 + 1 == 3

        @pytest.mark.memcreep
        def test_skips_itself():
            pytest.skip("no GPU")

        @pytest.mark.memcreep
        @pytest.mark.skipif("pytest is not None", reason="marked")
        def test_marked_to_skip():
            pass

        @pytest.mark.memcreep(epochs=2)
        def test_too_short():
            pass

        @pytest.mark.memcreep(epoch=8)
        def test_misspelt():
            pass
        """,
        "test_model.py",
    )
    results = run_pytest("--size=2097152", "--basetemp=base", status=1)
    expected = {
        "test_plain": ("passed", ""),
        "test_step[True]": ("failure", f"test_model.py:{marked_line(tests)}"),
        "test_step[False]": ("passed", ""),
        "test_wrong": ("failure", "assert (1 + 1) == 3"),
        "test_skips_itself": ("skipped", "no GPU"),
        "test_marked_to_skip": ("skipped", "marked"),
        "test_too_short": ("failure", "epochs must be a whole number from 5 up"),
        "test_misspelt": ("failure", "only these keywords: epochs"),
    }
    assert {name: outcome for name, (outcome, _) in results.items()} == {name: o for name, (o, _) in expected.items()}
    for name, (_, words) in expected.items():
        assert words in results[name][1]
    assert "said so" in results["test_wrong"][1]
    assert Path("setups").read_text() == "xx"
    assert list(Path("base").glob("*/mine"))
    (kept,) = Path().glob("memcreep-pytest-*")
    assert str(kept) in results["test_step[True]"][1]
    assert round(report(kept / "recording")["findings"][0]["bytes_per_epoch"] / (1 << 20)) == 4


LIMITS = """
    import os, signal, unittest
    import pytest

    kept = []

    @pytest.mark.memcreep(epochs=6, max_growth="8MiB")
    class TestAllowed(unittest.TestCase):
        def test_within_its_limit(self):
            kept.append(b"x" * (2 << 20))

    @pytest.mark.memcreep(epochs=6, max_peak="1MiB")
    def test_peak():
        pass

    @pytest.mark.memcreep
    def test_killed():
        os.kill(os.getpid(), signal.SIGKILL)
"""


def test_limits_and_a_killed_test_under_xdist():
    script(LIMITS, "test_limits.py")
    results = run_pytest("-p", "xdist", "-n", "1", status=1)
    assert results["test_within_its_limit"][0] == "passed"
    assert results["test_peak"][0] == results["test_killed"][0] == "failure"
    assert re.search("peak", results["test_peak"][1])
    assert "ended with status -9" in results["test_killed"][1]


def test_the_marker_can_be_switched_off():
    script(LIMITS, "test_limits.py")
    assert run_pytest("--no-memcreep", "-k", "peak", status=0) == {"test_peak": ("passed", "")}
