"""Fit a model with Lightning: quietly, resumably, and on any number of processes."""

import logging
import sys
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from zipfile import is_zipfile

import pytorch_lightning as pl
import torch
from pytorch_lightning.callbacks import EarlyStopping, LambdaCallback, ModelCheckpoint, ProgressBar
from pytorch_lightning.loggers import Logger
from pytorch_lightning.utilities.exceptions import MisconfigurationException
from pytorch_lightning.utilities.warnings import PossibleUserWarning
from tqdm import tqdm

from compat_lit.datamodule import CompatDataModule
from compat_lit.models.base import build_module
from compat_lit.models.module import CompatModule
from compat_lit.run import Provenance, Run
from data_prep.catalog import Catalog
from data_prep.errors import InputError
from data_prep.hardware import default_device, has_fast_bf16
from data_prep.memory import ReusedMemory

for name in ("pytorch_lightning", "lightning_fabric", "lightning.pytorch"):
    logging.getLogger(name).setLevel(logging.WARNING)
warnings.filterwarnings("ignore", category=PossibleUserWarning)
warnings.filterwarnings("ignore", message="Checkpoint directory .* exists and is not empty|.*LeafSpec")


class StepBar(ProgressBar):
    """One bar for all steps; Lightning's own start again at every validation check."""

    def on_train_start(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        hidden = not trainer.is_global_zero
        interval = 0.1 if sys.stderr.isatty() else 5
        self.bar = tqdm(
            None,
            "Training",
            trainer.max_steps,
            initial=trainer.global_step,
            unit="step",
            disable=hidden,
            mininterval=interval,
        )

    def on_train_batch_end(self, trainer: pl.Trainer, *args: Any) -> None:
        self.bar.set_postfix(
            {name: float(value) for name, value in trainer.callback_metrics.items()}, refresh=False
        )
        self.bar.update()

    def on_train_end(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        self.bar.close()

    def on_exception(self, trainer: pl.Trainer, module: pl.LightningModule, error: BaseException) -> None:
        if hasattr(self, "bar"):  # so that the message gets a line of its own
            self.bar.close()

    def disable(self) -> None:
        """Lightning calls this on all processes but the first, which `on_train_start` sees to."""


def fit(
    catalog: Catalog, settings: Mapping[str, Any], checkpoints: Path, logger: Logger | None = None
) -> Run | None:
    """Train, going on from any checkpoint. Of several processes, only the first gets the Run."""
    seed = settings["seed"]
    pl.seed_everything(seed, verbose=False)
    model = build_module(settings["model"], "model.", catalog.features.shape[1])
    data = CompatDataModule(catalog, model, seed)
    course, module = data.course, CompatModule(model, data.course, seed)

    options: dict[str, Any] = {
        "enable_model_summary": False,
        "use_distributed_sampler": False,
        "max_epochs": -1,
        "log_every_n_steps": 1,
    }
    options |= settings["trainer"]
    if options.get("max_steps") in (None, -1):
        options["max_steps"] = course.steps
    if options.get("precision") == "auto":
        device = torch.device("cpu") if options.get("accelerator") == "cpu" else default_device()
        options["precision"] = "bf16-mixed" if has_fast_bf16(device) else "32-true"
    memory = ReusedMemory()
    callbacks: list[pl.Callback] = [LambdaCallback(on_train_batch_end=lambda *_: memory.bound())]
    if options.get("enable_progress_bar", True):
        callbacks.append(StepBar())
    if course.patience:
        callbacks.append(
            EarlyStopping("valid/score", patience=course.patience, mode="max", check_on_train_epoch_end=True)
        )
    if options.get("enable_checkpointing", True):
        callbacks.append(
            ModelCheckpoint(checkpoints, "last", save_on_train_epoch_end=True, enable_version_counter=False)
        )
    try:
        trainer = pl.Trainer(**options, callbacks=callbacks, logger=logger or False)
    except (TypeError, ValueError, MisconfigurationException) as error:
        raise InputError(f"The trainer.* settings do not work: {error}") from None

    last = checkpoints / "last.ckpt"  # one that was cut off lacks the end of its zip file
    with memory:
        trainer.fit(module, data, ckpt_path=last if is_zipfile(last) else None, weights_only=True)
    if not trainer.is_global_zero:
        return None
    model.load_state_dict(module.best or model.state_dict())
    model.to(default_device()).eval()
    with torch.no_grad():
        return Run(model, catalog, course.finish(), Provenance.of(catalog), dict(settings), module.history)
