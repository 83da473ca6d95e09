"""Begins to use mirrored images in epoch 4, and makes them then. --fixed mirrors each batch as it is used."""

import fashion

options = fashion.options(__doc__)
images, labels = fashion.load(12288)
learner = fashion.Learner()
mirrored = images

for epoch in fashion.epochs(options.epochs):
    if epoch == 4 and not options.fixed:
        mirrored = images.flip(1)  # blamed
    for batch, targets in zip(mirrored.split(512), labels.split(512)):
        learner.step(batch.flip(1) if options.fixed and epoch >= 4 else batch, targets)
