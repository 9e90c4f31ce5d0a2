"""The transformer's batches: the ranker's kind of examples, from all the training outfits."""

from dataclasses import dataclass

import numpy as np
from pydantic import PositiveFloat, PositiveInt

from compat_lit.graph.context import Context
from compat_lit.models.module import Sampler
from compat_lit.models.ranker.examples import ExampleMaker, Examples
from data_prep.catalog import Catalog

VALIDATION_QUERIES = 4096
LONGEST_OUTFIT = 8  # longer ones are cut at random, since every query is padded to the longest


@dataclass(frozen=True)
class TransformerTraining:
    steps: PositiveInt
    lr: PositiveFloat
    weight_decay: float
    batch_size: PositiveInt
    shortened: float
    popularity: float
    check_every: PositiveInt
    patience: PositiveInt | None


class TransformerSampler(Sampler):
    def __init__(self, catalog: Catalog, context: Context, settings: TransformerTraining, seed: int) -> None:
        self.settings, self.seed = settings, seed
        self.steps, self.check_every = settings.steps, settings.check_every
        self.train, self.valid = context.outfits, catalog.split("valid")
        self.maker = ExampleMaker(context.popularity, catalog)

    def training_batch(self, number: int, rank: int, ranks: int) -> Examples:
        rng, size = np.random.default_rng([self.seed, number, rank]), self.settings.batch_size
        outfits = self.train.take(rng.permutation(len(self.train))[:size]).sample(LONGEST_OUTFIT, rng)
        return self.maker.make(outfits, size, self.settings.shortened, rng)

    def validation_batch(self) -> Examples:
        return self.maker.make(self.valid, VALIDATION_QUERIES, 0, np.random.default_rng(0))
