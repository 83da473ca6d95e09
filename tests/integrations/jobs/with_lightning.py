"""Usage: with_lightning.py leak|healthy EPOCHS"""

import sys
import time

import lightning
import torch
from lightning.pytorch.loggers import TensorBoardLogger
from memcreep.lightning import MemcreepCallback

LEAKS, EPOCHS = sys.argv[1] == "leak", int(sys.argv[2])


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(16, 8192)
        self.outputs = []

    def training_step(self, batch):
        output = self.layer(batch)  # grows
        if LEAKS:
            self.outputs.append(output.detach())
        return output.square().mean()

    def validation_step(self, batch):
        if self.current_epoch == 3:
            everything = torch.ones(100 << 20)
            time.sleep(0.5)
            del everything

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.01)


def batches(count):
    return torch.utils.data.DataLoader(torch.randn(32 * count, 16), batch_size=32)


trainer = lightning.Trainer(max_epochs=EPOCHS, logger=TensorBoardLogger("logs"), callbacks=[MemcreepCallback()])
trainer.fit(Model(), batches(80 // EPOCHS), batches(1))
