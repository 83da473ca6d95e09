"""Writes each epoch's images into a buffer that has room for forty. --fixed makes room for one."""

from __future__ import annotations

import fashion
import numpy as np

options = fashion.options(__doc__)
images, labels = fashion.load(4096)
learner = fashion.Learner()
replay = np.zeros((1 if options.fixed else 40, *images.shape), np.float32)  # blamed

for count, _ in enumerate(fashion.epochs(options.epochs)):
    replay[count % len(replay)] = images.numpy()
    learner.train(images, labels)
