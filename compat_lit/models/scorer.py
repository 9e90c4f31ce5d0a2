"""The one scoring interface. Evaluation, Stylist, the command line and the server all call it."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.sparse as sp

from data_prep.groups import Groups

CELLS_AT_ONCE = 2**25
# Candidates, as for `Scorer.score`, and their scores. One that only fills its row scores minus infinity.
Scored = tuple[np.ndarray, np.ndarray]


class Scorer(ABC):
    """Scores within one context. Queries, candidates and outfits hold that context's nodes."""

    # Whether `outfits` is a probability by the model's own definition, which the paper cuts at 0.5.
    decides = False

    @abstractmethod
    def score(self, queries: Groups, candidates: np.ndarray) -> np.ndarray:
        """How well each candidate completes each partial outfit, as (queries, C); higher is better.

        `candidates` is (queries, C), or (1, C) if all queries share them.
        """

    def search(self, queries: Groups, pool: np.ndarray) -> np.ndarray:
        """`score` against a shared pool. In a large one, only the best need exact scores."""
        return self.score(queries, pool[None])

    def retrieve(self, queries: Groups, pool: np.ndarray, count: int, encoding: Any) -> Scored:
        """`search` among candidates that hold each query's `count` best. `pool` is in rising order."""
        return pool[None], self.search(queries, pool)

    def fits(self, outfits: Groups) -> np.ndarray:
        """How well each member fits the rest of its outfit."""
        return self.score(outfits.leave_one_out(), outfits.members[:, None])[:, 0]

    def outfits(self, outfits: Groups) -> np.ndarray:
        """One score for each outfit of two or more items."""
        return outfits.mean(self.fits(outfits))

    def member_scores(self, outfits: Groups) -> list[np.ndarray]:
        """What a calibration may use: one or more scores of each member against the rest of its outfit."""
        return [self.fits(outfits)]


def search_pools(
    scorer: Scorer, queries: Groups, answers: np.ndarray, strata: np.ndarray, barred: sp.csr_array
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Some of the queries at a time: their numbers, the items in their answers' stratum, and the scores.

    What the queries × items matrix `barred` marks scores minus infinity, unless it is the answer.
    """
    for stratum in np.unique(strata[answers]):
        pool, asking = np.flatnonzero(strata == stratum), np.flatnonzero(strata[answers] == stratum)
        for which in (asking[part] for part in chunks(len(asking), CELLS_AT_ONCE // len(pool))):
            scores = scorer.search(queries.take(which), pool)
            rows, places = barred[which][:, pool].nonzero()
            wrong = pool[places] != answers[which[rows]]
            scores[rows[wrong], places[wrong]] = -np.inf
            yield which, pool, scores


def chunks(total: int, size: int) -> list[slice]:
    """Slices of at most `size` that cover `total`. There is always one, so results can be joined."""
    size = max(1, size)
    return [slice(start, start + size) for start in range(0, max(1, total), size)]
