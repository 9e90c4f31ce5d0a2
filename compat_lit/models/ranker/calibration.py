"""What is set after the ranker's training: how far new items are held back, and the outfit probability."""

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, logsumexp

from compat_lit.graph.context import Context
from compat_lit.graph.negatives import NegativeSampler
from compat_lit.models.calibration import LARGEST_CALIBRATED, fit_calibration
from compat_lit.models.ranker.decoder import OUTFIT_FEATURES
from compat_lit.models.ranker.scorer import RankerScorer
from compat_lit.models.scorer import Scorer, search_pools
from data_prep.catalog import Catalog
from data_prep.groups import Groups

OUTFITS = 8000  # with QUERIES, more than these few weights need
QUERIES = 1000
CUTS_PER_OUTFIT = 8  # more would only repeat themselves
KEPT_WHOLE = 0.4  # the others are cut to a random length
LARGEST_OFFSET = 30
SLACK = 0.5  # the last half of a logit only hides new items, and gains no recall


def cold_offsets(scorer: Scorer, catalog: Catalog, context: Context, rng: np.random.Generator) -> list[float]:
    """Shifts for the scores of items in no known outfit: for a query of only such items, and for others.

    In training, every such candidate belongs to a hidden outfit, so the network comes to favour them.
    They are shifted down until they get no more than their share of the candidates. Beside known items,
    also no more than the share of the training's uses that were an item's only one (Good–Turing).
    No answer is looked at, and the shift is never upwards, so it cannot profit from how outfits were split.
    """
    valid = catalog.split("valid")
    valid = valid.take(rng.permutation(len(valid))[:QUERIES])
    chosen = rng.permutation(len(valid.members))[:QUERIES]
    whole, blanks = valid.leave_one_out().take(chosen), np.tile(valid.members[chosen], 2)
    queries = Groups.join(whole, whole.sample(1, rng))
    is_cold, categories = context.popularity == 0, catalog.codes("category")

    odds, shares = np.full((2, len(queries)), np.nan)  # the log-odds and the share of the cold candidates
    for which, pool, scores in search_pools(
        scorer, queries, blanks, categories, queries.incidence(len(catalog))
    ):
        if 0 < is_cold[pool].mean() < 1:
            odds[which] = logsumexp(scores[:, is_cold[pool]], 1) - logsumexp(scores[:, ~is_cold[pool]], 1)
            shares[which] = is_cold[pool].mean()
    is_warm_query = queries.sum(context.popularity[queries.members]) > 0
    new, known = np.isfinite(odds) & ~is_warm_query, np.isfinite(odds) & is_warm_query
    used_once = (np.sum(context.popularity == 1) + 1) / (context.popularity.sum() + 1)
    expected = _shift_down(odds[known], np.full(known.sum(), used_once)) + SLACK
    return [_shift_down(odds[new], shares[new]), min(_shift_down(odds[known], shares[known]), expected)]


def _shift_down(odds: np.ndarray, wanted: np.ndarray) -> float:
    """The shift, of zero or less, at which these log-odds give the `wanted` probabilities in sum."""

    def excess(shift: float) -> float:
        return float(expit(odds + shift).sum() - wanted.sum())

    if excess(0) <= 0:
        return 0
    return brentq(excess, -LARGEST_OFFSET, 0) if excess(-LARGEST_OFFSET) < 0 else -LARGEST_OFFSET


def outfit_calibration(scorer: RankerScorer, catalog: Catalog, rng: np.random.Generator) -> np.ndarray:
    """Weights that tell validation outfits, whole and cut to every length, from shuffled ones."""
    valid = catalog.split("valid")
    real = valid.take(np.resize(rng.permutation(len(valid)), min(OUTFITS, CUTS_PER_OUTFIT * len(valid))))
    is_whole = rng.random(len(real)) < KEPT_WHOLE
    lengths = np.where(is_whole, LARGEST_CALIBRATED, rng.integers(2, real.sizes + 1))
    questions = NegativeSampler(catalog, "valid", valid, matched=True).against(real.sample(lengths, rng), rng)
    if not len(questions):
        return np.zeros(OUTFIT_FEATURES + 1)
    return fit_calibration(scorer.outfit_features(questions.outfits), questions.labels)
