"""EASE (Steck, 2019): a linear auto-encoder of the outfits, in closed form and in bounded memory.

B = I − P / diag(P), with P = (XᵀX + λI)⁻¹. Items that no chain of outfits joins have no weight, so each
connected component is solved on its own, and only an item's largest weights are kept.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import scipy.sparse as sp
import torch
from scipy.sparse.csgraph import connected_components

from compat_lit.graph.context import Context

REGULARISER = 10.0  # λ, chosen on MANGO's validation outfits
LARGEST_BLOCK = 8192  # 270 MB. A larger component keeps its most used items.
MOST_WORK = 2 * LARGEST_BLOCK**3  # with many large components, each keeps fewer
SMALL_BLOCK = 256  # small components are solved together
WEIGHTS_PER_ITEM = 256
DIGITS = 6  # so that rounding errors do not order items that tie


def ease_weights(context: Context) -> sp.csr_array:
    """B, as nodes × nodes."""
    empty = np.zeros(0, np.int32)
    parts = [(np.zeros(0, np.float32), empty, empty)]
    for nodes in _blocks(context):
        gram = torch.from_numpy(context.cooccurrence[nodes][:, nodes].toarray())
        gram.diagonal().add_(torch.from_numpy(context.popularity[nodes] + REGULARISER))
        torch.linalg.cholesky(gram, out=gram)
        weights = torch.cholesky_inverse(gram, out=gram)
        weights.div_(-weights.diagonal().clone()).fill_diagonal_(0)
        columns = weights.abs().topk(min(WEIGHTS_PER_ITEM, len(nodes)), sorted=False).indices
        values = weights.gather(1, columns).numpy().round(DIGITS)
        rows, places = values.nonzero()
        parts.append((values[rows, places], nodes[rows], nodes[columns.numpy()[rows, places]]))
    values, rows, others = map(np.concatenate, zip(*parts, strict=True))
    return sp.csr_array((values, (rows, others)), shape=(context.size, context.size))


def _blocks(context: Context) -> Iterator[np.ndarray]:
    """Sets of nodes that are solved at once. Each holds whole components, or the most used part of one."""
    _, components = connected_components(context.cooccurrence, directed=False)
    nodes = np.lexsort((-context.popularity, components)).astype(np.int32)
    nodes = nodes[context.popularity[nodes] > 0]
    sizes, largest = np.bincount(components[nodes]), LARGEST_BLOCK
    while np.sum(np.minimum(sizes, largest) ** 3.0) > MOST_WORK:
        largest //= 2
    places = pd.Series(nodes).groupby(components[nodes]).cumcount().to_numpy()
    nodes, places = nodes[places < largest], places[places < largest]
    starts = np.arange(len(nodes)) - places  # of each node's component
    # A large component starts a block of its own.
    keys = np.where(sizes[components[nodes]] > SMALL_BLOCK, -1 - starts, starts // SMALL_BLOCK)
    if len(nodes):
        yield from np.split(nodes, np.flatnonzero(np.diff(keys)) + 1)
