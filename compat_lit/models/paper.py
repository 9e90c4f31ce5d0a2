"""The graph auto-encoder of Cucurull et al. (2019)."""

from collections.abc import Mapping
from typing import Annotated, Any, cast

import numpy as np
import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import dropout

from compat_lit.graph.adjacency import Adjacency, aggregate
from compat_lit.graph.backend import dgl
from compat_lit.graph.context import Context
from compat_lit.models.base import Course, Inputs, Model, Rate, build_module
from compat_lit.models.dropout import dropout_matmul
from compat_lit.models.pair_decoder import PairDecoder, PairScorer
from compat_lit.models.paper_course import PaperCourse, PaperTraining
from compat_lit.models.rows import Table, Tables
from compat_lit.models.scorer import Scorer
from data_prep.catalog import Catalog
from data_prep.settings import checked


def by_distance(adjacency: Adjacency, depth: int) -> Adjacency:
    """Edges with a `weight`, for a source matrix with one row per node and per s = 0 … depth.

    A target takes its own row 0, and the mean of row s over the sources within s steps.
    """
    own = torch.arange(adjacency.rows).to(adjacency.sources)
    parts = [(own, own * (depth + 1), torch.ones_like(own, dtype=torch.float32))]
    for s in range(1, depth + 1):
        near = adjacency if s == depth else adjacency.keep(adjacency.data["distance"] <= s)
        shares = near.normalised(torch.ones_like(near.sources, dtype=torch.float32))
        parts.append((near.targets, near.sources * (depth + 1) + s, shares))
    targets, sources, weights = map(torch.cat, zip(*parts, strict=True))
    shape = adjacency.rows, adjacency.columns * (depth + 1)
    return Adjacency.from_edges(targets, sources, shape, weight=weights)


class GraphConv(nn.Module):
    """Σ_s Ã_s · Z · Θ_s for s = 0 … depth (equation 2), where Ã_s averages the nodes within s steps."""

    def __init__(self, inputs: int, outputs: int, depth: int = 1) -> None:
        super().__init__()
        self.outputs, self.depth = outputs, depth
        thetas = [nn.init.xavier_uniform_(torch.empty(inputs, outputs)) for _ in range(depth + 1)]
        self.theta = nn.Parameter(torch.cat(thetas, dim=1))

    def forward(self, z: Tensor, adjacency: Adjacency) -> Tensor:
        return self.combine(z @ self.theta, adjacency)

    def combine(self, projected: Tensor, adjacency: Adjacency) -> Tensor:
        """Add up the products Z · Θ_s, which stand side by side in `projected`, in one aggregation."""
        stacked = adjacency.derived(by_distance, self.depth)
        return aggregate(stacked, projected.view(-1, self.outputs), stacked.data["weight"])


class Stage(nn.Module):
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
        training: Mapping[str, Any],
    ) -> None:
        super().__init__(features)
        self.depth, self.uses_context = depth, context
        self.plan = PaperTraining(**checked(PaperTraining, training, "model.training."))

        def stage(inputs: int, outputs: int) -> Stage:
            graph_layer = build_module(layer, "model.layer.", inputs, outputs, depth=depth)
            return Stage(graph_layer, outputs, dropout, norm_eps, norm_momentum)

        self.stages = cast(list[Stage], nn.ModuleList(map(stage, [features, *hidden], hidden)))
        self.pairs = PairDecoder(hidden[-1])

    def graph(self, context: Context) -> dgl.DGLGraph:
        return (context if self.uses_context else Context.empty(context.size)).graph(self.depth, loops=True)

    def forward(self, z: Tensor, layers: list[Adjacency]) -> Tensor:
        """Standardised features (nodes, features) to embeddings of the last layer's targets."""
        for stage, adjacency in zip(self.stages, layers, strict=True):
            z = stage.across_edges(stage.per_node(z), adjacency)
        return z

    def encode(self, inputs: Inputs, context: Context) -> Tensor:
        adjacency = Adjacency.of(self.graph(context)).to(self.device)
        first, *later = self.stages
        items, copies = np.unique(context.items, return_inverse=True)
        z = torch.cat([first.per_node(block) for block in self.scaler.blocks(inputs["features"], items)])
        z = first.across_edges(z if context.copies is None else z[copies], adjacency)
        for stage in later:
            z = stage.across_edges(stage.per_node(z), adjacency)
        return z

    def decoder(self, inputs: Tables, context: Context, vectors: Table) -> Scorer:
        return PairScorer(self.pairs, vectors)

    def course(self, catalog: Catalog, context: Context, seed: int) -> Course:
        self.scaler.fit(catalog)
        return PaperCourse(self, catalog, context, seed)
