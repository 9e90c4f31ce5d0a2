"""An item's tags: the values of its category and its attributes. Tag 0 is padding."""

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from data_prep.catalog import Catalog
from data_prep.runtime.files import fingerprint

VOCABULARY = 1024
TAGS_PER_ITEM = 16
FEWEST_ITEMS_PER_TAG = 8  # a rarer value would only name its items
HASH_DIGITS = 15  # hexadecimal, to fit an int64


class Tags(nn.Module):
    vocabulary: Tensor

    def __init__(self, attributes: bool) -> None:
        super().__init__()
        self.attributes = attributes
        self.register_buffer("vocabulary", torch.zeros(VOCABULARY, dtype=torch.int64))

    def fit(self, catalog: Catalog) -> None:
        training = np.unique(catalog.split("train").members)
        counts = pd.Series(np.concatenate([keys[training] for keys in self._keys(catalog)])).value_counts()
        common = counts.index[(counts >= FEWEST_ITEMS_PER_TAG) & (counts.index != 0)][: VOCABULARY - 1]
        self.vocabulary[1 : 1 + len(common)] = torch.tensor(common.to_numpy())

    def forward(self, catalog: Catalog) -> np.ndarray:
        """(items, TAGS_PER_ITEM), in rising order."""
        known = self.vocabulary.cpu().numpy()
        lookup = pd.Index(known[: 1 + np.count_nonzero(known)])
        columns = [lookup.get_indexer(keys).clip(min=0).astype(np.int16) for keys in self._keys(catalog)]
        padded = np.pad(np.column_stack(columns), [(0, 0), (TAGS_PER_ITEM, 0)])
        return np.sort(padded, axis=1)[:, -TAGS_PER_ITEM:].copy()

    def _keys(self, catalog: Catalog) -> list[np.ndarray]:
        names = ["category", *catalog.attributes] if self.attributes else ["category"]
        return [value_keys(catalog, name) for name in names]


def value_keys(catalog: Catalog, name: str) -> np.ndarray:
    """Each item's hash of the column's name and its value, or 0 if it has none."""
    codes, values = pd.factorize(catalog.items[name])
    keys = [int(fingerprint(name, value)[:HASH_DIGITS], 16) if value else 0 for value in values]
    return np.array(keys, np.int64)[codes]
