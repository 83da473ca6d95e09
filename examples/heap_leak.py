"""Keeps every batch's hidden features for a plot that is never drawn: 8192 x 512 floats, 16 MiB, an epoch."""

import fashion
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

options = fashion.options(__doc__)
loader = DataLoader(TensorDataset(*fashion.load(8192)), batch_size=512, shuffle=True, num_workers=2)
encoder = nn.Sequential(nn.Linear(fashion.PIXELS, 32), nn.ReLU(), nn.Linear(32, 512))
head = nn.Linear(512, 10)
optimizer = torch.optim.Adam([*encoder.parameters(), *head.parameters()])
outputs = []

for _ in fashion.epochs(options.epochs):
    for images, labels in loader:
        features = encoder(images)  # blamed
        loss = nn.functional.cross_entropy(head(features), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        outputs.append(features.mean().item() if options.fixed else features.detach())
    print(f"loss {loss.item():.3f}")
