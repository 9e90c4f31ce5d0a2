"""The part of a graph that one training step sees."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from pandas.util import hash_array

from compat_lit.graph.adjacency import Adjacency
from compat_lit.graph.backend import dgl
from compat_lit.graph.context import Context
from data_prep.errors import InputError


@dataclass
class Neighbourhood:
    """The input `nodes` of an encoder, and one Adjacency per layer. The outputs are the first nodes."""

    nodes: np.ndarray
    layers: list[Adjacency]

    @classmethod
    def whole(cls, graph: dgl.DGLGraph, layers: int) -> "Neighbourhood":
        return cls(np.arange(graph.num_nodes()), [Adjacency.of(graph)] * layers)

    @classmethod
    def around(cls, seeds: np.ndarray, layers: int, edges_into: Callable[[np.ndarray], dgl.DGLGraph]) -> Self:
        """Enough to encode the distinct `seeds`. `edges_into` gives a layer's edges for its targets."""
        nodes, found = seeds, list[Adjacency]()
        with _one_thread():
            for _ in range(layers):
                block = dgl.to_block(edges_into(nodes), torch.from_numpy(nodes))
                nodes = block.srcdata[dgl.NID].numpy()
                found.insert(0, Adjacency.of(block))
        return cls(nodes, found)

    @classmethod
    def sampled(
        cls, graph: dgl.DGLGraph, seeds: np.ndarray, layers: int, fanout: int, rng: np.random.Generator
    ) -> Self:
        """With at most `fanout` edges into a node at each layer."""
        dgl.seed(int(rng.integers(2**31)))
        return cls.around(
            seeds, layers, lambda nodes: dgl.sampling.sample_neighbors(graph, torch.from_numpy(nodes), fanout)
        )

    def on(self, device: torch.device) -> list[Adjacency]:
        moved = {adjacency: adjacency.to(device) for adjacency in set(self.layers)}
        return [moved[adjacency] for adjacency in self.layers]

    def dropped(self, node_rate: float, edge_rate: float, rng: np.random.Generator) -> "Neighbourhood":
        """With some nodes isolated and some of the other edges dropped, both ways and in every layer."""
        isolated, salt = rng.random(len(self.nodes)) < node_rate, rng.integers(2**62)

        def drop(adjacency: Adjacency) -> Adjacency:
            a, b = adjacency.targets.numpy(), adjacency.sources.numpy()
            lot = hash_array(np.minimum(a, b) * len(self.nodes) + np.maximum(a, b) + salt) / 2**64
            return adjacency.keep(torch.from_numpy((lot >= edge_rate) & ~isolated[a] & ~isolated[b]))

        distinct = {adjacency: drop(adjacency) for adjacency in set(self.layers)}
        return Neighbourhood(self.nodes, [distinct[adjacency] for adjacency in self.layers])


@contextmanager
def _one_thread() -> Iterator[None]:
    """With more, DGL numbers a block's nodes differently from run to run, whatever the seed."""
    threads = dgl.utils.get_num_threads()
    dgl.utils.set_num_threads(1)
    try:
        yield
    finally:
        dgl.utils.set_num_threads(threads)


def non_edges(context: Context, nodes: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """`count` uniformly drawn pairs of different `nodes` that have no edge."""
    found = np.zeros((0, 2), np.int64)
    for _ in range(100):
        pairs = rng.choice(nodes, (count + 100, 2))
        apart = (pairs[:, 0] != pairs[:, 1]) & ~context.joined(pairs[:, 0], pairs[:, 1])
        if len(found := np.concatenate([found, pairs[apart]])) >= count:
            return found[:count]
    raise InputError("Nearly every two items share an outfit, so there are no wrong pairs. Add more items.")
