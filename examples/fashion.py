"""What the examples share: Fashion-MNIST, a small model, a training step and the command line.

Fashion-MNIST is by Han Xiao, Kashif Rasul and Roland Vollgraf of Zalando Research, under the MIT licence.
"""

from __future__ import annotations

import argparse
import gzip
import os
from pathlib import Path
from typing import Iterator

import torch
from torch import nn

DATA = Path(os.environ.get("FASHION_MNIST", "/usr/share/datasets/fashion-mnist"))
PIXELS = 28 * 28


def options(description: str | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--epochs", type=int, default=8)
    parser.add_argument("--fixed", action="store_true", help="apply the cure")
    torch.manual_seed(0)
    torch.set_num_threads(1)
    return parser.parse_args()


def epochs(count: int) -> Iterator[int]:
    for epoch in range(1, count + 1):
        print(f"Epoch {epoch}/{count}", flush=True)
        yield epoch


def load(count: int = 2048) -> tuple[torch.Tensor, torch.Tensor]:
    """The first `count` training images, flat and scaled to [0, 1], and their labels."""

    def read(name: str, header: int, size: int) -> torch.Tensor:
        with gzip.open(DATA / name) as file:
            return torch.frombuffer(bytearray(file.read(header + size)[header:]), dtype=torch.uint8)

    images = read("train-images-idx3-ubyte.gz", 16, count * PIXELS).view(count, PIXELS)
    return images.float().div_(255), read("train-labels-idx1-ubyte.gz", 8, count).long()


class Learner:
    def __init__(self, model: nn.Module | None = None) -> None:
        self.model = model or nn.Sequential(nn.Linear(PIXELS, 32), nn.ReLU(), nn.Linear(32, 10))
        self.optimizer = torch.optim.SGD(self.model.parameters(), lr=0.05)

    def step(self, images: torch.Tensor, labels: torch.Tensor) -> float:
        loss = nn.functional.cross_entropy(self.model(images), labels)
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
        return float(loss.item())

    def train(self, images: torch.Tensor, labels: torch.Tensor) -> None:
        for batch in zip(images.split(128), labels.split(128)):
            self.step(*batch)
