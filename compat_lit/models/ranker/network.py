"""The ranker's encoder, joined to its featurizer and its decoder."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch
from pydantic import NonNegativeInt, PositiveInt
from torch import Tensor, nn

from compat_lit.graph.adjacency import Adjacency, aggregate
from compat_lit.graph.context import Context
from compat_lit.graph.sampling import Neighbourhood
from compat_lit.models.base import Inputs, Model, Rate
from compat_lit.models.dropout import dropout_matmul
from compat_lit.models.encoding import Encoding
from compat_lit.models.layers import build_layer
from compat_lit.models.ranker.decoder import NODES_AT_ONCE, RankerDecoder
from compat_lit.models.ranker.featurizer import ItemFeaturizer
from compat_lit.models.ranker.graph import ranker_block, ranker_graph
from compat_lit.models.ranker.layer import ResidualBlock
from compat_lit.models.ranker.orders import bought_together
from compat_lit.models.ranker.reach import reached, relinked
from compat_lit.models.ranker.scorer import RankerScorer
from compat_lit.models.ranker.tags import VOCABULARY
from compat_lit.models.rows import Patched, Table, take_rows
from compat_lit.models.scorer import chunks
from compat_lit.models.vector_index import VectorIndex
from data_prep.catalog import Catalog
from data_prep.groups import Groups

INDEXED_ABOVE = 16_000  # items
TAG_DROPOUT = 0.1  # new photos come without attributes
TAG_DEVIATION = 0.2  # of a tag's first embedding, so that the photo leads


class Ranker(Model):
    def __init__(
        self,
        features: int,
        components: PositiveInt,
        centre: bool,
        prior: bool,
        width: PositiveInt,
        layers: NonNegativeInt,
        lookalikes: NonNegativeInt,
        attributes: bool,
        clues: bool,
        dropout: Rate,
        layer: Mapping[str, Any],
        blocks: Sequence[int] = (),
    ) -> None:
        super().__init__(features)
        self.dropout, self.needs_training = dropout, not prior
        self.featurizer = ItemFeaturizer(
            blocks or [features], components, centre, attributes, lookalikes, worn_neighbours=prior
        )
        first_projection = nn.Linear(self.featurizer.visual.size, width).weight.detach()
        self.projection = nn.Parameter(first_projection.T.contiguous())
        self.tags = nn.Parameter(TAG_DEVIATION * torch.randn(VOCABULARY, width))
        self.popularity = nn.Linear(2, width)
        self.layers = nn.ModuleList(
            ResidualBlock(build_layer(layer, width, width), width) for _ in range(layers)
        )
        self.ranking = RankerDecoder(width, clues, prior)

    def forward(self, inputs: Inputs, context: Context, neighbourhood: Neighbourhood) -> Tensor:
        """The states of the neighbourhood's first nodes, as (nodes, width)."""
        h = self._embed(inputs, context, neighbourhood.nodes)
        for layer, adjacency in zip(self.layers, neighbourhood.to(self.device).layers, strict=True):
            h = layer(h, adjacency)
        return h

    def _embed(self, inputs: Inputs, context: Context, nodes: np.ndarray) -> Tensor:
        return torch.cat(
            [self._embed_part(inputs, context, nodes[p]) for p in chunks(len(nodes), NODES_AT_ONCE)]
        )

    def _embed_part(self, inputs: Inputs, context: Context, nodes: np.ndarray) -> Tensor:
        """h⁰ = dropout(visual) · P + Σ tag embeddings + U · [log(1 + outfits), is in no outfit]"""
        items = context.items[nodes]
        visual = take_rows(inputs["visual"], items).to(self.device)
        projection = self.projection * len(self.projection) ** 0.5  # as if each component had unit variance
        h = dropout_matmul(visual, projection, self.dropout if self.training else 0)

        padded = take_rows(inputs["tags"], items).numpy()
        tags = Groups.from_sizes(np.count_nonzero(padded, axis=1), padded[padded > 0])
        kept = h.new_ones(len(tags.members))
        if self.training:
            kept = torch.rand(len(kept), device=h.device) >= TAG_DROPOUT
        h = h + aggregate(Adjacency.from_groups(tags, VOCABULARY).to(h.device), self.tags, kept).to(h.dtype)

        outfits = self.tensor(context.popularity[nodes]).float()
        return h + self.popularity(torch.stack([outfits.log1p(), (outfits == 0).float()], dim=1))

    def fit_preprocessing(self, catalog: Catalog) -> None:
        self.featurizer.fit(catalog, self.scaler)

    def adapt(self, catalog: Catalog) -> None:
        self.scaler.fit(catalog, all_items=True)

    def featurize(self, catalog: Catalog, among: Inputs | None = None) -> Inputs:
        return self.featurizer(catalog, self.scaler, among) | bought_together(catalog, among)

    def linked(self, inputs: Inputs, context: Context) -> Inputs:
        return self.featurizer.linked(inputs, context)

    def encode(self, inputs: Inputs, context: Context) -> Tensor:
        whole = Neighbourhood.whole(ranker_graph(inputs, context), len(self.layers))
        return self.ranking.item_vectors(self(inputs, context, whole))

    def states(self, inputs: Inputs, context: Context) -> list[Table]:
        adjacency = Adjacency.of(ranker_graph(inputs, context)).to(self.device)
        states = [self._embed(inputs, context, np.arange(context.size))]
        for layer in self.layers:
            states.append(layer(states[-1], adjacency))
        return [*states[:-1], self.ranking.item_vectors(states[-1])]

    def changed_states(
        self, before: Encoding, inputs: Inputs, context: Context, changed: np.ndarray, is_lasting: bool
    ) -> list[Table]:
        """A change travels one edge further at each layer. A node that it reaches is encoded on demand."""
        states: list[Table] = []
        with_other_edges = relinked(before.inputs, inputs)
        for depth, base in enumerate(before.states):
            if depth:
                changed = reached(before, context, changed, with_other_edges)
            compute = partial(self._state, inputs, context, states[-1] if depth else None, depth)
            states.append(Patched(base, changed, compute, is_lasting))
        return states

    @torch.no_grad()
    def _state(
        self, inputs: Inputs, context: Context, below: Table | None, depth: int, nodes: np.ndarray
    ) -> Tensor:
        """These nodes' rows of `states[depth]`, from the table `below` it, if there is one."""
        if below is not None:
            sources, adjacency = ranker_block(inputs, context, nodes)
            h = self.layers[depth - 1](take_rows(below, sources), adjacency.to(self.device))
        else:
            h = self._embed(inputs, context, nodes)
        return self.ranking.item_vectors(h) if depth == len(self.layers) else h

    def index(self, inputs: Inputs, context: Context, vectors: Table) -> VectorIndex | None:
        if context.size <= INDEXED_ABOVE:
            return None
        parts = pd.factorize(np.asarray(inputs["category"]))[0].astype(np.int32)
        return VectorIndex.build(self.decoder(inputs, context, vectors).shortlist_keys, parts)

    def embeddings(self, inputs: Inputs, vectors: Tensor) -> Tensor:
        return self.ranking.embeddings(self.tensor(inputs["visual"]), vectors)

    def decoder(self, inputs: Inputs, context: Context, vectors: Table) -> RankerScorer:
        return RankerScorer(self.ranking, vectors, context, inputs)
