"""Shrinks each batch in place to its first image and keeps that. The hole behind it is too small for the next batch."""

from __future__ import annotations

import fashion
import numpy as np
import torch

options = fashion.options(__doc__)
images, labels = fashion.load(4096)
learner = fashion.Learner()
thumbnails: list[object] = []

for _ in fashion.epochs(options.epochs):
    batches = [np.array(batch.numpy()) for batch in images.split(32)]
    for batch, targets in zip(batches, labels.split(32)):
        learner.step(torch.tensor(batch), targets)
    for batch in batches:
        if options.fixed:
            thumbnails.append(batch[0, :196].copy())
        else:
            batch.resize(196, refcheck=False)
            thumbnails.append(batch)
    del batches, batch
