"""What the ranker's scores are before any training."""

import numpy as np

from compat_lit.models.ranker import walks

# In nats: the weights of Σ cos / √|query|, the best cosine, log(votes / expected) and log(1 + outfits).
SIMILARITY, BEST_MATCH, VOTE, POPULARITY = 3.2, 1.6, 1.6, 1.4


def prior_logits(features: np.ndarray) -> np.ndarray:
    """For pair features (..., PAIR_FEATURES), the decoder's three Logits as (3, ...)."""
    similarity = SIMILARITY * features[..., walks.MEAN_COSINE] / np.sqrt(features[..., walks.QUERY_SHARE])
    popularity = POPULARITY * np.log(1 + features[..., walks.POPULARITY])
    votes = VOTE * np.log((1 + features[..., walks.VOTES]) / (1 + features[..., walks.EXPECTED_VOTES]))
    fit = similarity + BEST_MATCH * features[..., walks.BEST_COSINE] + votes
    return np.array([similarity + popularity, fit + popularity, fit])
