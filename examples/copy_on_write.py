"""Holds the images as Python lists. Forked workers read a further shard each epoch, and so copy it."""

from __future__ import annotations

import fashion
import torch
from torch.utils.data import DataLoader, Dataset

SHARD = 256


class Images(Dataset):
    def __init__(self, count: int, as_array: bool) -> None:
        images, self.labels = fashion.load(count)
        self.images = images.numpy() if as_array else images.tolist()  # blamed

    def __getitem__(self, index: int) -> tuple[torch.Tensor, torch.Tensor]:
        return torch.tensor([pixel for pixel in self.images[index]]), self.labels[index]  # noqa: C416


options = fashion.options(__doc__)
shard = list(range(SHARD))
dataset = Images(SHARD * options.epochs, as_array=options.fixed)
loader = DataLoader(
    dataset, batch_size=64, sampler=shard, num_workers=2, persistent_workers=True, multiprocessing_context="fork"
)
learner = fashion.Learner()

for epoch in fashion.epochs(options.epochs):
    shard[:] = range((epoch - 1) * SHARD, epoch * SHARD)
    for batch in loader:
        learner.step(*batch)
