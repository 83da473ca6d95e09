"""Files a small dict for every prediction under its image, and never forgets the old ones."""

from __future__ import annotations

import fashion

options = fashion.options(__doc__)
images, labels = fashion.load(8192)
learner = fashion.Learner()
history: list[list[object]] = [[] for _ in labels]

for epoch in fashion.epochs(options.epochs):
    learner.train(images, labels)
    for records, scores in zip(history, learner.model(images).detach()):
        if options.fixed:
            records.clear()
        records.append({"epoch": epoch, "scores": [(c, s) for c, s in enumerate(scores.tolist())]})  # blamed
