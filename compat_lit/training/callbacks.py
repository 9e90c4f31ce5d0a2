"""Our own callbacks. conf/callbacks/ sets those that can be swapped."""

import math
import sys
from typing import Any

import pytorch_lightning as pl
from pytorch_lightning.callbacks import ProgressBar
from tqdm import tqdm

from compat_lit.models.module import LOSS, SCORE
from data_prep.runtime.errors import InputError
from data_prep.runtime.memory import KeptMemory, hand_back


class History(pl.Callback):
    """The step, the loss and the validation score of each check, for the run's report."""

    def __init__(self) -> None:
        self.checks: list[dict[str, float]] = []

    def on_train_start(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        # A checkpoint records that training stopped early, but Lightning would go on from it.
        trainer.should_stop = any(callback.stopped_epoch for callback in trainer.early_stopping_callbacks)

    def on_train_epoch_end(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        metrics = {
            name: float(value) for name, value in trainer.callback_metrics.items() if name in (LOSS, SCORE)
        }
        if not math.isfinite(metrics.get(LOSS, 0)):
            raise InputError(f"Training diverged by step {trainer.global_step}. Lower model.training.lr.")
        if LOSS in metrics and SCORE in metrics:
            self.checks.append({"step": trainer.global_step, "loss": metrics[LOSS], "valid": metrics[SCORE]})

    def state_dict(self) -> dict[str, Any]:
        return {"checks": self.checks}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.checks = state["checks"]


class ReuseMemory(pl.Callback):
    """Keeps freed memory from step to step. This changes the allocator of the whole process."""

    def on_train_start(self, *arguments: Any) -> None:
        self.memory = KeptMemory()

    def on_train_batch_end(self, *arguments: Any) -> None:
        self.memory.bound()

    def on_train_end(self, *arguments: Any) -> None:
        hand_back()

    def on_exception(self, *arguments: Any) -> None:
        hand_back()


class StepBar(ProgressBar):
    """One bar for all steps; Lightning's own start again at every validation check."""

    bar: tqdm | None = None

    def on_train_start(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        if trainer.is_global_zero:
            seconds = 0.1 if sys.stderr.isatty() else 5
            total, done = trainer.estimated_stepping_batches, trainer.global_step
            self.bar = tqdm(desc="Training", total=total, initial=done, unit="step", mininterval=seconds)

    def on_train_batch_end(self, trainer: pl.Trainer, *arguments: Any) -> None:
        if self.bar is not None:
            self.bar.set_postfix(trainer.progress_bar_metrics, refresh=False)
            self.bar.update(trainer.global_step - self.bar.n)

    def on_train_end(self, *arguments: Any) -> None:
        if self.bar is not None:
            self.bar.close()

    def on_exception(self, *arguments: Any) -> None:
        self.on_train_end()  # so that the message gets a line of its own

    def disable(self) -> None:
        """Lightning calls this on all processes but the first, which `on_train_start` sees to."""
