"""Triplets of an anchor, one of its partners and a negative, as rows of item numbers."""

from dataclasses import dataclass

import numpy as np
from pydantic import PositiveFloat, PositiveInt

from compat_lit.graph.context import Context
from compat_lit.models.module import Sampler
from data_prep.catalog import Catalog


@dataclass(frozen=True)
class SiameseTraining:
    steps: PositiveInt
    lr: PositiveFloat
    momentum: float
    batch_size: PositiveInt
    check_every: PositiveInt
    check_triplets: PositiveInt
    patience: PositiveInt | None


class TripletSampler(Sampler):
    def __init__(self, catalog: Catalog, context: Context, settings: SiameseTraining, seed: int) -> None:
        self.settings, self.seed = settings, seed
        self.steps, self.check_every = settings.steps, settings.check_every
        self.edges = context.edges()
        self.valid_edges = Context(catalog.split("valid"), len(catalog)).edges()

    def training_batch(self, number: int, rank: int, ranks: int) -> np.ndarray:
        return _triplets(
            self.edges, self.settings.batch_size, np.random.default_rng([self.seed, number, rank])
        )

    def validation_batch(self) -> np.ndarray:
        return _triplets(self.valid_edges, self.settings.check_triplets, np.random.default_rng(self.seed))


def _triplets(edges: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    pairs = rng.permuted(edges[rng.integers(len(edges), size=count)], axis=1)
    return np.column_stack([pairs, edges.ravel()[rng.integers(edges.size, size=count)]])
