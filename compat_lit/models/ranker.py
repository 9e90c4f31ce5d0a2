"""The default model: a graph auto-encoder that is trained as it is used. docs/model.md describes it."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import torch
from pydantic import NonNegativeInt, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import gelu

from compat_lit.graph.adjacency import Adjacency, aggregate
from compat_lit.graph.backend import dgl
from compat_lit.graph.context import Context
from compat_lit.graph.sampling import Neighbourhood
from compat_lit.models.base import Course, Inputs, Model, Rate
from compat_lit.models.dropout import dropout_matmul
from compat_lit.models.ranker_course import RankerCourse, RankerTraining
from compat_lit.models.ranker_decoder import RankerDecoder, RankerScorer
from compat_lit.models.ranker_inputs import VOCABULARY, Describer
from compat_lit.models.rows import Stacked, Table, Tables, take_rows
from compat_lit.models.scorer import Scorer, chunks
from data_prep.catalog import Catalog
from data_prep.groups import Groups
from data_prep.settings import checked

NODES_AT_ONCE = 32_768
TARGETS_AT_ONCE = 131_072  # more than a sampled step has, since each block's gradient covers all sources
TAG_DROPOUT = 0.1  # new photos come without attributes


def by_relation(adjacency: Adjacency) -> list[Adjacency]:
    """Blocks of edges with a `weight`. Each target becomes three: itself, its partners and its alikes."""
    blocks = []
    for rows in chunks(adjacency.rows, TARGETS_AT_ONCE):
        part = adjacency.part(rows)
        own, shared = torch.arange(part.rows).to(part.sources), part.data["shared"]
        # The slack lets look-alikes that are not very alike count for little.
        shares = part.normalised(shared) + part.normalised(part.data["likeness"], 0.2)
        targets = torch.cat([3 * own, 3 * part.targets + torch.where(shared > 0, 1, 2)])
        sources = torch.cat([own + rows.start, part.sources])
        weights = torch.cat([shares.new_ones(part.rows), shares])
        blocks.append(Adjacency.from_edges(targets, sources, (3 * part.rows, part.columns), weight=weights))
    return blocks


class RankerLayer(nn.Module):
    """h + gelu(W · [z, partners, alikes]) + gates · [partners, alikes], with z = norm(h) and means of z."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm, self.mix = nn.LayerNorm(width), nn.Linear(3 * width, width)
        self.gates = nn.Parameter(torch.tensor([[1.0], [0.3]]).repeat(1, width))

    def forward(self, h: Tensor, adjacency: Adjacency) -> Tensor:
        z, parts = self.norm(h), []
        for edges in adjacency.derived(by_relation):
            sums = aggregate(edges, z, edges.data["weight"]).unflatten(0, (-1, 3))
            (_, partners, alikes), gates = sums.unbind(1), self.gates.to(z.dtype)
            mixed = gelu(self.mix(sums.flatten(1)))
            parts.append(mixed.addcmul_(gates[0], partners).addcmul_(gates[1], alikes))
        update = torch.cat(parts)
        return update.add_(h[: len(update)])


class Ranker(Model):
    def __init__(
        self,
        features: int,
        components: PositiveInt,
        width: PositiveInt,
        layers: NonNegativeInt,
        lookalikes: NonNegativeInt,
        attributes: bool,
        clues: bool,
        dropout: Rate,
        training: Mapping[str, Any],
    ) -> None:
        super().__init__(features)
        self.plan = RankerTraining(**checked(RankerTraining, training, "model.training."))
        self.dropout = dropout
        self.describer = Describer(features, components, lookalikes, attributes)
        self.projection = nn.Parameter(
            nn.Linear(self.describer.components, width).weight.detach().T.contiguous()
        )
        self.tags = nn.Parameter(0.2 * torch.randn(VOCABULARY, width))
        self.usage = nn.Linear(2, width)
        self.layers = nn.ModuleList(RankerLayer(width) for _ in range(layers))
        self.ranking = RankerDecoder(width, clues)

    def graph(self, inputs: Tables, context: Context, into: np.ndarray | None = None) -> dgl.DGLGraph:
        """The edges `into` some nodes or all, from look-alikes and partners. Busy ones count for less."""
        into = np.arange(context.size) if into is None else into
        partners = context.together[into].tocoo()
        usable = slice(None if context.copies is None else 0)  # no copy stands for a look-alike
        alikes, likeness = (
            take_rows(inputs[name], context.items[into])[:, usable].numpy() for name in ("alikes", "likeness")
        )
        sources = np.concatenate([partners.col, alikes.ravel()], dtype=np.int64)
        targets = np.concatenate([into[partners.row], into.repeat(alikes.shape[1])])
        graph = dgl.graph((torch.from_numpy(sources), torch.from_numpy(targets)), num_nodes=context.size)
        shared = partners.data / np.sqrt(context.usage[partners.col], dtype=np.float32)
        graph.edata["shared"] = torch.from_numpy(np.pad(shared, (0, alikes.size)))
        graph.edata["likeness"] = torch.from_numpy(np.pad(likeness.ravel(), (len(shared), 0)))
        return graph

    def forward(self, inputs: Tables, context: Context, seen: Neighbourhood) -> Tensor:
        """The states of the first nodes of `seen`, layer by layer."""
        parts = chunks(len(seen.nodes), NODES_AT_ONCE)
        h = torch.cat([self._start(inputs, context, seen.nodes[part]) for part in parts])
        for layer, adjacency in zip(self.layers, seen.on(self.device), strict=True):
            h = layer(h, adjacency)
        return h

    def _start(self, inputs: Tables, context: Context, nodes: np.ndarray) -> Tensor:
        items, usage = context.items[nodes], self.tensor(context.usage[nodes]).float()
        projection = self.projection * len(self.projection) ** 0.5  # as if the looks had unit variance
        looks = take_rows(inputs["looks"], items).to(self.device)
        h = dropout_matmul(looks, projection, self.dropout * self.training)
        own = take_rows(inputs["tags"], items).numpy()
        tags = Groups.from_sizes(np.count_nonzero(own, axis=1), own[own > 0])
        kept = (
            torch.rand(len(tags.members), device=h.device) >= TAG_DROPOUT
            if self.training
            else h.new_ones(len(tags.members))
        )
        h = h + aggregate(Adjacency.from_groups(tags, VOCABULARY).to(h.device), self.tags, kept).to(h.dtype)
        return h + self.usage(torch.stack([usage.log1p(), (usage == 0).float()], dim=1))

    def describe(self, catalog: Catalog, among: Inputs | None = None) -> Inputs:
        return self.describer(catalog, self.scaler, among)

    def encode(self, inputs: Inputs, context: Context) -> Tensor:
        seen = Neighbourhood.whole(self.graph(inputs, context), len(self.layers))
        return self.ranking.roles(self(inputs, context, seen))

    def encode_newcomers(self, inputs: Mapping[str, Stacked], context: Context, count: int) -> Tensor:
        nodes = np.arange(context.size - count, context.size)
        seen = Neighbourhood.around(nodes, len(self.layers), partial(self.graph, inputs, context))
        return self.ranking.roles(self(inputs, context, seen))

    def decoder(self, inputs: Tables, context: Context, vectors: Table) -> Scorer:
        return RankerScorer(self.ranking, vectors, context, inputs)

    def course(self, catalog: Catalog, context: Context, seed: int) -> Course:
        self.describer.fit(catalog, self.scaler.fit(catalog), np.flatnonzero(context.usage))
        return RankerCourse(self, catalog, context, seed)
