"""For Keras: `model.fit(..., callbacks=[MemcreepCallback(), ...])`, before the callbacks that log."""

from __future__ import annotations

import math
from typing import Any

from keras.callbacks import Callback

from memcreep._marks import is_watched
from memcreep._pacer import GROWTH, TOTAL, Pacer


class MemcreepCallback(Callback):
    """Marks epochs and phases, and adds the total and the growth to the logs that later callbacks get.

    With `every_n_steps`, or in a job of one epoch, a stretch of batches counts as an epoch.
    """

    # Otherwise Keras would end every batch on the trainer's thread, which then has to wait for the device.
    async_safe = True

    def __init__(self, every_n_steps: int | None = None) -> None:
        super().__init__()
        self._pacer = Pacer(every_n_steps)
        self._earlier_steps = 0
        self._batch = -1
        self._marked: set[int] = set()  # Batches that began with a mark. Later ones may begin before these end.

    def on_train_begin(self, logs: Any = None) -> None:
        self._earlier_steps, self._batch = 0, -1
        self._pacer.start(self.params.get("epochs") == 1, self.params.get("steps"))

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self._earlier_steps += self._batch + 1
        self._batch = -1
        self._pacer.enter("train")
        self._pacer.begin_epoch(epoch + 1)  # Keras shows epochs from 1.

    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        self._batch = batch
        if self._pacer.begin_step(self._earlier_steps + batch):
            self._marked.add(batch)

    def on_train_batch_end(self, batch: int, logs: dict[str, Any] | None = None) -> None:
        # With steps_per_execution, a batch ends under a later number than it began with.
        ended = {begun for begun in self._marked.copy() if begun <= batch}
        self._marked -= ended
        if ended and logs is not None:
            logs.update(self._pacer.figures())

    def on_test_begin(self, logs: Any = None) -> None:
        self._pacer.enter("validation")

    def on_test_end(self, logs: Any = None) -> None:
        self._pacer.enter("")

    def on_epoch_end(self, epoch: int, logs: dict[str, Any] | None = None) -> None:
        # Keras saves in another callback, and tells this one nothing of it.
        self._pacer.enter("checkpoint or callbacks")
        if is_watched() and logs is not None:
            # CSVLogger takes its columns from the first epoch, when the growth is not known yet.
            logs.update({TOTAL: math.nan, GROWTH: math.nan, **self._pacer.figures()})

    def on_train_end(self, logs: Any = None) -> None:
        self._pacer.enter("")
