"""The script that Jupyter starts: `python _kernel_start.py SHIM -f CONNECTION_FILE`."""

from __future__ import annotations

import importlib.util
import itertools
import os
import sys
from pathlib import Path
from typing import Any


def _restart_watched(shim: str) -> None:
    """Jupyter signals the process that it started, so the kernel stays that process, with no wrapper around it."""
    preloaded = os.environ.get("LD_PRELOAD", "")
    if not preloaded.startswith(shim):
        preload = f"{shim}:{preloaded}" if preloaded else shim
        os.execve(sys.executable, [sys.executable, *sys.argv], {**os.environ, "LD_PRELOAD": preload})


def _keep_cell(directory: Path, number: int, code: str) -> str:
    directory.mkdir(exist_ok=True)
    content = code.encode(errors="replace")
    # Code that a front end runs silently has the number of the next cell.
    names = itertools.chain([f"cell-{number}.py"], (f"cell-{number}-{copy}.py" for copy in itertools.count(2)))
    path = next(p for p in map(directory.joinpath, names) if not p.exists() or p.read_bytes() == content)
    path.write_bytes(content)
    # A file that is newer than the job is taken for edited, and is not quoted. This one never changes.
    os.utime(path, (0, 0))
    return str(path)


def _keep_cells(compiler: Any, directory: Path) -> None:
    """Compiles each cell from a file in the recording, so that a finding can name the cell and quote its line."""
    usual_name = compiler.get_code_name

    def name(raw_code: str, transformed_code: str, number: int) -> Any:
        try:
            return _keep_cell(directory, number, transformed_code)  # Its lines are the ones that are compiled.
        except OSError:
            return usual_name(raw_code, transformed_code, number)

    compiler.get_code_name = name


def main() -> None:
    _restart_watched(sys.argv[1])
    del sys.argv[1]
    # As a script this has its own directory on the path, where keras.py would hide Keras.
    package = Path(__file__).absolute().parent
    sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != package.resolve()]
    if importlib.util.find_spec("memcreep") is None:
        sys.path.append(str(package.parent))

    from ipykernel.kernelapp import IPKernelApp

    app = IPKernelApp.instance()
    app.initialize()
    if "MEMCREEP_LEDGERS" in os.environ:
        _keep_cells(app.shell.compile, Path(os.environ["MEMCREEP_OUTPUT"], f"cells-{os.getpid()}"))
    app.start()


if __name__ == "__main__":
    main()
