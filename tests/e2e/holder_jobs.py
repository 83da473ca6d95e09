"""Jobs that leak until a test has seen who holds their memory, so that no test depends on a machine's speed."""

import contextlib
import json
import subprocess
import textwrap
import time
from pathlib import Path

from harness import MEMCREEP, PYTHON, TIMEOUT, environment, marked_line, memcreep, report, script

# Blocks of this size are all sampled.
FLAGS = ["--sample-bytes", "64k"]
SIZE = 192 << 10


def leaking(step, before="", setup="", imports="", steps=400, name="job.py"):
    """Writes a script whose main() does `setup`, and then `step` until there is a file called `stop`."""

    def indented(text, depth):
        return textwrap.indent(textwrap.dedent(text).strip("\n"), "    " * depth)

    parts = [
        f"import collections, functools, itertools, os, queue, sys, time, types\n{imports}\nN = {SIZE}",
        textwrap.dedent(before),
        f"def main():\n{indented(setup, 1)}\n    for step in range({steps}):\n        print('step', step)",
        indented(step, 2),
        "        if step == 0:\n            open('started', 'w').close()",
        "        time.sleep(0.05)\n        if os.path.exists('stop'):\n            break",
        "if __name__ == '__main__':\n    main()\n",
    ]
    return script("\n".join(parts), name)


def leaking_after_the_script():
    """A job whose script ends at once, and leaves a thread to fill the global `kept`."""
    job = leaking("kept.append(b'x' * 4 * N)  # grows", "kept = []", imports="import threading")
    return script(job.read_text().replace("    main()", "    threading.Thread(target=main).start()"))


@contextlib.contextmanager
def running(job, python=PYTHON, flags=FLAGS, env=None, status=0):
    Path("stop").unlink(missing_ok=True)
    command = [MEMCREEP, "run", "-o", "recording", *flags, "--", python, job]
    with open("log", "w") as log:
        process = subprocess.Popen(command, env=environment(**(env or {})), stdout=log, stderr=log)
    try:
        yield process
    finally:
        Path("stop").touch()
        assert process.wait(TIMEOUT) == status, Path("log").read_text()[-3000:]


def record_until(condition, job, **options):
    """The job's report, once `condition` holds for it or the job has run out of steps."""
    with running(job, **options) as process:
        while process.poll() is None:
            time.sleep(0.4)
            done = memcreep("report", "recording", "--format", "json", status=None)
            if done.returncode == 0 and condition(json.loads(done.stdout)):
                break
    return report("recording")


def finding_at(result, job, marker="grows"):
    line = marked_line(job, marker)
    at_line = (
        f for f in result["findings"] if f["site"] and (f["site"]["file"], f["site"]["line"]) == (str(job), line)
    )
    return next(at_line, None)


def record_until_named(job, markers=("grows",), **options):
    """The report, and the finding at each marked line."""

    def is_named(finding):
        return finding and finding["growing"] and finding["held_by"] and finding["held_by"][0]["kind"] != "unreached"

    result = record_until(lambda result: all(is_named(finding_at(result, job, m)) for m in markers), job, **options)
    return result, [finding_at(result, job, marker) for marker in markers]


def paths(finding):
    return [holder["path"] for holder in finding["held_by"]]


def record_shapes(shapes, before="", imports="", **options):
    """Runs one job with all the shapes, each `name: (setup, step, ...)`, and returns each one's finding."""
    setup = "\n".join(shape[0] for shape in shapes.values())
    step = "\n".join(shape[1] + f"  # {name}" * (f"# {name}" not in before) for name, shape in shapes.items())
    job = leaking(step, before, setup, imports)
    return dict(zip(shapes, record_until_named(job, list(shapes), **options)[1], strict=True))


def assert_shapes_are_named(shapes, findings):
    """A shape ends with the path and the type that are expected."""
    seen = {
        name: finding and [(holder["path"], holder["type"], holder["certain"]) for holder in finding["held_by"]]
        for name, finding in findings.items()
    }
    assert seen == {name: [(f"job.py{shape[-2]}", shape[-1], True)] for name, shape in shapes.items()}


PLAIN_CLASSES = """
    HISTORY = []

    class Meter:
        instances = []
        def __init__(self):
            self.values = []

    class Slotted:
        __slots__ = ("first", "kept")

    def make_hook():
        seen = []
        def hook(value):
            seen.append(value)
        return hook

    def collect():
        gathered = []
        while True:
            gathered.append((yield))

    @functools.lru_cache(maxsize=None)
    def decode(key):
        return b"x" * N  # cache

    def batches():
        while True:
            yield b"x" * N  # cycle

    def fail():
        batch = b"x" * N  # traceback
        raise ValueError(len(batch))

    def attempt(errors):
        try:
            fail()
        except ValueError as error:
            errors.append(error)
"""

# They need only the standard library, and run on every version.
PLAIN_SHAPES = {
    "local": ("outputs = []", "outputs.append(b'x' * N)", " main(): outputs", "list"),
    "global": ("", "HISTORY.append(bytearray(b'x') * N)", ": HISTORY", "list"),
    "attribute": ("meters = [None, Meter()]", "meters[1].values.append('x' * N)", " main(): meters[1].values", "list"),
    "class": ("", "Meter.instances.append(b'x' * N)", ": Meter.instances", "list"),
    "slot": (
        "slotted = Slotted(); slotted.kept = {}",
        "slotted.kept[step] = b'x' * N",
        " main(): slotted.kept",
        "dict",
    ),
    "key": ("logs = {'a': 1, 'val': []}", "logs['val'].append(b'x' * N)", ' main(): logs["val"]', "list"),
    "set": ("unique = set()", "unique.add(bytes([step % 256, step // 256]) * (N // 2))", " main(): unique", "set"),
    "deque": ("ring = collections.deque()", "ring.append((step, b'x' * N))", " main(): ring", "collections.deque"),
    "closure": ("hook = make_hook()", "hook(b'x' * N)", " main(): hook.<locals>.seen", "list"),
    "generator": ("sink = collect(); next(sink)", "sink.send(b'x' * N)", " main(): sink.<locals>.gathered", "list"),
    "queue": ("backlog = queue.Queue()", "backlog.put(b'x' * N)", " main(): backlog.queue", "collections.deque"),
    "cache": ("", "decode(step)", ": decode", "functools._lru_cache_wrapper"),
    "cycle": ("endless = itertools.cycle(batches())", "next(endless)", " main(): endless", "itertools.cycle"),
    "traceback": ("errors = []", "attempt(errors)", " main(): errors", "list"),
}
