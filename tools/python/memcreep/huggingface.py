"""For the Hugging Face Trainer: `trainer.add_callback(MemcreepCallback(trainer))`."""

from __future__ import annotations

from typing import Any

from transformers import Trainer, TrainerCallback, TrainerControl, TrainerState

from memcreep._pacer import Pacer


class _Annotator(TrainerCallback):
    """Adds the figures to each entry that the trainer logs. It must come before the callbacks that report."""

    def __init__(self, pacer: Pacer) -> None:
        self._pacer = pacer
        self._figures: dict[str, float] = {}
        self.is_stale = False

    def on_log(
        self, args: Any, state: TrainerState, control: TrainerControl, logs: dict[str, Any] | None = None, **_: Any
    ) -> None:
        if self.is_stale and state.is_world_process_zero:
            self.is_stale = False
            self._figures = self._pacer.figures()
        if logs is not None and self._figures:
            logs.update(self._figures)
            if state.log_history:
                state.log_history[-1].update(self._figures)


class MemcreepCallback(TrainerCallback):
    """Marks epochs and phases, and adds the total and the growth to the entries that the trainer logs.

    It needs the trainer, because a callback has no other way to the loggers that run before it. With `every_n_steps`,
    or in a job of one epoch, a stretch of optimizer steps counts as an epoch.
    """

    def __init__(self, trainer: Trainer, every_n_steps: int | None = None) -> None:
        self._pacer = Pacer(every_n_steps)
        self._annotator = _Annotator(self._pacer)
        trainer.callback_handler.callbacks.insert(0, self._annotator)

    def on_train_begin(self, args: Any, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        # Data with no length is planned as countless epochs, and takes one.
        endless = state.num_train_epochs > state.max_steps
        self._pacer.start(state.num_train_epochs <= 1 or endless, state.max_steps)

    def on_epoch_begin(self, args: Any, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        self._pacer.enter("train")
        self._annotator.is_stale |= self._pacer.begin_epoch(int(state.epoch or 0))

    def on_step_begin(self, args: Any, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        self._annotator.is_stale |= self._pacer.begin_step(state.global_step)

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
