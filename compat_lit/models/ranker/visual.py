"""An item's visual vector: how its photo and its words differ from what is usual for its category."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from compat_lit.models.base import Inputs, Scaler
from compat_lit.models.ranker.tags import value_keys
from compat_lit.models.scorer import chunks
from data_prep.catalog import Catalog
from data_prep.matrix import read_blocks, read_rows, sample_rows, side_by_side

PCA_SAMPLE = 20_000
PCA_OVERSAMPLING = 32  # a randomised SVD is inexact in its last directions
WHITENING = 0.4  # the power of its spread that divides a component: the strongest lead, but do not drown
WHITENING_FLOOR = 0.01  # of the first component's spread, so that noise is not blown up
SOURCE_WEIGHTS = {"colour": 0.55, "words": 1.3}  # beside 1 for a network
CENTRED_BY = ("category", "season")  # a season has a photo style of its own, which says nothing of an item
PSEUDO_ITEMS = 2  # at the overall mean in every group, so that an item alone in one keeps its direction
ROWS_AT_ONCE = 65_536


class VisualVectors(nn.Module):
    """Each source of features gives a part of fixed length, from its own principal components."""

    axes: Tensor
    whitening: Tensor
    weights: Tensor

    def __init__(self, blocks: Sequence[int], components: int, centre: bool) -> None:
        super().__init__()
        most = components if len(blocks) == 1 else (components + 1) // 2
        self.columns, self.parts = side_by_side(blocks), side_by_side([min(most, width) for width in blocks])
        self.size, self.centred_by = self.parts[-1].stop, CENTRED_BY if centre else ()
        self.register_buffer("axes", torch.zeros(sum(blocks), self.size))
        self.register_buffer("whitening", torch.zeros(self.size))
        self.register_buffer("weights", torch.ones(len(blocks)))

    def fit(self, catalog: Catalog, scaler: Scaler) -> None:
        rows = sample_rows(catalog.features, PCA_SAMPLE)
        scaled = torch.cat(list(scaler.blocks(catalog.features, rows)))
        present = self._present(read_rows(catalog.features, rows))
        for source, (columns, part) in enumerate(zip(self.columns, self.parts, strict=True)):
            if not len(sample := scaled[present[:, source], columns]):
                continue
            for keys in self._groups(catalog):
                keys = keys[rows][present[:, source].numpy()]
                sample -= _looked_up(keys, *_means(sample, keys))
            found = min(part.stop - part.start, len(sample))
            _, spread, axes = torch.svd_lowrank(sample, min(found + PCA_OVERSAMPLING, *sample.shape), niter=3)
            spread = spread[:found] / len(sample) ** 0.5
            whitening = (spread + WHITENING_FLOOR * spread[0] + 1e-6) ** -WHITENING
            self.whitening[part][:found] = whitening
            self.axes[columns, part][:, :found] = axes[:, :found] * whitening
        self.weights.copy_(torch.tensor([SOURCE_WEIGHTS.get(kind, 1) for kind in catalog.block_kinds]))

    def forward(self, catalog: Catalog, scaler: Scaler, among: Inputs | None) -> Inputs:
        """visual (N, size), and the `centres` of those groups, named by `centre_keys`, that `among` lacks."""
        projected = torch.cat([(block @ self.axes).cpu() for block in scaler.blocks(catalog.features)])
        present = torch.cat([self._present(block) for block in read_blocks(catalog.features)])
        keys, centres = np.zeros(0, np.int64), projected[:0]
        if among:
            keys, centres = np.asarray(among["centre_keys"]), torch.from_numpy(np.asarray(among["centres"]))
        first_own = len(keys)
        for groups in self._groups(catalog):
            own_keys, own_centres = _means(projected, np.where(np.isin(groups, keys), 0, groups))
            keys, centres = np.concatenate([keys, own_keys]), torch.cat([centres, own_centres])
            for rows in chunks(len(groups), ROWS_AT_ONCE):
                projected[rows] -= _looked_up(groups[rows], keys, centres)
        for source, part in enumerate(self.parts):
            projected[~present[:, source], part] = 0
        return {
            "visual": self._to_unit_length(projected).numpy(),
            "centre_keys": keys[first_own:],
            "centres": centres[first_own:].numpy(),
        }

    def details(self, visual: Tensor) -> Tensor:
        """Whitened once more, in place. The cut then counts for more, and that finds better neighbours."""
        return self._to_unit_length(visual.mul_(self.whitening.cpu()))

    def _to_unit_length(self, vectors: Tensor) -> Tensor:
        for part, weight in zip(self.parts, self.weights.cpu().tolist(), strict=True):
            normalize(vectors[:, part], out=vectors[:, part]).mul_(weight)
        return normalize(vectors, out=vectors)

    def _groups(self, catalog: Catalog) -> Iterator[np.ndarray]:
        return (value_keys(catalog, name) for name in self.centred_by if name in catalog.items)

    def _present(self, features: np.ndarray) -> Tensor:
        """(items, sources). A photo that a call brings has no words, for one."""
        return torch.from_numpy(np.column_stack([features[:, c].any(axis=1) for c in self.columns]))


def _means(vectors: Tensor, keys: np.ndarray) -> tuple[np.ndarray, Tensor]:
    """The distinct keys other than 0, and the mean of each one's vectors."""
    distinct, places, counts = np.unique(keys, return_inverse=True, return_counts=True)
    sums = vectors.new_zeros(len(distinct), vectors.shape[1]).index_add_(0, torch.from_numpy(places), vectors)
    means = sums / torch.from_numpy(counts + PSEUDO_ITEMS)[:, None]
    return distinct[distinct != 0], means[distinct != 0]


def _looked_up(wanted: np.ndarray, keys: np.ndarray, means: Tensor) -> Tensor:
    """Zeros for a key that has no mean."""
    padded = torch.cat([means, means.new_zeros(1, means.shape[1])])
    return padded[pd.Index(keys).get_indexer(wanted)]
