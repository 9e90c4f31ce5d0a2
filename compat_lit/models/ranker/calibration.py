"""What the trained ranker still has to learn from the validation outfits."""

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import softmax

from compat_lit.graph.context import Context
from compat_lit.graph.negatives import NegativeSampler
from compat_lit.models.calibration import fit_calibration
from compat_lit.models.ranker.decoder import OUTFIT_FEATURES
from compat_lit.models.ranker.scorer import LARGEST_CALIBRATED
from compat_lit.models.scorer import Scorer, search_categories
from data_prep.catalog import Catalog

OUTFITS = 8000  # with QUERIES, more than these few weights need
QUERIES = 2000
CUTS_PER_OUTFIT = 8  # more would only repeat themselves
KEPT_WHOLE = 0.4  # the others are cut to a random length
LARGEST_OFFSET = 5
SLACK = 0.5  # the last half of a logit only hides new items, and gains no recall


def cold_offset(scorer: Scorer, catalog: Catalog, context: Context, rng: np.random.Generator) -> float:
    """A shift for the scores of items in no known outfit, when the query has one that is.

    In training, every such candidate belongs to a hidden outfit. In use, many belong to none.
    """
    valid, categories, cold = catalog.split("valid"), catalog.codes("category"), context.popularity == 0
    valid = valid.take(rng.permutation(len(valid))[:QUERIES])
    chosen = rng.permutation(len(valid.members))[:QUERIES]
    queries, answers = valid.leave_one_out().take(chosen), valid.members[chosen]
    known = queries.sum(context.popularity[queries.members]) > 0
    queries, answers = queries.take(known), answers[known]
    cold_share, own = np.zeros(len(answers)), queries.incidence(len(catalog))
    for which, pool, scores in search_categories(scorer, queries, answers, categories, own):
        cold_share[which] = softmax(scores, axis=1) @ cold[pool]

    def loss(offset: float) -> float:
        prior = offset**2 / 2  # holds it near zero when there is little to go on
        return np.log1p(cold_share * np.expm1(offset)).sum() - offset * cold[answers].sum() + prior

    likeliest = float(minimize_scalar(loss, bounds=(-LARGEST_OFFSET, LARGEST_OFFSET)).x)
    return likeliest - float(np.clip(likeliest, -SLACK, SLACK))


def outfit_calibration(scorer: Scorer, catalog: Catalog, rng: np.random.Generator) -> np.ndarray:
    """Weights that tell validation outfits, whole and cut to every length, from shuffled ones."""
    valid = catalog.split("valid")
    real = valid.take(np.resize(rng.permutation(len(valid)), min(OUTFITS, CUTS_PER_OUTFIT * len(valid))))
    lengths = np.where(
        rng.random(len(real)) < KEPT_WHOLE, LARGEST_CALIBRATED, rng.integers(2, real.sizes + 1)
    )
    questions = NegativeSampler(catalog, "valid", matched=True).against(real.sample(lengths, rng), rng)
    if not len(questions):
        return np.zeros(OUTFIT_FEATURES + 1)
    return fit_calibration(scorer.outfit_features(questions.outfits), questions.labels)
