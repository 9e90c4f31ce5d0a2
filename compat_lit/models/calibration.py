"""From a scorer's outfit features to the probability that an outfit is real."""

from collections.abc import Callable

import numpy as np
from scipy.special import expit
from torch import Tensor

from compat_lit.graph.negatives import NegativeSampler
from data_prep.catalog import Catalog
from data_prep.groups import Groups

LARGEST_CALIBRATED = 10  # larger outfits are too rare to fit on
OUTFITS = 8000  # more than these few weights need
CUTS_PER_OUTFIT = 8  # more would only repeat themselves
KEPT_WHOLE = 0.4  # the others are cut to a random length


def outfit_features(outfits: Groups, member_scores: list[np.ndarray]) -> np.ndarray:
    """A one, and the mean and the least of each of the scores, all with three slopes in the outfit's size."""
    summaries = [np.ones(len(outfits))]
    for scores in member_scores:
        summaries += [outfits.mean(scores), np.minimum.reduceat(scores, outfits.offsets[:-1]).astype(float)]
    sizes = outfits.sizes.clip(max=LARGEST_CALIBRATED)
    return np.column_stack(
        [summary * slope for summary in summaries for slope in (1, 1 / sizes, np.log(sizes))]
    )


def fit_calibration(features: np.ndarray, labels: np.ndarray, weight: float = 1) -> np.ndarray:
    """Logistic weights at even odds, with the intercept last. With one class only, they say 0.5 to all.

    `weight` is what each row counts for. The less they count in all, the nearer to 0.5 the result stays.
    """
    from sklearn.linear_model import LogisticRegression  # slow to import, and not needed for serving

    if len(np.unique(labels)) < 2:
        return np.zeros(features.shape[1] + 1)
    mean, deviation = features.mean(0), np.where(np.ptp(features, axis=0) > 0, features.std(0), np.inf)
    fitted = LogisticRegression(C=weight, class_weight="balanced", max_iter=1000).fit(
        (features - mean) / deviation, labels
    )
    weights = fitted.coef_[0] / deviation
    return np.append(weights, fitted.intercept_[0] - mean @ weights)


def probabilities(features: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return expit(features @ weights[:-1] + weights[-1])


def outfit_probabilities(features: np.ndarray, calibration: Tensor) -> np.ndarray:
    """Not numbers, if there were no outfits to calibrate on."""
    weights = calibration.cpu().numpy()
    return probabilities(features, weights) if weights.any() else np.full(len(features), np.nan)


def outfit_calibration(
    features: Callable[[Groups], np.ndarray], catalog: Catalog, rng: np.random.Generator
) -> np.ndarray:
    """Weights that tell validation outfits, whole and cut to every length, from shuffled ones."""
    valid = catalog.split("valid")
    real = valid.take(np.resize(rng.permutation(len(valid)), min(OUTFITS, CUTS_PER_OUTFIT * len(valid))))
    is_whole = rng.random(len(real)) < KEPT_WHOLE
    lengths = np.where(is_whole, LARGEST_CALIBRATED, rng.integers(2, real.sizes + 1))
    questions = NegativeSampler(catalog, "valid", valid, matched=True).against(real.sample(lengths, rng), rng)
    if not len(questions):
        return np.zeros(features(valid).shape[1] + 1)
    return fit_calibration(features(questions.outfits), questions.labels, min(1, len(valid) / len(real)))
