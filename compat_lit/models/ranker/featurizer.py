"""What the ranker reads of an item: its main visual components, its tags and its visual neighbours."""

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from compat_lit.models.base import Inputs, Scaler
from compat_lit.models.ranker.knn import nearest_in_category
from compat_lit.models.rows import Stacked, take_rows
from data_prep.catalog import Catalog
from data_prep.matrix import sample_rows
from data_prep.runtime.files import fingerprint

PCA_SAMPLE = 20_000
PCA_OVERSAMPLING = 32  # a randomised SVD is inexact in its last directions
WHITENING_FLOOR = 0.01  # of the first component's spread, so that noise is not blown up
VOCABULARY = 1024
TAGS_PER_ITEM = 16
FEWEST_ITEMS_PER_TAG = 8  # a rarer value would only name its items
HASH_DIGITS = 15  # hexadecimal, to fit an int64


class ItemFeaturizer(nn.Module):
    """A tag is a value of the category or of an attribute. Tag 0 is padding."""

    axes: Tensor
    whitening: Tensor
    vocabulary: Tensor

    def __init__(self, features: int, components: int, neighbours: int, attributes: bool) -> None:
        super().__init__()
        self.components, self.neighbours, self.attributes = min(components, features), neighbours, attributes
        self.register_buffer("axes", torch.zeros(features, self.components))
        self.register_buffer("whitening", torch.zeros(self.components))
        self.register_buffer("vocabulary", torch.zeros(VOCABULARY, dtype=torch.int64))

    def fit(self, catalog: Catalog, scaler: Scaler) -> None:
        """Tags are those of the training items. Components need no outfits, so all photos count."""
        sample = torch.cat(list(scaler.blocks(catalog.features, sample_rows(catalog.features, PCA_SAMPLE))))
        found = min(self.components, len(sample))
        _, spread, axes = torch.svd_lowrank(sample, min(found + PCA_OVERSAMPLING, *sample.shape), niter=3)
        spread = spread[:found] / len(sample) ** 0.5
        # Half whitened: the strongest components still lead, but do not drown the others.
        self.whitening[:found] = (spread + WHITENING_FLOOR * spread[0] + 1e-6).rsqrt()
        self.axes[:, :found] = axes[:, :found] * self.whitening[:found]

        training = np.unique(catalog.split("train").members)
        counts = pd.Series(
            np.concatenate([keys[training] for keys in self._tag_keys(catalog)])
        ).value_counts()
        common = counts.index[(counts >= FEWEST_ITEMS_PER_TAG) & (counts.index != 0)][: VOCABULARY - 1]
        self.vocabulary[1 : 1 + len(common)] = torch.tensor(common.to_numpy())

    def forward(self, catalog: Catalog, scaler: Scaler, among: Inputs | None) -> Inputs:
        """visual (N, components), category (N,), tags (N, TAGS_PER_ITEM), knn_index and knn_weight (N, K)."""
        visual = torch.cat([normalize(block @ self.axes).cpu() for block in scaler.blocks(catalog.features)])
        keys = self._tag_keys(catalog)
        own = {"visual": visual.numpy(), "category": keys[0]}
        knn_index, cosines = self._nearest(own, among)

        known = self.vocabulary.cpu().numpy()
        lookup = pd.Index(known[: 1 + np.count_nonzero(known)])
        tags = np.column_stack([lookup.get_indexer(column).clip(min=0).astype(np.int16) for column in keys])
        tags = np.sort(np.pad(tags, [(0, 0), (TAGS_PER_ITEM, 0)]), axis=1)[:, -TAGS_PER_ITEM:]
        return own | {"tags": tags.copy(), "knn_index": knn_index, "knn_weight": cosines**2}

    def _nearest(self, own: Inputs, among: Inputs | None) -> tuple[np.ndarray, np.ndarray]:
        """Rows of `among` followed by `own`. Only those of the same categories are read."""
        categories = np.concatenate([among["category"], own["category"]]) if among else own["category"]
        visual = Stacked(among["visual"], own["visual"]) if among else own["visual"]
        rows = np.flatnonzero(np.isin(categories, own["category"]))
        # Fully whitened, fine details such as the cut count for more, and that finds better neighbours.
        details = take_rows(visual, rows).mul_(self.whitening.cpu())
        normalize(details, out=details)
        first_own = len(rows) - len(own["category"])
        places, cosines = nearest_in_category(details.numpy(), categories[rows], self.neighbours, first_own)
        return rows.astype(places.dtype)[places], cosines

    def _tag_keys(self, catalog: Catalog) -> list[np.ndarray]:
        """For the category and each attribute, each item's hash of name and value, or 0 if it has none."""
        columns = []
        for name in ["category", *catalog.attributes] if self.attributes else ["category"]:
            codes, values = pd.factorize(catalog.items[name])
            keys = [int(fingerprint(name, value)[:HASH_DIGITS], 16) if value else 0 for value in values]
            columns.append(np.array(keys, np.int64)[codes])
        return columns
