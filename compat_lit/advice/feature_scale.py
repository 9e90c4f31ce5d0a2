"""Whether feature vectors could have come from where a run's own came from."""

from dataclasses import dataclass

import numpy as np

from data_prep.matrix import read_rows, sample_rows

SAMPLE = 4096
MARGIN = 10  # how many times shorter or longer than any of the run's own a vector may be


@dataclass(frozen=True)
class FeatureScale:
    shortest: float
    longest: float
    distance: float  # the root mean square between two items

    @classmethod
    def of(cls, features: np.ndarray) -> "FeatureScale":
        sample = read_rows(features, sample_rows(features, SAMPLE)).astype(float)
        lengths = np.linalg.norm(sample, axis=1)
        return cls(lengths.min(), lengths.max(), np.sqrt(2 * sample.var(axis=0).sum()))

    def is_odd(self, vectors: np.ndarray) -> np.ndarray:
        lengths = np.linalg.norm(vectors.astype(float), axis=-1)
        return (lengths < self.shortest / MARGIN) | (lengths > self.longest * MARGIN)
