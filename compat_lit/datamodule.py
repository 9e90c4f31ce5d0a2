"""From a Catalog to DGL graphs and DataLoaders."""

from collections.abc import Callable, Iterator
from typing import Any

import pytorch_lightning as pl
import torch
from torch.utils.data import DataLoader, IterableDataset

from compat_lit.graph.context import Context
from compat_lit.models.module import Sampler
from data_prep.catalog import Catalog
from data_prep.runtime.errors import InputError

FEWEST = {"train": 8, "valid": 2, "test": 2}


def has_enough(catalog: Catalog, *splits: str) -> bool:
    return all(_count(catalog, split) >= FEWEST[split] for split in splits)


def require_enough_groups(catalog: Catalog) -> None:
    for split, fewest in FEWEST.items():
        if not has_enough(catalog, split):
            raise InputError(
                f"{catalog.name} has too few {catalog.group_word} to train and test this model on: "
                f"{_count(catalog, split)} of its {len(catalog.groups)} are in the {split} split, "
                f"which needs {fewest}. Add more, or use the default model, which needs none."
            )


def _count(catalog: Catalog, split: str) -> int:
    return len(catalog.asked(split) if split == "test" else catalog.split(split))


class CompatDataModule(pl.LightningDataModule):
    """An epoch is the run of steps between two validation checks. Batches need no collating."""

    def __init__(self, catalog: Catalog, make_sampler: Callable[[Context], Sampler]) -> None:
        super().__init__()
        self.catalog, self.make_sampler = catalog, make_sampler

    def setup(self, stage: str) -> None:
        if not hasattr(self, "sampler"):
            self.sampler = self.make_sampler(Context(self.catalog.split("train"), len(self.catalog)))

    def teardown(self, stage: str) -> None:
        del self.sampler  # to make room for encoding the whole graph

    def train_dataloader(self) -> DataLoader:
        return DataLoader(TrainingBatches(self), batch_size=None, collate_fn=lambda batch: batch)

    def val_dataloader(self) -> DataLoader:
        batches: Any = [self.sampler.validation_batch()]
        return DataLoader(batches, batch_size=None, collate_fn=lambda batch: batch)

    def transfer_batch_to_device(self, batch: Any, device: torch.device, dataloader_idx: int) -> Any:
        return batch.to(device) if hasattr(batch, "to") else batch


class TrainingBatches(IterableDataset):
    """Numbered from the trainer's step on, so that none comes twice, resumed or not."""

    def __init__(self, data: CompatDataModule) -> None:
        assert data.trainer is not None
        self.data, self.trainer = data, data.trainer

    def __len__(self) -> int:
        return self.data.sampler.check_every * self.trainer.accumulate_grad_batches

    def __iter__(self) -> Iterator[Any]:
        first = self.trainer.global_step * self.trainer.accumulate_grad_batches
        for number in range(first, first + len(self)):
            yield self.data.sampler.training_batch(number, self.trainer.global_rank, self.trainer.world_size)
