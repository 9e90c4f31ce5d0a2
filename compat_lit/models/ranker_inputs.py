"""What the ranker reads of an item: its main visual components, its attributes and its look-alikes."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from compat_lit.models.base import Inputs, Scaler
from compat_lit.models.lookalikes import lookalikes
from compat_lit.models.rows import Stacked, take_rows
from data_prep.catalog import Catalog
from data_prep.files import fingerprint
from data_prep.matrix import sample_rows

PCA_SAMPLE = 20_000
VOCABULARY = 1024
TAGS_PER_ITEM = 16
FEWEST_ITEMS_PER_TAG = 8


class Describer(nn.Module):
    """A tag is a value of the category or of an attribute. Tag 0 is padding."""

    axes: Tensor
    whitening: Tensor
    vocabulary: Tensor

    def __init__(self, features: int, components: int, lookalikes: int, attributes: bool) -> None:
        super().__init__()
        self.components, self.lookalikes = min(components, features), lookalikes
        self.attributes = attributes
        self.register_buffer("axes", torch.zeros(features, self.components))
        self.register_buffer("whitening", torch.zeros(self.components))
        self.register_buffer("vocabulary", torch.zeros(VOCABULARY, dtype=torch.int64))

    def fit(self, catalog: Catalog, scaler: Scaler, rows: np.ndarray) -> None:
        """Tags are those of the training `rows`. Components need no outfits, so all photos count."""
        some_items = sample_rows(catalog.features, PCA_SAMPLE)
        sample = torch.cat(list(scaler.blocks(catalog.features, some_items)))
        found = min(self.components, len(sample))
        _, spread, axes = torch.svd_lowrank(sample, min(found + 32, *sample.shape), niter=3)
        spread = spread[:found] / len(sample) ** 0.5
        # Half whitened: the strongest components still lead, but do not drown the others.
        self.whitening[:found] = (spread + 0.01 * spread[0] + 1e-6).rsqrt()
        self.axes[:, :found] = axes[:, :found] * self.whitening[:found]

        counts = pd.Series(np.concatenate([keys[rows] for keys in self._tag_keys(catalog)])).value_counts()
        common = counts.index[(counts >= FEWEST_ITEMS_PER_TAG) & (counts.index != 0)][: VOCABULARY - 1]
        self.vocabulary[1 : 1 + len(common)] = torch.tensor(common.to_numpy())

    def forward(self, catalog: Catalog, scaler: Scaler, among: Inputs | None) -> Inputs:
        looks = torch.cat(
            [normalize(block @ self.axes).cpu() for block in scaler.blocks(catalog.features)]
        ).numpy()
        keys = list(self._tag_keys(catalog))
        own = {"looks": looks, "kinds": keys[0]}
        alikes, cosines = self._lookalikes(own, among or {name: array[:0] for name, array in own.items()})

        known = self.vocabulary.cpu().numpy()
        lookup = pd.Index(known[: 1 + np.count_nonzero(known)])
        tags = np.column_stack([lookup.get_indexer(column).clip(min=0).astype(np.int16) for column in keys])
        tags = np.sort(np.pad(tags, [(0, 0), (TAGS_PER_ITEM, 0)]), axis=1)[:, -TAGS_PER_ITEM:]
        return own | {"tags": tags.copy(), "alikes": alikes, "likeness": cosines**2}

    def _lookalikes(self, own: Inputs, among: Inputs) -> tuple[np.ndarray, np.ndarray]:
        """Rows of `among` followed by `own`. Only those of the same kinds are read."""
        kinds = np.concatenate([among["kinds"], own["kinds"]])
        rows = np.flatnonzero(np.isin(kinds, own["kinds"]))
        looks = Stacked(among["looks"], own["looks"]) if len(among["looks"]) else own["looks"]
        # Fully whitened, fine details such as the cut count for more, and that finds better look-alikes.
        details = take_rows(looks, rows).mul_(self.whitening.cpu())
        normalize(details, out=details)
        places, cosines = lookalikes(
            details.numpy(), kinds[rows], self.lookalikes, len(rows) - len(own["kinds"])
        )
        return rows.astype(places.dtype)[places], cosines

    def _tag_keys(self, catalog: Catalog) -> Iterator[np.ndarray]:
        """For the category and each attribute, each item's hash of name and value, or 0 if it has none."""
        for name in ("category", *catalog.attributes * self.attributes):
            codes, values = pd.factorize(catalog.items[name])
            keys = [int(fingerprint(name, value)[:15], 16) if value else 0 for value in values]
            yield np.array(keys, np.int64)[codes]
