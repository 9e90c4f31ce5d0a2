"""What is bought together, as a term of the ranker's score. Orders are no looks, so none is trained on."""

import numpy as np
import scipy.sparse as sp

from compat_lit.models.base import Inputs
from data_prep.catalog import Catalog
from data_prep.groups import Groups

PARTNERS = 32  # that are kept for each item
PRIOR_ORDERS = 1.0  # on both sides of a pair's lift, so that one chance purchase counts for little
WEIGHT = 4.0  # in nats


def bought_together(catalog: Catalog, among: Inputs | None) -> Inputs:
    """Each item's best partners, by log((orders + prior) / (expected orders + prior)), if that is above 0."""
    baskets = catalog.baskets.keep(~catalog.is_held_out[catalog.baskets.members])
    width = among["bought_index"].shape[1] if among else PARTNERS * bool(len(baskets))
    index, evidence = np.zeros((len(catalog), width), np.int32), np.zeros((len(catalog), width), np.float32)
    if len(baskets) and not among:
        incidence = baskets.incidence(len(catalog))
        # Each item of a basket has one unit to share among its partners.
        pairs = (incidence.T @ (incidence / np.maximum(baskets.sizes - 1, 1)[:, None])).tocoo()
        uses = np.bincount(baskets.members, minlength=len(catalog))
        expected = uses[pairs.row] * uses[pairs.col] / uses.sum()
        logs = np.log((pairs.data + PRIOR_ORDERS) / (expected + PRIOR_ORDERS))
        order = np.lexsort((-logs, pairs.row))
        order = order[((logs > 0) & (pairs.row != pairs.col))[order]]
        places = np.arange(len(order)) - np.searchsorted(pairs.row[order], pairs.row[order])
        order, places = order[places < width], places[places < width]
        index[pairs.row[order], places], evidence[pairs.row[order], places] = pairs.col[order], logs[order]
    return {"bought_index": index, "bought_evidence": evidence}


class OrderEvidence:
    def __init__(self, inputs: Inputs, items: np.ndarray) -> None:
        """`items` has each node's row of the inputs."""
        self.index, self.evidence, self.items = inputs["bought_index"], inputs["bought_evidence"], items
        self.has_orders = self.index.shape[1] > 0

    def partners(self, queries: Groups) -> np.ndarray:
        """A row for each query with what was bought with its items. Item 0 fills it."""
        if not self.has_orders:
            return np.zeros((len(queries), 0), np.int64)
        places = np.minimum(np.arange(queries.sizes.max()), queries.sizes[:, None] - 1)
        members = self.items[queries.members[queries.offsets[:-1, None] + places]]
        return self.index[members].reshape(len(queries), -1)

    def __call__(self, queries: Groups, candidates: np.ndarray) -> np.ndarray | float:
        """WEIGHT · Σ evidence / √|query|, as (queries, C). `candidates` is (queries, C) or (1, C)."""
        if not self.has_orders:
            return 0.0
        items = self.items[queries.members]
        index, evidence = self.index[items], self.evidence[items]
        values = WEIGHT * evidence / np.sqrt(queries.sizes[queries.owners, None], dtype=np.float32)
        owners = np.repeat(queries.owners, index.shape[1])
        sums = sp.csr_array((values.ravel(), (owners, index.ravel())), shape=(len(queries), len(self.index)))
        if len(candidates) == 1:
            return sums[:, self.items[candidates[0]]].toarray()
        return sums[np.arange(len(queries))[:, None], self.items[candidates]].toarray()
