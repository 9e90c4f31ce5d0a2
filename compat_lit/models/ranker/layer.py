"""The layers that pass messages over the ranker's graph."""

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu

from compat_lit.graph.adjacency import Adjacency, aggregate
from compat_lit.models.scorer import chunks

TARGETS_AT_ONCE = 131_072  # more than a sampled step has, since each block's gradient covers all sources
OWN, PARTNERS, NEAREST = 0, 1, 2  # what a node hears from: itself, its outfits, and its visual neighbours
RELATIONS = 3
KNN_SLACK = 0.2  # added to their total weight, so that neighbours that are not very near count for little
FIRST_GATES = [[1.0], [0.3]]  # partners say more about what goes with an item than visual neighbours do


class RankerLayer(nn.Module):
    """gelu(W · [z, p, n]) + g₁ ⊙ p + g₂ ⊙ n, with p and n the weighted means of z over partners and nearest.

    z is (sources, width), and the result is (targets, width).
    """

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.mix = nn.Linear(RELATIONS * inputs, outputs)
        self.gates = nn.Parameter(torch.tensor(FIRST_GATES).repeat(1, outputs))

    def forward(self, z: Tensor, adjacency: Adjacency) -> Tensor:
        gates, parts = self.gates.to(z.dtype), []
        for edges in adjacency.derived(_by_relation):
            means = aggregate(edges, z, edges.data["weight"]).unflatten(0, (-1, RELATIONS))
            _, partners, nearest = means.unbind(1)
            mixed = gelu(self.mix(means.flatten(1)))
            parts.append(mixed.addcmul_(gates[0], partners).addcmul_(gates[1], nearest))
        return torch.cat(parts)


class ResidualBlock(nn.Module):
    """h + layer(norm(h)). A layer other than ours is a plain convolution, and gets self-loops and a GELU."""

    def __init__(self, layer: nn.Module, width: int) -> None:
        super().__init__()
        self.norm, self.layer = nn.LayerNorm(width), layer

    def forward(self, h: Tensor, adjacency: Adjacency) -> Tensor:
        if isinstance(self.layer, RankerLayer):
            update = self.layer(self.norm(h), adjacency)
        else:
            update = gelu(self.layer(self.norm(h), adjacency.derived(_with_self_loops)))
        return update.add_(h[: len(update)])


def _by_relation(adjacency: Adjacency) -> list[Adjacency]:
    """Blocks of edges with a `weight`. Each target becomes one per relation, so one sum gives all means."""
    blocks = []
    for rows in chunks(adjacency.rows, TARGETS_AT_ONCE):
        part = adjacency.part(rows)
        own, shared = torch.arange(part.rows).to(part.sources), part.data["shared"]
        shares = part.normalised(shared) + part.normalised(part.data["knn_weight"], KNN_SLACK)
        relations = torch.where(shared > 0, PARTNERS, NEAREST)
        targets = torch.cat([RELATIONS * own + OWN, RELATIONS * part.targets + relations])
        sources = torch.cat([own + rows.start, part.sources])
        weights = torch.cat([shares.new_ones(part.rows), shares])
        shape = RELATIONS * part.rows, part.columns
        blocks.append(Adjacency.from_edges(targets, sources, shape, weight=weights))
    return blocks


def _with_self_loops(adjacency: Adjacency) -> Adjacency:
    """And without the edges of no weight, which only pad the lists of neighbours."""
    edges = adjacency.keep(adjacency.data["shared"] + adjacency.data["knn_weight"] > 0)
    own = torch.arange(edges.rows).to(edges.sources)
    targets, sources = torch.cat([own, edges.targets]), torch.cat([own, edges.sources])
    return Adjacency.from_edges(targets, sources, (edges.rows, edges.columns))
