#!/usr/bin/python3
"""Times the HTML report of 1,000 epochs and 64 processes in Chromium. Fails if it is over 5 MB or takes over 2 s."""

import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))
from browser import open_browser
from harness import BUILD

# Milliseconds from the start of loading until the frame after a script has been painted, and for the script alone.
PAINTED = """
    const begin = performance.now();
    %s;
    requestAnimationFrame(() => setTimeout(() => arguments[0]([performance.now(), performance.now() - begin])));
"""

with tempfile.TemporaryDirectory() as directory, open_browser() as browser:
    page = Path(directory, "large.html")
    subprocess.run([BUILD / "tests" / "bench" / "large_page", page], check=True)
    loads, picks = [], []
    for _ in range(3):
        browser.get(page.as_uri())
        loads.append(browser.execute_async_script(PAINTED % "")[0])
        picks.append(browser.execute_async_script(PAINTED % "choose({ from: 400 })")[1])
    print(f"usable after {statistics.median(loads):.0f} ms; picking an epoch takes {statistics.median(picks):.0f} ms")
    sys.exit(page.stat().st_size > 5e6 or statistics.median(loads) > 2000)
