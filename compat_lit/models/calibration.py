"""From a scorer's outfit features to the probability that an outfit is real."""

import numpy as np
from scipy.special import expit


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
