"""The score of an outfit: what the model says of its items, less what it breaks of the rules."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from compat_lit.advice.query import Query
from data_prep.groups import Groups
from data_prep.runtime.errors import InputError

MOST_IF_UNFAMILIAR = 0.25  # the model's confidence means nothing for an item unlike all that it has seen
NEAREST_TO_CERTAIN = 1e-12


class OutfitScores(NamedTuple):
    probability: np.ndarray  # NaN if the run had too few outfits to tell
    log_odds: np.ndarray  # or, in that case, the mean fit. Either orders the outfits.

    @property
    def best_first(self) -> np.ndarray:
        return np.argsort(-self.log_odds, kind="stable")


def outfit_scores(query: Query, outfits: Sequence[np.ndarray]) -> OutfitScores:
    """Under the query's context and rules."""
    request, groups = query.request, Groups.from_lists(outfits)
    if short := [outfit for outfit in outfits if len(outfit) < 2]:
        raise InputError(
            f"An outfit needs two different items to be scored, and {request.ids(short[0])} has fewer."
        )
    if not outfits:
        return OutfitScores(np.zeros(0), np.zeros(0))
    by_items = request.scorer.outfits(groups).astype(float)
    cost = query.constraints.penalty(groups, query.slots_of(groups.members))
    if np.isnan(by_items).any():
        return OutfitScores(by_items, groups.mean(request.scorer.fits(groups)) - cost)
    log_odds = logit(by_items.clip(NEAREST_TO_CERTAIN, 1 - NEAREST_TO_CERTAIN)) - cost
    is_unfamiliar = groups.sum(np.isin(groups.members, query.unfamiliar)) > 0
    return OutfitScores(expit(log_odds) * np.where(is_unfamiliar, MOST_IF_UNFAMILIAR, 1), log_odds)
