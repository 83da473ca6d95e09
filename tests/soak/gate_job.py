"""Eight short epochs of PyTorch in a process of over 300 MB. Usage: gate_job.py SEED WORKERS LEAK_BLOCK_BYTES

It keeps 1 MiB an epoch in tensors of LEAK_BLOCK_BYTES, or nothing if that is 0.
"""

import sys

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

seed, workers, block_bytes = map(int, sys.argv[1:])
torch.manual_seed(seed)
torch.set_num_threads(1)
images = torch.ones(72_000, 784)
images[:512].uniform_()
data = TensorDataset(images[:512], torch.randint(10, (512,)))
loader = DataLoader(data, batch_size=64, shuffle=True, num_workers=workers)
model = nn.Sequential(nn.Linear(784, 128), nn.ReLU(), nn.Linear(128, 10))
optimizer = torch.optim.Adam(model.parameters())
kept, losses = [], []

for epoch in range(1, 9):
    print(f"Epoch {epoch}/8")
    for step, (x, y) in enumerate(loader):
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(x), y)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
        blocks = (1 << 20) // block_bytes if block_bytes else 0
        for _ in range(step, blocks, len(loader)):
            kept.append(torch.ones(block_bytes // 4))  # grows
    with torch.no_grad():
        print(f"accuracy {(model(data.tensors[0]).argmax(1) == data.tensors[1]).float().mean():.3f}")
