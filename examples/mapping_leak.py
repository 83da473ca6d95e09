"""Stages each shuffled epoch in a fresh anonymous mapping, and keeps the old ones."""

from __future__ import annotations

import mmap

import fashion
import torch

options = fashion.options(__doc__)
images, labels = fashion.load()
learner = fashion.Learner()
buffers: list[mmap.mmap] = []

for _ in fashion.epochs(options.epochs):
    if not (options.fixed and buffers):
        buffers.append(mmap.mmap(-1, images.numel() * 4, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS))  # blamed
    staged = torch.frombuffer(buffers[-1], dtype=torch.float32).view_as(images)
    order = torch.randperm(len(labels))
    learner.train(torch.index_select(images, 0, order, out=staged), labels[order])
