"""What a new item resembles in the catalogue, if anything."""

from collections import Counter

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from compat_lit.models.base import HISTOGRAMS
from data_prep.catalog import Catalog
from data_prep.matrix import read_rows, sample_rows

EXAMPLES = 5000
VOTERS = 5
COMPONENTS = 64
PROBE_EVERY = 4  # examples that the components are not fitted on, which show what residuals are usual
LEAST_DEVIATION = 0.1  # of the mean one, so that a feature that hardly varies decides nothing
ODDEST = 0.015  # the share of those that count as unfamiliar


class FamiliarItems:
    """An item is unfamiliar if the catalogue's principal components leave unusually much of it unexplained.

    Only the networks' features count, since colours and words say little of what kind of thing a photo shows.
    """

    def __init__(self, catalog: Catalog) -> None:
        blocks = zip(catalog.block_kinds, catalog.block_columns, strict=True)
        self.blocks = [
            columns for kind, columns in blocks if kind not in HISTOGRAMS
        ] or catalog.block_columns[:1]
        rows = sample_rows(catalog.features, EXAMPLES)
        features = read_rows(catalog.features, rows)
        self.examples, self.example_categories = (
            self._directions(features),
            catalog.items["category"].to_numpy()[rows],
        )

        self.mean, deviation = features.mean(axis=0), features.std(axis=0)
        self.deviation = deviation.clip(min=LEAST_DEVIATION * deviation.mean() + 1e-12)
        is_probe = np.arange(len(rows)) % PROBE_EVERY == 0
        fitted = self._standardised(features[~is_probe])
        with torch.random.fork_rng([]):
            torch.manual_seed(0)
            self.axes = torch.svd_lowrank(fitted, min(COMPONENTS, min(fitted.shape) // 2))[2]
        self.most_residual = self._residuals(features[is_probe]).quantile(1 - ODDEST, interpolation="higher")

    def categories(self, features: np.ndarray) -> list[str]:
        nearest = (self._directions(features) @ self.examples.T).topk(min(VOTERS, len(self.examples))).indices
        return [Counter(self.example_categories[rows]).most_common(1)[0][0] for rows in nearest.numpy()]

    def is_unfamiliar(self, features: np.ndarray) -> np.ndarray:
        return (self._residuals(features) > self.most_residual).numpy()

    def _residuals(self, features: np.ndarray) -> Tensor:
        vectors = self._standardised(features)
        return (vectors - vectors @ self.axes @ self.axes.T).norm(dim=1)

    def _standardised(self, features: np.ndarray) -> Tensor:
        """Each block has about unit length."""
        parts = self._parts((features - self.mean) / self.deviation)
        return torch.cat([part / part.shape[1] ** 0.5 for part in parts], dim=1)

    def _directions(self, features: np.ndarray) -> Tensor:
        return normalize(torch.cat([normalize(part) for part in self._parts(features)], dim=1))

    def _parts(self, features: np.ndarray) -> list[Tensor]:
        return [torch.tensor(features[:, columns], dtype=torch.float32) for columns in self.blocks]
