"""Usage: unedited.py lightning|huggingface|keras EPOCHS [MIB]

Trains for 80 steps with the framework's own output, and knows nothing of memcreep. The model keeps MIB at each
step.
"""

import sys
import time

import torch

FRAMEWORK, EPOCHS = sys.argv[1], int(sys.argv[2])
rows = torch.ones(80 // EPOCHS, 4)
MIB = int(sys.argv[3]) if len(sys.argv) > 3 else 0


def work(model):
    model.seen.append(torch.ones(MIB << 18))  # grows
    time.sleep(0.15)


class Net(torch.nn.Linear):
    def __init__(self, *shape):
        super().__init__(*shape)
        self.seen = []

    def forward(self, x):
        work(self)
        return {"loss": super().forward(x).square().mean()}


def with_lightning():
    import lightning
    from lightning.pytorch.callbacks import RichProgressBar

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.net = Net(4, 1)

        def training_step(self, batch):
            return self.net(batch)["loss"]

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), lr=0.01)

    trainer = lightning.Trainer(
        max_epochs=EPOCHS, logger=False, enable_checkpointing=False, callbacks=[RichProgressBar()]
    )
    trainer.fit(Model(), torch.utils.data.DataLoader(rows))


def with_huggingface():
    from transformers import Trainer, TrainingArguments

    arguments = TrainingArguments(
        "out", num_train_epochs=EPOCHS, per_device_train_batch_size=1, logging_steps=5, report_to="none", use_cpu=True
    )
    Trainer(Net(4, 1), arguments, train_dataset=[{"x": row} for row in rows]).train()


def with_keras():
    import keras

    model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    pause = keras.callbacks.LambdaCallback(on_train_batch_begin=lambda batch, logs: work(pause))
    pause.seen = []
    model.fit(rows, rows[:, :1], batch_size=1, epochs=EPOCHS, callbacks=[pause])


{"lightning": with_lightning, "huggingface": with_huggingface, "keras": with_keras}[FRAMEWORK]()
