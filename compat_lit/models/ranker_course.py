"""How the ranker is trained: whole outfits are hidden from the context, and their items are predicted."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from math import ceil
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor
from torch.nn.functional import softplus

from compat_lit.graph.context import Context
from compat_lit.graph.sampling import Neighbourhood
from compat_lit.models.base import Course, Inputs, Rate
from compat_lit.models.clues import DIRECT, Graph, find_clues
from compat_lit.models.ranker_calibration import cold_offset, outfit_calibration
from compat_lit.models.ranker_decoder import Judgement
from compat_lit.models.ranker_examples import BLOCK, STRANGERS, ExampleMaker, Examples
from compat_lit.models.rows import take_rows
from data_prep.catalog import Catalog
from data_prep.groups import Groups

if TYPE_CHECKING:
    from compat_lit.models.ranker import Ranker

SAMPLE_ABOVE_EDGES = 1_500_000
MOST_STEPS_PER_ROUND = 100
MOST_FRESH_STEPS_IN_A_ROW = 10
VALIDATION_QUERIES = 4096
CHECKS = 8
EXCLUDED = -1e4


@dataclass(frozen=True)
class RankerTraining:
    steps: PositiveInt | Literal["auto"]
    lr: PositiveFloat
    weight_decay: float
    batch_size: PositiveInt
    hidden: Rate
    isolated: Rate
    fresh_every: PositiveInt
    shortened: float
    popularity: float
    sample_neighbours: bool | Literal["auto"]
    fanout: PositiveInt


@dataclass
class Batch:
    context: Context
    seen: Neighbourhood
    rows: np.ndarray  # where the examples' nodes are among the encoder's outputs
    examples: Examples
    clues: np.ndarray
    known: np.ndarray  # where query and candidate make up a known outfit


Setting = Callable[[Examples, np.random.Generator], Batch]  # puts examples into one context


class RankerCourse(Course):
    tolerance = 0.01  # about the noise of a check; as the learning rate falls, later is otherwise better

    def __init__(self, model: "Ranker", catalog: Catalog, context: Context, seed: int) -> None:
        self.model, self.catalog, self.context, self.seed = model, catalog, context, seed
        self.plan = plan = model.plan
        self.inputs, uses = model.describe(catalog), len(context.outfits.members)
        # Larger data needs fewer passes, so the steps grow with its root.
        self.steps = max(150, round(1.8 * uses**0.5)) if plan.steps == "auto" else plan.steps
        self.check_every = max(10, ceil(self.steps / CHECKS))
        large = context.together.nnz + self.inputs["alikes"].size > SAMPLE_ABOVE_EDGES
        self.samples = large if plan.sample_neighbours == "auto" else plan.sample_neighbours
        # Building a context takes a pass over the whole graph, so one serves a round of steps.
        self.steps_per_round = int(np.clip(plan.hidden * uses // plan.batch_size, 1, MOST_STEPS_PER_ROUND))
        self.round, self.new_season = lru_cache(1)(self._round), lru_cache(1)(self._new_season)
        # A link may be asked about across categories, an outfit's blank is filled within one.
        self.maker = ExampleMaker(context.usage, catalog.codes("category") * (not catalog.links))
        valid = self.maker.make(catalog.split("valid"), VALIDATION_QUERIES, 0, np.random.default_rng(0))
        self.valid = self._setting(context)(valid, np.random.default_rng(0))
        if catalog.links:  # a hidden link is never a known one, so these weights get no training
            model.ranking.get_parameter("correct.0.weight").data[:, DIRECT] = 0

    def _round(self, number: int, rank: int) -> tuple[Groups, Setting]:
        """The hidden outfits, and a context of the others in which some items pose as new."""
        rng, outfits = np.random.default_rng([self.seed, number, rank, 0]), self.context.outfits
        hidden = rng.permutation(len(outfits)) < max(2, self.plan.hidden * len(outfits))
        known, isolated = outfits.take(~hidden), rng.random(self.context.size) < self.plan.isolated
        context = Context(known.keep(~isolated[known.members]), self.context.size)
        return outfits.take(hidden), self._setting(context)

    def _new_season(self) -> Setting:
        return self._setting(Context.empty(self.context.size))

    def _setting(self, context: Context) -> Setting:
        graph, walks = self.model.graph(self.inputs, context), Graph.of(context, self.inputs)
        layers = len(self.model.layers)
        whole = None if self.samples else Neighbourhood.whole(graph, layers)

        def batch(examples: Examples, rng: np.random.Generator) -> Batch:
            seen = whole or Neighbourhood.sampled(graph, examples.nodes, layers, self.plan.fanout, rng)
            rows = examples.nodes if whole else np.arange(len(examples.nodes))
            clues, known = find_clues(walks, examples.queries, examples.candidates)
            return Batch(context, seen, rows, examples, clues, known)

        return batch

    def batch(self, step: int, rank: int, ranks: int) -> Batch:
        (hidden, setting), plan = self.round(step // self.steps_per_round, rank), self.plan
        if step // min(self.steps_per_round, MOST_FRESH_STEPS_IN_A_ROW) % plan.fresh_every == 1:
            setting = self.new_season()
        rng = np.random.default_rng([self.seed, step, rank, 1])
        if self.samples:  # examples from few outfits share their items, and so have half the neighbours
            hidden = hidden.take(rng.permutation(len(hidden))[: ceil(plan.batch_size / hidden.sizes.mean())])
        return setting(self.maker.make(hidden, plan.batch_size, plan.shortened, rng), rng)

    def _judge(self, batch: Batch) -> tuple[Judgement, Tensor]:
        """The judgement, and offsets with which a softmax over the candidates stands for their category."""
        model, decoder, examples = self.model, self.model.ranking, batch.examples
        nodes, states = examples.nodes, model(self.inputs, batch.context, batch.seen)
        # Padded to a few sizes, because torch compiles and keeps a matrix product for each new one.
        vectors = decoder.roles(take_rows(states, np.pad(batch.rows, (0, -len(nodes) % 512))))
        queries = examples.queries.with_members(np.searchsorted(nodes, examples.queries.members))
        candidates = decoder.candidates(vectors, np.searchsorted(nodes, examples.candidates))
        judged = decoder(decoder.pool(vectors, queries), candidates, batch.clues)
        # A known outfit is never the hidden one, but it is no wrong answer either.
        barred = examples.barred | batch.known.reshape(examples.barred.shape)
        barred &= ~np.eye(BLOCK, barred.shape[2], dtype=bool)
        return judged, model.tensor(barred) * EXCLUDED - model.tensor(examples.log_draws)

    def loss(self, batch: Batch) -> Tensor:
        judged, offsets = self._judge(batch)
        log_shares = self.model.tensor(batch.examples.log_shares)
        # Part of an item's popularity is given away here, so that the score need not hold it.
        given = offsets + (1 - self.plan.popularity) * log_shares
        score_loss = -_answers((judged.score + given).log_softmax(-1))
        rough_loss = -_answers((judged.rough + given).log_softmax(-1))
        as_popular = offsets + log_shares + EXCLUDED * torch.eye(*offsets.shape[1:], device=offsets.device)
        wrong = (as_popular[..., :-STRANGERS].softmax(-1) * softplus(judged.fit[..., :-STRANGERS])).sum(-1)
        losses = score_loss + 0.5 * (rough_loss + softplus(-_answers(judged.fit)) + wrong)
        return losses[self.model.tensor(batch.examples.real)].mean()

    def validate(self) -> float:
        """The mean reciprocal rank of the answer among its sampled candidates."""
        judged, offsets = self._judge(self.valid)
        ranks = ((judged.score >= _answers(judged.score)[..., None]) & (offsets > EXCLUDED / 2)).sum(-1)
        return float((1 / ranks)[self.model.tensor(self.valid.examples.real)].mean())

    def optimiser(self, steps: int) -> Any:
        lr, quick = self.plan.lr, set(self.model.ranking.correct.parameters())
        others = [parameter for parameter in self.model.parameters() if parameter not in quick]
        groups: list[dict[str, Any]] = [
            {"params": [p for p in others if p.ndim > 1], "weight_decay": self.plan.weight_decay},
            {"params": [p for p in others if p.ndim < 2]},
            # The correction is small, and has to keep up with the cosine that it corrects.
            {"params": self.model.ranking.correct.parameters(), "lr": 10 * lr},
        ]
        optimiser = torch.optim.AdamW(groups, lr, weight_decay=0, fused=True)
        rise_and_fall = torch.optim.lr_scheduler.LambdaLR(
            optimiser, lambda s: min(10 * (s + 1) / steps, 1, (steps - s) / (0.9 * steps))
        )
        return {"optimizer": optimiser, "lr_scheduler": {"scheduler": rise_and_fall, "interval": "step"}}

    def finish(self) -> Inputs:
        self.round.cache_clear()  # to make room for encoding the whole graph
        self.new_season.cache_clear()
        decoder, rng = self.model.ranking, np.random.default_rng(self.seed)
        scorer = self.model.scorer(self.inputs, self.context)
        decoder.cold_offset.fill_(cold_offset(scorer, self.catalog, self.context, rng))
        decoder.calibration.copy_(torch.from_numpy(outfit_calibration(scorer, self.catalog, rng)))
        return self.inputs


def _answers(values: Tensor) -> Tensor:
    return values.diagonal(dim1=1, dim2=2)
