"""Reads its images through numpy.memmap. RES climbs, but it is page cache. --fixed only makes `top` look better."""

import tempfile

import fashion
import numpy as np
import torch

options = fashion.options(__doc__)
images, labels = fashion.load()
learner = fashion.Learner()

# Not /tmp, which on many systems is itself memory.
with tempfile.NamedTemporaryFile(suffix=".images", dir="/var/tmp") as file:
    for _ in range(options.epochs):
        file.write(images.numpy().tobytes())
    file.flush()
    shards = np.memmap(file.name, np.float32, "r", shape=(options.epochs, *images.shape))  # blamed
    for epoch in fashion.epochs(options.epochs):
        if options.fixed:
            shard = np.fromfile(file.name, np.float32, images.numel(), offset=(epoch - 1) * images.numel() * 4)
        else:
            shard = shards[epoch - 1]
        learner.train(torch.tensor(shard).view_as(images), labels)
