"""How far a change in the ranker's graph travels in one layer."""

import numpy as np
import scipy.sparse as sp

from compat_lit.graph.context import Context
from compat_lit.models.base import Inputs
from compat_lit.models.encoding import Encoding
from data_prep.groups import Groups
from data_prep.matrix import stored_part


def reached(before: Encoding, context: Context, nodes: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The nodes, their partners, the items that had one of them as a look-alike, and the `others`."""
    is_given = np.zeros(context.size, bool)
    is_given[nodes] = True
    is_reached = is_given.copy()
    is_reached[others] = True
    is_reached[context.outfits.take(context.memberships.take(nodes).members).members] = True
    if nodes[0] < before.context.size:
        origin, lists = before.origin or before, listeners(before)
        if "relinked" not in before.derived:
            before.derived["relinked"] = relinked(origin.inputs, before.inputs)
        is_reached[Groups(lists.indptr, lists.indices).take(nodes[nodes < origin.context.size]).members] = (
            True
        )
        since = before.derived["relinked"]
        is_reached[since[is_given[before.inputs["knn_index"][since]].any(axis=1)]] = True
    return np.flatnonzero(is_reached)


def relinked(earlier: Inputs, later: Inputs) -> np.ndarray:
    """The items that have other look-alikes, or are new. A new item changes no other's list."""
    old, new = earlier["knn_index"], later["knn_index"]
    added = np.arange(len(old), len(new))
    if stored_part(new) is stored_part(old):
        return added
    differs = (new[: len(old)] != old) | (later["knn_weight"][: len(old)] != earlier["knn_weight"])
    return np.union1d(np.flatnonzero(differs) // max(1, old.shape[1]), added)


def listeners(encoding: Encoding) -> sp.csc_array:
    """Each item's column has those whose look-alike it is, with their weights.

    They are found only once, for the `origin`, so they lack what has been `relinked` since.
    """
    origin = encoding.origin or encoding
    if "listeners" not in origin.derived:
        index, weights = (np.asarray(origin.inputs[name]) for name in ("knn_index", "knn_weight"))
        starts = np.arange(len(index) + 1, dtype=index.dtype) * index.shape[1]
        by_row = sp.csr_array((weights.ravel(), index.ravel(), starts), shape=(len(index), len(index)))
        origin.derived["listeners"] = by_row.tocsc()
    return origin.derived["listeners"]
