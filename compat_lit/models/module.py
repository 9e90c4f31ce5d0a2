"""What every model's LightningModule and sampler have in common."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

import pytorch_lightning as pl
import torch
from torch import Tensor

from compat_lit.graph.context import Context
from compat_lit.models.base import Inputs, Model
from data_prep.catalog import Catalog
from data_prep.runtime.settings import checked, target_of

LOSS, SCORE = "train/loss", "valid/score"


class Sampler(ABC):
    """Builds a model's graphs, and makes its batches."""

    steps: int  # unless trainer.max_steps says otherwise
    check_every: int  # steps between two validation checks

    @abstractmethod
    def training_batch(self, number: int, rank: int, ranks: int) -> Any:
        """It depends on nothing but the arguments and the seed, so there is no position to save."""

    @abstractmethod
    def validation_batch(self) -> Any: ...


class CompatModule(pl.LightningModule):
    """Trains a network whose preprocessing is fitted. Subclasses log `LOSS` and a `SCORE` to raise."""

    settings_type: ClassVar[type]  # a dataclass of the keys of `model.training`
    refit_share: ClassVar[float] = 0  # further steps, after the test, on the held-out groups too
    inputs: Inputs

    def __init__(self, network: Model, catalog: Catalog, settings: Any, seed: int) -> None:
        super().__init__()
        self.network, self.catalog, self.settings, self.seed = network, catalog, settings, seed

    def make_sampler(self, context: Context) -> Sampler:
        """`context` is the training split."""
        raise NotImplementedError

    def finish(self) -> Inputs:
        """Complete the network once it has its final weights, and return its inputs for the catalogue."""
        return self.network.featurize(self.catalog)

    def record(self, name: str, value: Tensor) -> Tensor:
        self.log(
            name, value.float(), prog_bar=True, on_step=False, on_epoch=True, sync_dist=True, batch_size=1
        )
        return value

    @property
    def may_fuse(self) -> bool:
        """Whether to use a fused optimiser, whose gradients Lightning cannot clip in mixed precision."""
        return self.device.type in ("cpu", "cuda") and not self.trainer.gradient_clip_val

    def on_train_batch_start(self, batch: Any, batch_idx: int) -> None:
        # Each batch has a seed of its own, so a resumed run goes on exactly as an unbroken one.
        per_step = self.trainer.accumulate_grad_batches
        torch.manual_seed(
            hash((self.seed, self.global_step * per_step + batch_idx % per_step, self.global_rank))
        )

    def on_train_batch_end(self, *arguments: Any) -> None:
        if self.global_step == self.trainer.max_steps:
            self.trainer.should_stop = True  # which makes Lightning validate, even within an epoch


def module_of(training: Mapping[str, Any]) -> tuple[type[CompatModule], Any]:
    """The LightningModule that `model.training` names, and its checked settings."""
    module = target_of(training, "model.training.")
    settings = {name: value for name, value in training.items() if name != "_target_"}
    return module, module.settings_type(**checked(module.settings_type, settings, "model.training."))
