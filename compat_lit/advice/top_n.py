"""The best of a pool of candidates."""

import numpy as np
import pandas as pd
import torch

from compat_lit.models.scorer import Scorer
from data_prep.groups import Groups


class TopN:
    def __init__(self, product_ids: pd.Series) -> None:
        # A number for each item's product. An item without a product id is a product of its own.
        own_numbers = len(product_ids) + np.arange(len(product_ids))
        self.products = np.where(product_ids == "", own_numbers, pd.factorize(product_ids)[0])
        self.most_variants = int(np.bincount(self.products).max())

    def __call__(
        self, scorer: Scorer, queries: Groups, pool: np.ndarray, top: int
    ) -> tuple[Groups, np.ndarray]:
        """Each query's best of the pool, with their scores: one variant per product, and none of its own.

        Ties go to the earlier row, so a shorter answer is the start of a longer one.
        """
        if not len(pool):
            return Groups.from_matrix(np.zeros((len(queries), 0))), np.zeros(0)
        scores = scorer.search(queries, pool)
        products, in_catalogue = self.products[pool], queries.members < len(self.products)
        members, places = np.nonzero(self.products[queries.members[in_catalogue], None] == products)
        scores[queries.owners[in_catalogue][members], places] = -np.inf

        wanted = min(len(pool), top * self.most_variants)
        least = torch.from_numpy(scores).topk(wanted).values[:, -1:].numpy()
        asking, places = np.nonzero(scores >= least.clip(min=np.finfo(least.dtype).min))
        order = np.lexsort((-scores[asking, places], asking))
        if self.most_variants > 1:
            keys = asking[order] * (products.max() + 1) + products[places[order]]
            order = order[np.sort(np.unique(keys, return_index=True)[1])]
        asking, places = asking[order], places[order]
        kept = np.arange(len(asking)) - np.searchsorted(asking, asking) < top
        asking, places = asking[kept], places[kept]
        sizes = np.bincount(asking, minlength=len(queries))
        return Groups.from_sizes(sizes, pool[places]), scores[asking, places].astype(float)
