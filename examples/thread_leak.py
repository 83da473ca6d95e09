"""Starts a pool of threads each epoch to parse nested annotations, and never shuts it down."""

from __future__ import annotations

import json
import time
from multiprocessing.pool import ThreadPool

import fashion

ANNOTATION = "[" * 800 + "]" * 800


def parse(text: str) -> int:
    time.sleep(0.05)  # As if it were read over the network.
    return len(json.loads(text))


options = fashion.options(__doc__)
images, labels = fashion.load()
learner = fashion.Learner()
pools: list[ThreadPool] = []

for _ in fashion.epochs(options.epochs):
    if not (options.fixed and pools):
        pools.append(ThreadPool(48))  # blamed
    pools[-1].map(parse, [ANNOTATION] * 96, chunksize=1)
    learner.train(images, labels)
