"""Replays the latest four epochs' images. Memory climbs until that buffer is full. --fixed keeps only one."""

from __future__ import annotations

from collections import deque

import fashion
import torch

options = fashion.options(__doc__)
images, labels = fashion.load(4096)
learner = fashion.Learner()
replay: deque[torch.Tensor] = deque(maxlen=1 if options.fixed else 4)

for _ in fashion.epochs(options.epochs):
    replay.append(torch.randn_like(images).mul_(0.1).add_(images))  # blamed
    learner.train(replay[0], labels)
