"""Enlarges all the validation images before scoring any of them. Nothing grows, but each epoch has a tall peak."""

import fashion
import torch
from torch import nn


def enlarge(batch: torch.Tensor) -> torch.Tensor:
    return nn.functional.interpolate(batch.view(-1, 1, 28, 28), size=(280, 280))  # blamed


options = fashion.options(__doc__)
images, labels = fashion.load()
learner = fashion.Learner()

for _ in fashion.epochs(options.epochs):
    learner.train(images, labels)
    enlarged = map(enlarge, images[:640].split(128))
    print(f"brightness {sum(batch.mean() for batch in (enlarged if options.fixed else list(enlarged))) / 5:.3f}")
