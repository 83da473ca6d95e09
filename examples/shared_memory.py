"""Keeps one image of every batch. It is a view, so the whole batch stays in the workers' shared memory."""

import fashion
from torch.utils.data import DataLoader, TensorDataset

options = fashion.options(__doc__)
loader = DataLoader(TensorDataset(*fashion.load()), batch_size=256, num_workers=2, persistent_workers=True)
learner = fashion.Learner()
gallery = []

for _ in fashion.epochs(options.epochs):
    for images, labels in loader:  # blamed
        learner.step(images, labels)
        gallery.append(images[0].clone() if options.fixed else images[0])
