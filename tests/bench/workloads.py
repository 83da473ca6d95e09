"""Usage: workloads.py mlp|cnn|transformer|torch|objects [COUNT]    The Python work that overhead.py times."""

import sys
from pathlib import Path

EPOCHS = 3


def build_objects():
    for i in range(int(sys.argv[2]) if len(sys.argv) > 2 else 6_000_000):
        record = {"pair": [i, i + 1], "name": str(i)}
    return record


def train(kind):
    sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "examples"))
    import fashion
    import torch
    from torch import nn
    from torch.utils.data import DataLoader, TensorDataset

    torch.manual_seed(0)
    torch.set_num_threads(1)
    if kind == "mlp":
        count, workers = 60_000, 0
        layers = [nn.Linear(fashion.PIXELS, 256), nn.ReLU(), nn.Linear(256, 128), nn.ReLU(), nn.Linear(128, 10)]
    elif kind == "cnn":
        count, workers = 16_000, 2
        layers = [nn.Unflatten(1, (1, 28, 28)), nn.Conv2d(1, 32, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Conv2d(32, 64, 3)]
        layers += [nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(1600, 10)]
    else:
        count, workers = 4000, 2
        encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(128, 4, 256, batch_first=True), 2)
        layers = [nn.Unflatten(1, (28, 28)), nn.Linear(28, 128), encoder, nn.Flatten(), nn.Linear(28 * 128, 10)]
    learner = fashion.Learner(nn.Sequential(*layers))
    learner.optimizer = torch.optim.Adam(learner.model.parameters())
    loader = DataLoader(TensorDataset(*fashion.load(count)), batch_size=64, shuffle=True, num_workers=workers)
    for _ in fashion.epochs(EPOCHS):
        for batch in loader:
            learner.step(*batch)


if __name__ == "__main__":
    if sys.argv[1] == "objects":
        build_objects()
    elif sys.argv[1] == "torch":
        __import__("torch")
    else:
        train(sys.argv[1])
