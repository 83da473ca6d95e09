import html
import os
import sys
from pathlib import Path

import nbformat
import pytest
from harness import memcreep, report
from nbclient import NotebookClient

TRAIN = """\
for epoch in memcreep.epochs(range(10)):
    scores = numpy.ones(1 << 20)  # <b>grows</b>
    if LEAKS:
        history.append(scores)
"""


@pytest.fixture(autouse=True)
def _kernel(monkeypatch):
    memcreep("kernel", "install", "--python", sys.executable, "--prefix", "prefix")
    monkeypatch.setenv("JUPYTER_PATH", os.path.abspath("prefix/share/jupyter"))
    for name in ("IPYTHONDIR", "JUPYTER_RUNTIME_DIR"):
        monkeypatch.setenv(name, os.path.abspath(name.lower()))


def run_cells(*sources, **options):
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(source) for source in sources])
    return NotebookClient(notebook, kernel_name="memcreep", startup_timeout=180, **options).execute().cells


def train(leaks):
    cells = run_cells(f"import memcreep, numpy\nLEAKS, history = {leaks}, []", "\n\n" + TRAIN, "memcreep.load()")
    (recording,) = Path().glob("memcreep-*")
    return cells[-1].outputs[0].data, report(recording)


def test_a_finding_shows_the_cell_and_its_line():
    shown, afterwards = train(leaks=True)
    site = afterwards["findings"][0]["site"]
    assert (Path(site["file"]).name, site["line"]) == ("cell-2.py", 2)
    assert site["source"] == TRAIN.splitlines()[1].strip()
    assert shown["text/plain"].startswith("GROWING")
    assert "cell-2.py:2" in shown["text/plain"]
    assert site["source"] in shown["text/plain"]
    frame, _, page = shown["text/html"].partition("srcdoc=")
    assert 'sandbox="allow-scripts"' in frame
    assert "cell-2.py" in page
    assert "<b>grows" not in html.unescape(page)


def test_without_the_leak_it_is_healthy():
    shown, afterwards = train(leaks=False)
    assert shown["text/plain"].startswith("HEALTHY")
    assert afterwards["verdict"] == "healthy"


def test_the_kernel_is_otherwise_the_usual_one():
    Path("beside.py").write_text("VALUE = 7")
    cells = run_cells(
        "import beside, importlib.util\nprint(beside.VALUE, importlib.util.find_spec('_marks'))",
        "import time; time.sleep(600)",
        "1 / 0",
        timeout_func=lambda cell: 3 if "sleep" in cell.source else 180,
        interrupt_on_timeout=True,
        allow_errors=True,
    )
    assert cells[0].outputs[0].text == "7 None\n"
    assert cells[1].outputs[0].ename == "KeyboardInterrupt"
    assert "In[3]" in "".join(cells[2].outputs[0].traceback)
