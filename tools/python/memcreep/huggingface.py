"""For the Hugging Face Trainer: `trainer.add_callback(MemcreepCallback(trainer))`."""

from __future__ import annotations

from typing import Any

from transformers import Trainer, TrainerCallback, TrainerControl, TrainerState

from memcreep._pacer import Pacer


class MemcreepCallback(TrainerCallback):
    """Marks epochs and phases, and sends the total and the growth wherever the trainer reports.

    It needs the trainer, because a callback has no other way to the loggers that run before it. With `every_n_steps`,
    or in a job of one epoch, a stretch of optimizer steps counts as an epoch.
    """

    def __init__(self, trainer: Trainer, every_n_steps: int | None = None) -> None:
        self._trainer = trainer
        self._pacer = Pacer(every_n_steps)

    def on_train_begin(self, args: Any, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        # Data with no length is planned as countless epochs, and takes one.
        endless = state.num_train_epochs > state.max_steps
        self._pacer.start(state.num_train_epochs <= 1 or endless, state.max_steps)

    def on_epoch_begin(self, args: Any, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        self._pacer.enter("train")
        if self._pacer.begin_epoch(int(state.epoch or 0)):
            self._log(state)

    def on_step_begin(self, args: Any, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        if self._pacer.begin_step(state.global_step):
            self._log(state)

    # No hook comes before an evaluation or a save, but the control says that one is next.
    def on_step_end(self, args: Any, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        self._pacer.enter("validation" if control.should_evaluate else "checkpoint" if control.should_save else "train")

    on_epoch_end = on_step_end

    def on_prediction_step(self, args: Any, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        self._pacer.enter("validation")

    def on_evaluate(self, args: Any, state: TrainerState, control: TrainerControl, *_: Any, **__: Any) -> None:
        self._pacer.enter("checkpoint" if control.should_save else "")

    def on_train_end(self, args: Any, state: TrainerState, control: TrainerControl, *_: Any, **__: Any) -> None:
        self._pacer.enter("")

    on_predict = on_train_end

    def _log(self, state: TrainerState) -> None:
        figures = self._pacer.figures() if state.is_world_process_zero else {}
        if figures:
            self._trainer.log(figures)
