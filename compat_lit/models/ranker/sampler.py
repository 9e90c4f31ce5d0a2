"""The ranker's batches: whole outfits are hidden from the context, and their items are predicted."""

from dataclasses import dataclass, replace
from functools import partial
from math import ceil
from typing import Literal

import numpy as np
import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from compat_lit.graph.context import Context
from compat_lit.graph.sampling import Neighbourhood
from compat_lit.models.base import Inputs, Rate
from compat_lit.models.module import Sampler
from compat_lit.models.ranker.examples import ExampleMaker, Examples
from compat_lit.models.ranker.graph import ranker_graph
from compat_lit.models.ranker.pair_features import PairFeatures
from data_prep.catalog import Catalog
from data_prep.groups import Groups

FEWEST_STEPS = 20
USES_PER_STEP = 45  # on small data, more steps would only learn the outfits by heart
STEPS_PER_ROOT = 1.8  # larger data needs fewer passes, so the steps grow with the root of the items' uses
CHECKS = 8
FEWEST_STEPS_PER_CHECK, MOST_STEPS_PER_CHECK = 10, 40
VALIDATION_QUERIES = 4096
SAMPLE_ABOVE_EDGES = 1_500_000  # where a pass over the whole graph costs more than sampling
FAR_FANOUT = 0.3  # of the near one: the far layers hold nearly all the nodes, and say the least
SHARING_BLOCKS = 4  # when sampling, since each further candidate then brings a neighbourhood of its own
MOST_STEPS_PER_ROUND = 100  # a round's steps share a context, since building one takes a pass over the graph


@dataclass(frozen=True)
class RankerTraining:
    steps: PositiveInt | Literal["auto"]
    lr: PositiveFloat
    weight_decay: float
    batch_size: PositiveInt
    hidden: Rate
    isolated: Rate
    shortened: float
    popularity: float
    sample_neighbours: bool | Literal["auto"]
    fanout: PositiveInt
    patience: PositiveInt | None
    least_gain: NonNegativeFloat = 0


@dataclass
class RankerBatch:
    context: Context
    neighbourhood: Neighbourhood  # around the examples' nodes
    examples: Examples
    pair_features: np.ndarray  # (queries, C, PAIR_FEATURES)

    def to(self, device: torch.device) -> "RankerBatch":
        return replace(self, neighbourhood=self.neighbourhood.to(device))


class ContextGraph:
    """The DGL graph of one context, which turns examples into batches. With a `fanout` it samples edges."""

    def __init__(self, context: Context, inputs: Inputs, layers: int, fanout: int | None) -> None:
        self.context, self.layers, self.fanout = context, layers, fanout
        self.edges_into, self.pair_features = (
            partial(ranker_graph, inputs, context),
            PairFeatures(context, inputs),
        )
        if fanout:
            self.graph = ranker_graph(inputs, context)

    def batch(self, examples: Examples, rng: np.random.Generator) -> RankerBatch:
        if self.fanout:
            fanouts = [
                ceil(FAR_FANOUT * self.fanout) if layer else self.fanout for layer in range(self.layers)
            ]
            neighbourhood = Neighbourhood.sampled(self.graph, examples.nodes, fanouts, rng)
        else:
            neighbourhood = Neighbourhood.around(examples.nodes, self.layers, self.edges_into)
        pair_features, known = self.pair_features(examples.queries, examples.candidates)
        # A known outfit is never the hidden one, but it is no wrong answer either.
        examples = replace(examples, barred=examples.barred | known.reshape(examples.barred.shape))
        return RankerBatch(self.context, neighbourhood, examples, pair_features)


@dataclass
class RankerSampler(Sampler):
    catalog: Catalog
    context: Context
    inputs: Inputs
    layers: int
    settings: RankerTraining
    seed: int

    def __post_init__(self) -> None:
        settings, uses = self.settings, len(self.context.outfits.members)
        usual_steps = max(FEWEST_STEPS, round(min(uses / USES_PER_STEP, STEPS_PER_ROOT * uses**0.5)))
        self.steps = usual_steps if settings.steps == "auto" else settings.steps
        self.check_every = min(max(FEWEST_STEPS_PER_CHECK, ceil(self.steps / CHECKS)), MOST_STEPS_PER_CHECK)
        self.steps_per_round = int(
            np.clip(settings.hidden * uses // settings.batch_size, 1, MOST_STEPS_PER_ROUND)
        )
        is_large = self.context.cooccurrence.nnz + self.inputs["knn_index"].size > SAMPLE_ABOVE_EDGES
        samples = is_large if settings.sample_neighbours == "auto" else settings.sample_neighbours
        self.fanout = settings.fanout if samples else None
        self.maker = ExampleMaker(self.context.popularity, self.catalog, SHARING_BLOCKS if samples else 1)
        self.round: tuple[int, Groups, ContextGraph] | None = None

    def training_batch(self, number: int, rank: int, ranks: int) -> RankerBatch:
        settings, round_number = self.settings, number // self.steps_per_round
        if self.round is None or self.round[0] != round_number:
            self.round = None  # to make room for the next
            self.round = (
                round_number,
                *self._hide_outfits(np.random.default_rng([self.seed, round_number, rank, 0])),
            )
        _, hidden, graph = self.round
        rng = np.random.default_rng([self.seed, number, rank, 1])
        if self.fanout:  # examples from few outfits share their items, and so have half the neighbours
            enough = ceil(settings.batch_size / hidden.sizes.mean())
            hidden = hidden.take(rng.permutation(len(hidden))[:enough])
        examples = self.maker.make(hidden, settings.batch_size, settings.shortened, rng)
        return graph.batch(self.maker.fair_to_new_items(examples, graph.context.popularity, rng), rng)

    def validation_batch(self) -> RankerBatch:
        """The same questions for every seed and setting."""
        examples = self.maker.make(
            self.catalog.split("valid"), VALIDATION_QUERIES, 0, np.random.default_rng(0)
        )
        return self._graph(self.context).batch(examples, np.random.default_rng(0))

    def _hide_outfits(self, rng: np.random.Generator) -> tuple[Groups, ContextGraph]:
        """The hidden outfits, and a context of the others in which some items pose as new."""
        outfits = self.context.outfits
        hidden = rng.permutation(len(outfits)) < max(2, self.settings.hidden * len(outfits))
        isolated = rng.random(self.context.size) < self.settings.isolated
        known = outfits.take(~hidden)
        context = Context(known.keep(~isolated[known.members]), self.context.size)
        return outfits.take(hidden), self._graph(context)

    def _graph(self, context: Context) -> ContextGraph:
        return ContextGraph(context, self.inputs, self.layers, self.fanout)
