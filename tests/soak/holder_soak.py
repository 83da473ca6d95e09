#!/usr/bin/python3
"""How often the holder is named rightly, in generated jobs whose leak lies behind a random chain of objects.

Usage: holder_soak.py [JOBS [FIRST-SEED [PYTHON]]]    90% must be named, and under 2% named wrongly with `certain`.
"""

import os
import random
import shutil
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))
from harness import PYTHON, record
from holder_jobs import finding_at, leaking

CLASSES = """
    class Plain:
        def __init__(self, name, value):
            self.step, self.options = 0, {"lr": [0.1]}
            setattr(self, name, value)

    def slotted(name, value):
        made = type("Slotted", (), {"__slots__": ("step", name)})()
        setattr(made, name, value)
        return made

    def closure(inner):
        return lambda: inner

    def generator(held):
        yield

    def started(value):
        made = generator(value)
        next(made)
        return made

    class Record:
        def __init__(self, value):
            self.value = value
"""
NAMES = ["history", "state", "model", "meter", "store", "hooks", "buffers", "stats", "trainer", "results"]

# How to wrap a value, how to get it back, and how memcreep should write that step.
HOPS = [
    ("Plain('{name}', {0})", "{0}.{name}", ".{name}"),
    ("slotted('{name}', {0})", "{0}.{name}", ".{name}"),
    ("types.SimpleNamespace({name}={0})", "{0}.{name}", ".{name}"),
    ("{{'other': [1], '{name}': {0}}}", "{0}['{name}']", '["{name}"]'),
    ("collections.defaultdict(list, {name}={0})", "{0}['{name}']", '["{name}"]'),
    ("collections.OrderedDict({name}={0})", "{0}['{name}']", '["{name}"]'),
    ("[[], None, {0}]", "{0}[2]", "[2]"),
    ("(0, {0})", "{0}[1]", "[1]"),
    ("collections.deque([0, {0}])", "{0}[1]", "[1]"),
    ("closure({0})", "{0}()", ".<locals>.inner"),
    ("started({0})", "{0}.gi_frame.f_locals['held']", ".<locals>.held"),
]
CONTAINERS = [
    ("[]", "{0}.append({1})"),
    ("collections.deque()", "{0}.append({1})"),
    ("{{}}", "{0}[step] = {1}"),
    ("collections.OrderedDict()", "{0}['sample %d' % step] = {1}"),
    ("set()", "{0}.add(Record({1}))"),
]
ITEMS = ["{0}", "(step, {0})", "{{'output': {0}}}", "Record({0})", "[Record({0})]", "closure({0})"]
PAYLOADS = [
    "b'x' * 4 * N",
    "bytearray(b'x') * (4 * N)",
    "numpy.ones(N // 2)",
    "numpy.ones((N // 4, 2))[:3]",
    "[float(n) for n in range(N // 8)]",
    "torch.ones(N)",
    "torch.ones(N).numpy()",
    "torch.ones(N // 4, 4)[0]",
]


def generate(seed):
    """Writes a job, and returns it with the path that is right."""
    choose = random.Random(seed).choice
    made, add = choose(CONTAINERS)
    made, root = made.format(), choose(NAMES)
    chain = [(choose(HOPS), choose(NAMES)) for _ in range(choose(range(5)))]
    access = path = root
    for (_, get, written), name in chain:
        access, path = get.format(access, name=name), path + written.format(name=name)
    for (wrap, _, _), name in reversed(chain):
        made = wrap.format(made, name=name)
    payload = choose(PAYLOADS)
    # Decoys: a twin that stays empty, a ring of as much as a few steps leak, and a data set.
    setup = f"{root} = {made}\ntwin = {made}\nring = collections.deque(maxlen=4)\ndata = list(map(str, range(50_000)))"
    step = f"made = {payload}  # grows\n{add.format(access, choose(ITEMS).format('made'))}\nring.append({payload})"
    is_global = choose([False, True])
    imports = "import numpy" + ", torch" * ("torch" in payload)
    job = leaking(step, CLASSES, f"global {root}\n" * is_global + setup, imports, steps=80)
    return job, f"job.py{'' if is_global else ' main()'}: {path}"


count, first, python = [*sys.argv[1:], *[60, 0, PYTHON][len(sys.argv) - 1 :]]
count, named, wrong = int(count), 0, 0
for seed in range(int(first), int(first) + count):
    directory = tempfile.mkdtemp(prefix="memcreep-holder-")
    os.chdir(directory)
    job, right = generate(seed)
    holders = (finding_at(record(python, job), job) or {}).get("held_by", [])
    is_wrong = any(holder["certain"] and holder["path"] != right for holder in holders)
    is_named = bool(holders) and holders[0]["path"] == right
    named, wrong = named + is_named, wrong + is_wrong
    if is_named and not is_wrong:
        shutil.rmtree(directory)
    else:
        print(f"seed {seed}: {[holder['path'] for holder in holders]}, not {right}; kept in {directory}", flush=True)
print(f"of {count} jobs, {named} were named, and {wrong} named wrongly with certainty")
sys.exit(0 if named >= 0.9 * count and wrong < 0.02 * count else 1)
