"""The paper's encoder and decoder."""

from collections.abc import Mapping
from typing import Annotated, Any, cast

import numpy as np
import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import dropout

from compat_lit.graph import backend
from compat_lit.graph.adjacency import Adjacency
from compat_lit.graph.context import Context
from compat_lit.models.base import Inputs, Model, Rate
from compat_lit.models.dropout import dropout_matmul
from compat_lit.models.layers import build_layer
from compat_lit.models.pair_decoder import PairDecoder, PairScorer
from compat_lit.models.paper.layer import GraphConv
from compat_lit.models.rows import Table
from compat_lit.models.scorer import Scorer


class Block(nn.Module):
    """Dropout, a graph layer, ReLU and batch norm, cut in two where the nodes start to need each other."""

    def __init__(self, layer: nn.Module, outputs: int, rate: float, eps: float, momentum: float) -> None:
        super().__init__()
        self.layer, self.rate = layer, rate
        self.norm = nn.BatchNorm1d(outputs, eps, momentum)

    def per_node(self, z: Tensor) -> Tensor:
        rate = self.rate * self.training
        return (
            dropout_matmul(z, self.layer.theta, rate) if type(self.layer) is GraphConv else dropout(z, rate)
        )

    def across_edges(self, z: Tensor, adjacency: Adjacency) -> Tensor:
        if type(self.layer) is GraphConv:
            return self.norm(self.layer.combine(z, adjacency).relu_())
        return self.norm(self.layer(z, adjacency).relu())


class PaperModel(Model):
    def __init__(
        self,
        features: int,
        hidden: Annotated[list[PositiveInt], Field(min_length=1)],
        depth: PositiveInt,
        dropout: Rate,
        norm_eps: float,
        norm_momentum: float,
        context: bool,
        layer: Mapping[str, Any],
    ) -> None:
        super().__init__(features)
        self.depth, self.uses_context = depth, context

        def block(inputs: int, outputs: int) -> Block:
            graph_layer = build_layer(layer, inputs, outputs, depth=depth)
            return Block(graph_layer, outputs, dropout, norm_eps, norm_momentum)

        self.stages = cast(list[Block], nn.ModuleList(map(block, [features, *hidden], hidden)))
        self.pairs = PairDecoder(hidden[-1])

    def graph(self, context: Context) -> backend.Graph:
        return (context if self.uses_context else Context.empty(context.size)).graph(self.depth, loops=True)

    def forward(self, z: Tensor, layers: list[Adjacency]) -> Tensor:
        """Standardised features (nodes, features) to embeddings of the last layer's targets."""
        for block, adjacency in zip(self.stages, layers, strict=True):
            z = block.across_edges(block.per_node(z), adjacency)
        return z

    def encode(self, inputs: Inputs, context: Context) -> Tensor:
        adjacency = Adjacency.of(self.graph(context)).to(self.device)
        first, *later = self.stages
        items, copies = np.unique(context.items, return_inverse=True)
        z = torch.cat([first.per_node(block) for block in self.scaler.blocks(inputs["features"], items)])
        z = first.across_edges(z if context.copies is None else z[copies], adjacency)
        for block in later:
            z = block.across_edges(block.per_node(z), adjacency)
        return z

    def decoder(self, inputs: Inputs, context: Context, vectors: Table) -> Scorer:
        return PairScorer(self.pairs, vectors)
