"""From a scorer's outfit features to the probability that an outfit is real."""

import numpy as np
from scipy.special import expit

from data_prep.groups import Groups

LARGEST_CALIBRATED = 10  # larger outfits are too rare to fit on


def outfit_features(outfits: Groups, member_scores: list[np.ndarray]) -> np.ndarray:
    """A one, and the mean and the least of each of the scores, all with three slopes in the outfit's size."""
    summaries = [np.ones(len(outfits))]
    for scores in member_scores:
        summaries += [outfits.mean(scores), np.minimum.reduceat(scores, outfits.offsets[:-1]).astype(float)]
    sizes = outfits.sizes.clip(max=LARGEST_CALIBRATED)
    return np.column_stack(
        [summary * slope for summary in summaries for slope in (1, 1 / sizes, np.log(sizes))]
    )


def fit_calibration(features: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Logistic weights at even odds, with the intercept last. With one class only, they say 0.5 to all."""
    from sklearn.linear_model import LogisticRegression  # slow to import, and not needed for serving

    if len(np.unique(labels)) < 2:
        return np.zeros(features.shape[1] + 1)
    mean, deviation = features.mean(0), np.where(np.ptp(features, axis=0) > 0, features.std(0), np.inf)
    fitted = LogisticRegression(class_weight="balanced", max_iter=1000).fit(
        (features - mean) / deviation, labels
    )
    weights = fitted.coef_[0] / deviation
    return np.append(weights, fitted.intercept_[0] - mean @ weights)


def probabilities(features: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return expit(features @ weights[:-1] + weights[-1])
