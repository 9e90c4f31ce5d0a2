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
        lists = listeners(before)
        listed = lists.shape[0]
        is_reached[Groups(lists.indptr, lists.indices).take(nodes[nodes < listed]).members] = True
        is_reached[listed : before.context.size] |= is_given[before.inputs["knn_index"][listed:]].any(axis=1)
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

    They are found again only when a stored list has changed, so they lack the items added since.
    """
    index, weights = (stored_part(encoding.inputs[name]) for name in ("knn_index", "knn_weight"))
    source, lists = encoding.derived.get("listeners", (None, None))
    if source is not index:
        starts = np.arange(len(index) + 1, dtype=index.dtype) * index.shape[1]
        lists = sp.csr_array((weights.ravel(), index.ravel(), starts), shape=(len(index), len(index))).tocsc()
        encoding.derived["listeners"] = index, lists
    return lists
