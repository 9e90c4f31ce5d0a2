"""How the paper's model is trained: half of the edges are context, and the other half are predicted."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from compat_lit.graph.context import Context
from compat_lit.graph.sampling import Neighbourhood, non_edges
from compat_lit.models.base import Course, Inputs
from data_prep.catalog import Catalog
from data_prep.groups import Groups

if TYPE_CHECKING:
    from compat_lit.models.paper import PaperModel


@dataclass(frozen=True)
class PaperTraining:
    steps: PositiveInt
    lr: PositiveFloat
    weight_decay: float
    node_drop: float
    edge_drop: float
    check_every: PositiveInt
    patience: PositiveInt | None
    batch_size: PositiveInt | None
    fanout: PositiveInt


@dataclass
class EdgeTask:
    """Pairs to classify, and a context without them, over only the nodes that have an edge."""

    context: Context
    pairs: np.ndarray
    labels: np.ndarray

    @classmethod
    def by_halving(
        cls, graph: Context, rng: np.random.Generator, also_known: np.ndarray | None = None
    ) -> "EdgeTask":
        targets, known = np.array_split(rng.permutation(graph.edges()), 2)
        known = known if also_known is None else np.concatenate([known, also_known])
        whole = Context(Groups.from_matrix(np.concatenate([targets, known])), graph.size)
        items = np.flatnonzero(whole.usage)
        pairs = np.concatenate([targets, non_edges(whole, items, len(targets), rng)])
        context = Context(Groups.from_matrix(np.searchsorted(items, known)), len(items), items)
        return cls(context, np.searchsorted(items, pairs), np.arange(len(pairs)) < len(targets))


class PaperCourse(Course):
    def __init__(self, model: "PaperModel", catalog: Catalog, context: Context, seed: int) -> None:
        self.model, self.catalog, self.seed, self.plan = model, catalog, seed, model.plan
        self.steps = self.plan.steps
        self.check_every = self.plan.check_every
        self.patience = self.plan.patience
        rng = np.random.default_rng(seed)
        self.train = EdgeTask.by_halving(context, rng)
        # Links are split edge by edge, so a validation link has next to no context in its own split.
        valid = Context(catalog.split("valid"), len(catalog))
        self.valid = EdgeTask.by_halving(valid, rng, context.edges() if catalog.links else None)
        self.graph = model.graph(self.train.context)
        self.whole = Neighbourhood.whole(self.graph, len(model.stages))

    def batch(self, step: int, rank: int, ranks: int) -> tuple[Neighbourhood, np.ndarray, np.ndarray]:
        rng = np.random.default_rng([self.seed, step, rank])
        pairs, labels, seen = self.train.pairs[rank::ranks], self.train.labels[rank::ranks], self.whole
        if self.plan.batch_size:
            chosen = rng.choice(len(pairs), min(self.plan.batch_size, len(pairs)), replace=False)
            seeds, pairs = np.unique(pairs[chosen], return_inverse=True)
            labels = labels[chosen]
            seen = Neighbourhood.sampled(self.graph, seeds, len(seen.layers), self.plan.fanout, rng)
        return seen.dropped(self.plan.node_drop, self.plan.edge_drop, rng), pairs, labels

    def loss(self, batch: tuple[Neighbourhood, np.ndarray, np.ndarray]) -> Tensor:
        (seen, pairs, labels), model = batch, self.model
        features = self._features(seen.nodes) if self.plan.batch_size else self._all_features
        logits = model.pairs(model(features, seen.on(model.device)), model.tensor(pairs))
        return binary_cross_entropy_with_logits(logits, model.tensor(labels).float())

    @cached_property
    def _all_features(self) -> Tensor:
        return self._features(self.whole.nodes)

    def _features(self, nodes: np.ndarray) -> Tensor:
        device, matrix = self.model.device, self.catalog.features
        dtype = (
            torch.get_autocast_dtype(device.type) if torch.is_autocast_enabled(device.type) else torch.float32
        )
        features, filled = torch.empty(len(nodes), matrix.shape[1], dtype=dtype, device=device), 0
        for block in self.model.scaler.blocks(matrix, self.train.context.items[nodes]):
            features[filled : (filled := filled + len(block))] = block
        return features

    def validate(self) -> float:
        """Edge accuracy."""
        scorer = self.model.scorer(self.finish(), self.valid.context)
        probabilities = scorer.score(Groups.from_matrix(self.valid.pairs[:, :1]), self.valid.pairs[:, 1:])
        return float(np.mean((probabilities[:, 0] > 0.5) == self.valid.labels))

    def optimiser(self, steps: int) -> Any:
        return torch.optim.Adam(
            self.model.parameters(), self.plan.lr, weight_decay=self.plan.weight_decay, fused=True
        )

    def finish(self) -> Inputs:
        return self.model.describe(self.catalog)
