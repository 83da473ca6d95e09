"""For Lightning: `Trainer(callbacks=[MemcreepCallback()])`."""

from __future__ import annotations

import importlib.util
import sys
from typing import TYPE_CHECKING, Any

from memcreep._pacer import Pacer

# Lightning comes under two names, and a Trainer takes only its own kind of callback.
if TYPE_CHECKING or "lightning" in sys.modules:
    from lightning.pytorch import Callback, Trainer
elif "pytorch_lightning" in sys.modules or importlib.util.find_spec("lightning") is None:
    from pytorch_lightning import Callback, Trainer
else:
    from lightning.pytorch import Callback, Trainer


class MemcreepCallback(Callback):
    """Marks epochs and phases, and sends the total and the growth to the trainer's loggers.

    With `every_n_steps`, or in a job of one epoch, a stretch of optimizer steps counts as an epoch.
    """

    def __init__(self, every_n_steps: int | None = None) -> None:
        self._pacer = Pacer(every_n_steps)

    def on_train_start(self, trainer: Trainer, *_: Any, **__: Any) -> None:
        per_epoch = trainer.num_training_batches / trainer.accumulate_grad_batches
        ends_early = 0 < trainer.max_steps <= per_epoch
        self._pacer.start(trainer.max_epochs == 1 or ends_early, trainer.max_steps if ends_early else per_epoch)

    def on_train_epoch_start(self, trainer: Trainer, *_: Any, **__: Any) -> None:
        self._pacer.enter("train")
        if self._pacer.begin_epoch(trainer.current_epoch):
            self._log(trainer)

    def on_train_batch_start(self, trainer: Trainer, *_: Any, **__: Any) -> None:
        if self._pacer.begin_step(trainer.global_step):
            self._log(trainer)

    def on_validation_start(self, *_: Any, **__: Any) -> None:
        self._pacer.enter("validation")

    def on_test_start(self, *_: Any, **__: Any) -> None:
        self._pacer.enter("test")

    def on_predict_start(self, *_: Any, **__: Any) -> None:
        self._pacer.enter("predict")

    def on_save_checkpoint(self, *_: Any, **__: Any) -> None:
        self._pacer.enter("checkpoint")

    def teardown(self, *_: Any, **__: Any) -> None:
        self._pacer.enter("")

    def _log(self, trainer: Trainer) -> None:
        figures = self._pacer.figures() if trainer.is_global_zero and trainer.loggers else {}
        if figures:
            for logger in trainer.loggers:
                logger.log_metrics(figures, step=trainer.global_step)
