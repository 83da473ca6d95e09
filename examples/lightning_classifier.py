"""The guide's job: a Lightning classifier whose callback keeps every batch's features for a plot at the end."""

from __future__ import annotations

from typing import Any

import fashion
import lightning
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


class Classifier(lightning.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.encoder = nn.Sequential(nn.Linear(fashion.PIXELS, 64), nn.ReLU(), nn.Linear(64, 1024))
        self.head = nn.Linear(1024, 10)

    def training_step(self, batch: list[torch.Tensor]) -> dict[str, torch.Tensor]:
        features = self.encoder(batch[0])
        return {"loss": nn.functional.cross_entropy(self.head(features), batch[1]), "features": features.detach()}

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters())


class EmbeddingPlot(lightning.Callback):
    def __init__(self) -> None:
        self.features: list[torch.Tensor] = []

    def on_train_epoch_start(self, *_: Any) -> None:
        pass

    def on_train_batch_end(self, trainer: Any, module: Any, outputs: Any, *_: Any) -> None:
        self.features.append(outputs["features"])


torch.set_num_threads(1)
loader = DataLoader(TensorDataset(*fashion.load(8192)), batch_size=256, shuffle=True)
trainer = lightning.Trainer(max_epochs=12, callbacks=[EmbeddingPlot()], logger=False, enable_checkpointing=False)
trainer.fit(Classifier(), loader)
