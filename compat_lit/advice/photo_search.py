"""How well a text describes the photos, without reading all of them for each text.

An item's photo counts by its cosine with the text, in deviations from the catalogue's mean. So do the photos
of the items that share its values. Those means are linear in the text's vector and the variance is quadratic,
so one pass over the photos serves every text.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import scipy.sparse as sp
import torch
from torch.nn.functional import normalize

from compat_lit.advice.catalog_search import MOST_VALUES
from compat_lit.models.vector_index import VectorIndex
from data_prep.catalog import Catalog
from data_prep.features.clip import Clip
from data_prep.groups import Groups
from data_prep.matrix import read_blocks, side_by_side

VALUE_WEIGHT = 10.0  # for the mean photo of a value, beside 1 for the item's own. It works in any language.
PRIOR_ITEMS = 40  # at the overall mean in every value, so that a rare one counts for little
LEAST_VARIANCE = 1e-8  # less is rounding, as when all photos are the same

INDEXED_ABOVE = 16_000  # items. The photos of fewer are kept in memory.
EXACT_UP_TO = 1024  # rows of a pool
SHORTLIST = 512  # for each tier. It is the same for most counts, so that their answers start alike.
TIER_DEVIATIONS = 1.0
MOST_DEVIATIONS = 8.0  # that a photo is expected to add


class PhotoSearch:
    def __init__(
        self, catalog: Catalog, clip: Clip, block: slice, columns: list[tuple[np.ndarray, dict[str, int]]]
    ) -> None:
        """`block` is CLIP's part of the features. The first of the coded `columns` is the category."""
        self.catalog, self.clip, self.block = catalog, clip, block
        self.is_indexed, self.categories = len(catalog) > INDEXED_ABOVE, columns[0][0]
        few = [(codes, len(values)) for codes, values in columns if len(values) <= MOST_VALUES]
        places = side_by_side(size for _, size in few)
        values = np.zeros((len(catalog), len(few)), np.int64)
        self.kinds = np.zeros(len(catalog), np.int64)  # the same for items that agree in all those columns
        for column, ((codes, size), place) in enumerate(zip(few, places, strict=True)):
            values[:, column] = place.start + codes
            self.kinds = pd.factorize(self.kinds * size + codes)[0]
        has_value = Groups.from_matrix(values).incidence(sum(size for _, size in few)).astype(float)
        self.values_of_kind = has_value[np.unique(self.kinds, return_index=True)[1]]
        self.mean, self.covariance, sums = self._moments(has_value)
        self.value_means = _value_means(sums, (has_value.T @ has_value).toarray(), places)

    def match(self, text: str, by_words: np.ndarray) -> "PhotoMatch":
        vector = self.clip.embed_descriptions([text])[0]
        vector = vector / np.sqrt(max(vector @ self.covariance @ vector, LEAST_VARIANCE))
        by_kind = VALUE_WEIGHT * (self.values_of_kind @ (self.value_means @ vector)) - self.mean @ vector
        return PhotoMatch(self, vector.astype(np.float32), by_kind, by_words)

    def photos(self, rows: np.ndarray) -> np.ndarray:
        """As unit vectors."""
        return self._read_photos(rows) if self.is_indexed else self._all_photos[rows]

    @cached_property
    def index(self) -> VectorIndex:
        return VectorIndex.build(self._read_photos, self.categories)

    @cached_property
    def _all_photos(self) -> np.ndarray:
        return self._read_photos(np.arange(len(self.catalog)))

    def _read_photos(self, rows: np.ndarray) -> np.ndarray:
        return np.concatenate([*map(self._unit, read_blocks(self.catalog.features, rows))])

    def _unit(self, features: np.ndarray) -> np.ndarray:
        return normalize(torch.from_numpy(features[:, self.block]).float()).numpy()

    def _moments(self, has_value: sp.csr_array) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The photos' mean and covariance, and for each value the sum of its photos less that mean."""
        width, start = self.block.stop - self.block.start, 0
        total, products = np.zeros(width), np.zeros((width, width))
        sums = np.zeros((has_value.shape[1], width))
        for photos in map(self._unit, read_blocks(self.catalog.features)):
            total += photos.sum(axis=0, dtype=float)
            products += photos.T @ photos
            sums += has_value[start : start + len(photos)].T @ photos
            start += len(photos)
        mean = total / len(self.catalog)
        covariance = products / len(self.catalog) - np.outer(mean, mean)
        return mean, covariance, sums - np.outer(has_value.sum(axis=0), mean)


def _value_means(sums: np.ndarray, together: np.ndarray, columns: list[slice]) -> np.ndarray:
    """Each column explains what those before it left, so two that say the same do not count twice.

    `together` counts the items that have both of two values.
    """
    means = np.zeros_like(sums)
    for values in columns:
        left = sums[values] - together[values] @ means
        means[values] = left / (together.diagonal()[values, None] + PRIOR_ITEMS)
    return means


@dataclass
class PhotoMatch:
    """One text's scores."""

    search: PhotoSearch
    vector: np.ndarray  # the text's, scaled so that its products with the photos have a deviation of 1
    by_kind: np.ndarray
    by_words: np.ndarray

    def scores(self, rows: np.ndarray) -> np.ndarray:
        return self._by_columns(rows) + self.search.photos(rows) @ self.vector

    def shortlist(self, pool: np.ndarray, count: int) -> np.ndarray:
        """Rows in rising order that are likely to hold the pool's `count` best.

        Within a tier the columns score about the same, so the photos decide and the index can choose.
        """
        if not self.search.is_indexed or len(pool) <= max(count, EXACT_UP_TO):
            return pool
        by_columns, chosen, scores = self._by_columns(pool), [], np.full(count, -np.inf)
        best_photo = self.search.mean @ self.vector + MOST_DEVIATIONS
        while len(pool):
            is_in_tier = by_columns >= by_columns.max() - TIER_DEVIATIONS
            chosen.append(self._best_photos(pool[is_in_tier], max(SHORTLIST, 2 * count)))
            scores = np.sort(np.append(scores, self.scores(chosen[-1])))[-count:]
            may_win = ~is_in_tier & (by_columns > scores[0] - best_photo)
            pool, by_columns = pool[may_win], by_columns[may_win]
        return np.sort(np.concatenate(chosen))

    def _best_photos(self, rows: np.ndarray, count: int) -> np.ndarray:
        return rows if len(rows) <= count else self.search.index.search(self.vector[None], rows, count)[0][0]

    def _by_columns(self, rows: np.ndarray) -> np.ndarray:
        return self.by_words[rows] + self.by_kind[self.search.kinds[rows]]
