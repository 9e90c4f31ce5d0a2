"""Find the W under which people's votes are most likely.

    d(A, B) = √((a − b)ᵀ W (a − b))             P(B is nearer) = σ(d(A, C) − d(A, B))

    diagonal   W = s²I + diag(u²)
    low_rank   W = L Lᵀ
    full       W = s²I + L Lᵀ

The loss is −log P summed over the votes, plus `strength` times the trace of all but s²I. So a strong
regulariser leads back to the Euclidean distance, and a weak one keeps few features or directions.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import scipy.sparse as sp
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.utils.extmath import randomized_svd

from compat_lit.style.metric.votes import Votes, squared_distances

Form = Literal["diagonal", "full", "low_rank"]
# Parameters to each pair's squared distance, and the function that carries a gradient back through it.
Squares = Callable[[np.ndarray], tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]]
MAX_DIRECTIONS = 1024  # L lies in the span of this many principal directions
MAX_TABLE_CELLS = 20_000_000  # past this many pairs × features, u is learned for the most telling features


@dataclass(frozen=True)
class Solution:
    """W = diag(diagonal) + factor · factorᵀ. `margins` covers every question, trained on or not."""

    diagonal: np.ndarray
    factor: np.ndarray
    margins: np.ndarray


def log_loss(margins: np.ndarray, counts: np.ndarray) -> float:
    softplus = np.log1p(np.exp(-np.abs(margins))) + np.maximum(margins, 0)
    return float((counts[:, 0] + counts[:, 1]) @ softplus - counts[:, 0] @ margins)


class Solver:
    """Holds what all fits to one set of questions share. Distances are computed once per pair of items."""

    def __init__(self, features: np.ndarray, votes: Votes) -> None:
        self.features, self.votes = features, votes
        self.ends, (self.to_b, self.to_c) = votes.pairs
        signs = np.tile(np.array([1, -1], np.float32), len(self.ends))
        self.difference = sp.csr_array(  # pairs × items
            (signs, self.ends.ravel(), np.arange(0, len(signs) + 1, 2)), (len(self.ends), len(features))
        )
        self._tables: dict[bytes, tuple[np.ndarray, np.ndarray]] = {}

    def fit(self, form: Form, strength: float, rank: int, training: np.ndarray) -> Solution:
        """Learn from the questions that the mask `training` marks."""
        counts = np.asfortranarray(self.votes.counts * training[:, None])
        width = self.features.shape[1]
        if form == "diagonal":
            chosen, table = self._table(counts)

            def weighted(u: np.ndarray) -> tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]:
                return table @ (u * u), lambda slope: 2 * u * (slope @ table)

            units = np.full(len(chosen), 1 / np.sqrt(table.mean() + 30 * strength / counts.sum() + 1e-12))
            s, u, margins = self._minimise(weighted, units, units**0 / 2, 1, strength, counts)
            return Solution(s**2 + np.bincount(chosen, u * u, width), np.zeros((width, 0)), margins)

        coordinates, directions = self._principal
        shape = (len(directions), min(rank, len(directions)))

        def projected(flat: np.ndarray) -> tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]:
            gaps = self.difference @ (coordinates @ flat.reshape(shape))
            squares = np.einsum("pr,pr->p", gaps, gaps)
            return (
                squares,
                lambda slope: 2 * np.ravel(coordinates.T @ (self.difference.T @ (gaps * slope[:, None]))),
            )

        # Steps in units of each direction's curvature take several times fewer iterations.
        units = np.repeat(
            1 / np.sqrt(coordinates.var(axis=0) + 30 * strength / counts.sum() + 1e-12), shape[1]
        )
        start = np.eye(*shape).ravel() * units / 2
        s, flat, margins = self._minimise(projected, units, start, form == "full", strength, counts)
        return Solution(np.full(width, s**2), directions.T @ flat.reshape(shape), margins)

    def _minimise(
        self,
        squares: Squares,
        units: np.ndarray,
        start: np.ndarray,
        s: float,
        strength: float,
        counts: np.ndarray,
    ) -> tuple[float, np.ndarray, np.ndarray]:
        """The best s and parameters, and their margins. An s that starts at zero stays there."""
        euclidean, total = self._euclidean if s else np.zeros(len(self.ends)), counts.sum()

        def objective(point: np.ndarray) -> tuple[float, np.ndarray]:
            s, parameters = point[0], point[1:] * units
            learned, backward = squares(_single(parameters))
            distances = np.sqrt(s**2 * euclidean + learned + 1e-12)
            margins = distances[self.to_c] - distances[self.to_b]
            slope = self._slope(margins, counts) / (2 * distances)
            gradient = (backward(_single(slope)) + 2 * strength * parameters) * units
            loss = log_loss(margins, counts) + strength * parameters @ parameters
            return loss / total, np.append(2 * s * slope @ euclidean, gradient) / total

        options = {"maxiter": 80, "ftol": 5e-6, "maxcor": 5}
        best = minimize(
            objective, np.append(s, start / units), jac=True, method="L-BFGS-B", options=options
        ).x
        distances = np.sqrt(best[0] ** 2 * euclidean + squares(_single(best[1:] * units))[0])
        return best[0], best[1:] * units, distances[self.to_c] - distances[self.to_b]

    def _slope(self, margins: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """The derivative of the loss by each pair's distance."""
        excess = (counts[:, 0] + counts[:, 1]) * expit(margins) - counts[:, 0]
        return np.bincount(self.to_c, excess, len(self.ends)) - np.bincount(self.to_b, excess, len(self.ends))

    @cached_property
    def _euclidean(self) -> np.ndarray:
        return squared_distances(self.features, self.ends).astype(float)

    @cached_property
    def _principal(self) -> tuple[np.ndarray, np.ndarray]:
        centred = self.features - self.features.mean(axis=0)
        wanted = min(*centred.shape, MAX_DIRECTIONS)
        left, sizes, directions = randomized_svd(centred, wanted, n_oversamples=0, n_iter=1, random_state=0)
        return np.ascontiguousarray(left * sizes), directions

    def _table(self, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The features that get a weight of their own, and each pair's squared difference in them."""
        chosen, room = np.arange(self.features.shape[1]), max(128, MAX_TABLE_CELLS // len(self.ends))
        key = counts.tobytes() if room < len(chosen) else b""
        if key not in self._tables:
            if room < len(chosen):  # those along which the loss falls fastest from W = I
                distances = np.sqrt(self._euclidean + 1e-12)
                slope = self._slope(distances[self.to_c] - distances[self.to_b], counts) / distances
                laplacian = self.difference.T @ sp.diags_array(slope.astype(np.float32)) @ self.difference
                chosen = np.einsum("nd,nd->d", self.features, laplacian @ self.features).argsort()[:room]
            self._tables[key] = chosen, (self.difference @ self.features[:, chosen]) ** 2
        return self._tables[key]


def _single(values: np.ndarray) -> np.ndarray:
    """As float32, without the values whose products would be denormal, which a CPU handles very slowly."""
    return np.where(np.abs(values) < 1e-10, 0, values).astype(np.float32)
