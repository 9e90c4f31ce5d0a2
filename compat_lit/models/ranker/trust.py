"""How much of the learned correction the ranker adds to its prior."""

import numpy as np
import torch
from scipy.special import log_softmax

from compat_lit.graph.negatives import any_of_category
from compat_lit.models.ranker.decoder import RankerDecoder
from compat_lit.models.ranker.examples import blank_categories
from compat_lit.models.ranker.scorer import RankerScorer
from data_prep.catalog import Catalog
from data_prep.groups import Groups

MOST_TRUST = 0.9  # even with plenty of outfits, a blend beats the correction alone
HALF_TRUST_OUTFITS = 300
DEVIATION = 0.15  # of the best trust from the usual one, before any validation outfit is seen
MOST_TRUST_WHEN_NEW = 0.3  # validation cannot show what the correction is worth on a range it has never seen
CHOICES = np.linspace(0, 1, 51)
QUERIES = 1500
WRONG_ANSWERS = 127


def set_trust(decoder: RankerDecoder, trust: float) -> None:
    if decoder.uses_prior:
        decoder.trust.copy_(torch.tensor([min(trust, MOST_TRUST_WHEN_NEW), trust]))
    else:
        decoder.trust.fill_(1)


def usual_trust(outfits: int) -> float:
    return MOST_TRUST * outfits / (outfits + HALF_TRUST_OUTFITS)


def validated_trust(scorer: RankerScorer, catalog: Catalog, rng: np.random.Generator) -> float:
    """The most probable trust, given the usual one and how the validation outfits' items rank."""
    valid = catalog.split("valid")
    outfits = valid.take(rng.permutation(len(valid))[:QUERIES])
    chosen = rng.permutation(len(outfits.members))[:QUERIES]
    queries, answers = outfits.leave_one_out().take(chosen), outfits.members[chosen]
    wrong = any_of_category(catalog, blank_categories(catalog), answers, WRONG_ANSWERS, rng)
    candidates = np.column_stack([answers, wrong])

    scorer.decoder.trust.fill_(0)
    prior = scorer.score(queries, candidates)
    scorer.decoder.trust.fill_(1)
    correction = scorer.score(queries, candidates) - prior
    prior[_is_in_query(candidates, queries)] = -np.inf
    likelihoods = np.array(
        [log_softmax(prior + trust * correction, axis=1)[:, 0].mean() for trust in CHOICES]
    )
    surprise = ((CHOICES - usual_trust(len(catalog.split("train")))) / DEVIATION) ** 2 / 2
    # The questions of one outfit are far from independent, so each outfit counts once.
    return float(CHOICES[np.argmax(len(valid) * likelihoods - surprise)])


def _is_in_query(candidates: np.ndarray, queries: Groups) -> np.ndarray:
    found = np.zeros(candidates.shape, bool)
    members, columns = np.nonzero(candidates[queries.owners] == queries.members[:, None])
    found[queries.owners[members], columns] = True
    return found
