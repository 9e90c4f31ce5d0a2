"""Metrics, in which ties get their fair share of credit."""

from collections.abc import Callable

import numpy as np
from scipy.special import digamma

Statistic = Callable[[np.ndarray], float]  # from one weight per question


def standing(scores: np.ndarray, right: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How many scores of each row beat the right one's, and how many equal it (itself included)."""
    return (scores > right[:, None]).sum(axis=1), (scores == right[:, None]).sum(axis=1)


def hit_within(top: int, above: np.ndarray, level: np.ndarray) -> np.ndarray:
    """The chance that the right answer is among the first `top`, if ties are broken at random."""
    return np.clip((top - above) / np.maximum(level, 1), 0, 1) * (level > 0)


def reciprocal_rank(above: np.ndarray, level: np.ndarray) -> np.ndarray:
    """The mean of 1 / rank over the places that the tie covers."""
    return (digamma(above + level + 1) - digamma(above + 1)) / np.maximum(level, 1)


def ndcg_within(top: int, above: np.ndarray, level: np.ndarray) -> np.ndarray:
    """The mean of 1 / log2(1 + rank), or of 0 past `top`, over the places that the tie covers."""
    gains = np.append(0, np.cumsum(1 / np.log2(np.arange(2, top + 2))))
    return (gains[np.minimum(above + level, top)] - gains[np.minimum(above, top)]) / np.maximum(level, 1)


def mean_of(values: np.ndarray) -> Statistic:
    return lambda weights: float(weights @ values / weights.sum())


def auc_of(scores: np.ndarray, labels: np.ndarray) -> Statistic:
    """The chance that a real outfit outscores a false one. Sorted once, for all resamples."""
    levels = np.unique(scores, return_inverse=True)[1]

    def auc(weights: np.ndarray) -> float:
        real, false = (np.bincount(levels, weights * (labels == label)) for label in (True, False))
        return float(real @ (np.cumsum(false) - false / 2) / (real.sum() * false.sum()))

    return auc
