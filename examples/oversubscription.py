"""Uses a thread count that was meant for a machine eight times the size."""

import os
import time

import fashion
import torch
from torch import nn

options = fashion.options(__doc__)
torch.set_num_threads(1 if options.fixed else 8 * len(os.sched_getaffinity(0)))
images, labels = fashion.load(32)
layers = nn.Unflatten(1, (1, 28, 28)), nn.Conv2d(1, 16, 3), nn.ReLU(), nn.Conv2d(16, 10, 3), nn.AdaptiveAvgPool2d(1)
learner = fashion.Learner(nn.Sequential(*layers, nn.Flatten()))

for _ in fashion.epochs(options.epochs):
    deadline = time.monotonic() + 0.4  # A step can take many times longer than it should.
    while time.monotonic() < deadline:
        learner.step(images, labels)
