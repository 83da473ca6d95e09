"""Runs the commands in the manual's `console` blocks. As a script, it writes their output into the pages.

Usage, after tests/run-integrations.sh: build/integrations/bin/python tests/integrations/manual.py
"""

import os
import re
import shutil
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))
from harness import MEMCREEP, ROOT, execute

BLOCK = re.compile(r"(?<=```console\n).*?(?=```)", re.DOTALL)
GUIDE = ROOT / "docs/guide.md"
# The guide makes the recordings that the others read.
PAGES = [GUIDE, ROOT / "README.md", *sorted(set(ROOT.glob("docs/*.md")) - {GUIDE})]


def run_block(block):
    path = f"{MEMCREEP.parent}:{Path(sys.executable).parent}:{os.environ['PATH']}"
    text = ""
    for command in re.findall(r"^\$ (.*)", block, re.MULTILINE):
        done = execute("bash", "-c", f"exec 2>&1\n{command}", env={"PATH": path})
        text += f"$ {command}\n{done.stdout}".rstrip() + "\n"
    return text


def run_pages():
    """Each page's text with fresh output. The commands run in the current directory."""
    shutil.copy(ROOT / "examples/lightning_classifier.py", "train.py")
    shutil.copy(ROOT / "examples/fashion.py", ".")
    return {page: BLOCK.sub(lambda block: run_block(block[0]), page.read_text()) for page in PAGES}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        os.chdir(directory)
        for page, text in run_pages().items():
            page.write_text(text)
        browser = ["chromium", "--headless", "--no-sandbox", "--hide-scrollbars", "--window-size=1280,1000"]
        execute(*browser, f"--screenshot={ROOT}/docs/report.png", "report.html")
