"""Retrieval: where does the missing item stand among all the candidates that could take its place?"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import torch

from compat_lit.evaluation import metrics
from compat_lit.evaluation.measurements import CATEGORY, LEFT_OUT, Measurement
from compat_lit.graph.context import Context
from compat_lit.models.scorer import Scorer, search_pools
from data_prep.catalog import Catalog
from data_prep.groups import Groups


class Standings(NamedTuple):
    """For each question: its candidates, those that beat the answer, and those that tie with it."""

    candidates: np.ndarray
    above: np.ndarray
    level: np.ndarray
    shown: np.ndarray  # for each item, whether any query had it among its first


@dataclass
class Retrieval:
    catalog: Catalog
    training: Context
    scorers: Mapping[str, Scorer]
    cutoffs: Sequence[int]

    def __post_init__(self) -> None:
        catalog, categories = self.catalog, self.catalog.codes("category")
        # That an item is new must not give it away, so a new answer stands among new items only.
        self.cold_strata = 2 * categories + (self.training.popularity == 0)
        self.strata = (
            2 * catalog.codes("category", *catalog.match) + catalog.is_held_out
            if catalog.holdout
            else categories
        )

    def measure(
        self, queries: Groups, answers: np.ndarray, outfits: np.ndarray, slices: Mapping[str, np.ndarray]
    ) -> Iterator[Measurement]:
        found = self._of_all_scorers(queries, answers, self.strata)
        for name, mask in slices.items():
            if name == "cold":
                among_cold = self._of_all_scorers(queries.take(mask), answers[mask], self.cold_strata)
                measured = self._figures(among_cold, outfits[mask], np.ones(mask.sum(), bool))
            else:
                measured = self._figures(found, outfits, mask)
            yield from (measurement.named(slice=name) for measurement in measured)

        shown = {name: standings.shown for name, standings in found.items() if name != "chance"}
        coverage = {"slice": "all", "metric": "coverage"}
        yield Measurement(coverage, shown, np.zeros(len(self.catalog)), questions=len(answers))
        categories = self.catalog.items["category"].to_numpy()[answers]
        for category in filter(None, np.unique(categories)):
            recall = next(self._figures(found, outfits, categories == category))
            yield recall.named(slice="all", detail=CATEGORY + category)

    def standings(
        self, scorer: Scorer, queries: Groups, answers: np.ndarray, strata: np.ndarray
    ) -> Standings:
        """In the answer's stratum, less the query's own items and, for links, its known partners."""
        barred = queries.incidence(len(self.catalog))
        if self.catalog.links:
            barred = barred + barred @ self.training.cooccurrence
        candidates, above, level = np.zeros((3, len(answers)), np.int64)
        shown = np.zeros(len(self.catalog), bool)
        for which, pool, scores in search_pools(scorer, queries, answers, strata, barred):
            right = scores[np.arange(len(which)), np.searchsorted(pool, answers[which])]
            above[which], level[which] = metrics.standing(scores, right)
            candidates[which] = np.count_nonzero(scores > -np.inf, axis=1)
            best, places = torch.from_numpy(scores).topk(min(self.cutoffs[0], len(pool)))
            shown[pool[places[best > -np.inf].numpy()]] = True
        return Standings(candidates, above, level, shown)

    def _of_all_scorers(
        self, queries: Groups, answers: np.ndarray, strata: np.ndarray
    ) -> dict[str, Standings]:
        return {
            name: self.standings(scorer, queries, answers, strata) for name, scorer in self.scorers.items()
        }

    def _figures(
        self, found: dict[str, Standings], outfits: np.ndarray, mask: np.ndarray
    ) -> Iterator[Measurement]:
        """Recall comes first. A question with no more candidates than the cut-off cannot be failed."""
        model, first = next(iter(found.items()))
        for top in self.cutoffs:
            counted = first.candidates > top
            figures = {
                f"recall@{top}": partial(metrics.hit_within, top),
                f"ndcg@{top}": partial(metrics.ndcg_within, top),
            }
            if top == self.cutoffs[0]:
                figures["mrr"] = partial(metrics.reciprocal_rank)
            for metric, credit in figures.items():
                values = {name: credit(standings.above, standings.level) for name, standings in found.items()}
                yield Measurement({"metric": metric}, values, outfits).take(mask & counted)
            yield Measurement(
                {"metric": f"recall@{top}", "detail": LEFT_OUT}, {model: ~counted}, outfits
            ).take(mask)
