"""The ranker's graph: an item hears from its partners in outfits, and from its visual neighbours."""

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from compat_lit.graph import backend
from compat_lit.graph.adjacency import Adjacency
from compat_lit.graph.context import Context
from compat_lit.models.base import Inputs


def ranker_graph(inputs: Inputs, context: Context, into: np.ndarray | None = None) -> backend.Graph:
    """With the edges `into` some nodes or all."""
    sources, places, data = _edges(inputs, context, into)
    targets = places if into is None else into[places]
    graph = backend.dgl.graph((torch.from_numpy(sources), torch.from_numpy(targets)), num_nodes=context.size)
    graph.edata.update(data)
    return graph


def ranker_block(inputs: Inputs, context: Context, into: np.ndarray) -> tuple[np.ndarray, Adjacency]:
    """The nodes that those of `into` hear from, which start with their own, and the edges between them.

    DGL's `to_block` gives the same, but is slower for so few nodes, and a call would have to import DGL.
    """
    sources, places, data = _edges(inputs, context, into)
    numbers, nodes = pd.factorize(np.concatenate([into, sources]))
    ends = torch.from_numpy(places), torch.from_numpy(numbers[len(into) :])
    return nodes, Adjacency.from_edges(*ends, (len(into), len(nodes)), **data)


def _edges(
    inputs: Inputs, context: Context, into: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray, dict[str, Tensor]]:
    """Each one's source, its target's place in `into`, and a `shared` or a `knn_weight`, with 0 as the other.

    From a partner j: shared outfits / √(outfits of j), so that popular items count for less.
    """
    partners = context.cooccurrence.tocoo() if into is None else context.partners(into)
    items = context.items if into is None else context.items[into]
    usable = slice(None if context.copies is None else 0)  # no copy stands for a visual neighbour
    knn_index, knn_weight = (inputs[name][items, usable] for name in ("knn_index", "knn_weight"))
    sources = np.concatenate([partners.col, knn_index.ravel()], dtype=np.int64)
    places = np.concatenate([partners.row, np.arange(len(items)).repeat(knn_index.shape[1])])
    shared = partners.data / np.sqrt(context.popularity[partners.col], dtype=np.float32)
    data = {
        "shared": np.pad(shared, (0, knn_index.size)),
        "knn_weight": np.pad(knn_weight.ravel(), (len(shared), 0)),
    }
    return sources, places, {name: torch.from_numpy(values) for name, values in data.items()}
