"""The paper's baseline: one network for both photos and a learned metric, with no context."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from compat_lit.graph.context import Context
from compat_lit.models.base import Course, Inputs, Model
from compat_lit.models.pair_decoder import PairDecoder, PairScorer
from compat_lit.models.rows import Table, Tables
from compat_lit.models.scorer import Scorer, chunks
from data_prep.backbones import Backbone
from data_prep.catalog import Catalog
from data_prep.errors import InputError
from data_prep.matrix import read_rows
from data_prep.network import create_model, normalise
from data_prep.photos import Photo
from data_prep.settings import checked


@dataclass(frozen=True)
class SiameseTraining:
    steps: PositiveInt
    lr: PositiveFloat
    momentum: float
    batch_size: PositiveInt
    check_every: PositiveInt
    check_triplets: PositiveInt
    patience: PositiveInt | None


class Siamese(Model):
    """With a `backbone`, that network is trained too. Without one, the features stay frozen."""

    def __init__(
        self,
        features: int,
        width: PositiveInt,
        backbone: Mapping[str, Any] | None,
        training: Mapping[str, Any],
    ) -> None:
        super().__init__(features)
        self.plan = SiameseTraining(**checked(SiameseTraining, training, "model.training."))
        self.backbone = backbone and Backbone(**checked(Backbone, backbone, "backbone."))
        self.network = self.backbone and create_model(
            self.backbone.name, self.backbone.crop, pretrained=False
        )
        self.embed = nn.Sequential(nn.Linear(features, width), nn.ReLU())
        self.pairs = PairDecoder(width)

    def forward(self, features: Tensor) -> Tensor:
        return self.embed((features - self.scaler.mean) * self.scaler.scale)

    def train(self, mode: bool = True) -> "Siamese":
        super().train(mode)
        if self.network:  # its batch norm keeps ImageNet's statistics, which the feature scaling rests on
            self.network.eval()
        return self

    def look_at(self, photos: list[Photo]) -> Tensor:
        assert self.backbone and self.network
        pixels = self.tensor(np.stack([self.backbone.load(photo) for photo in photos]))
        return self.network(normalise(pixels, self.backbone.name))

    def features(self, catalog: Catalog, rows: np.ndarray) -> Tensor:
        if self.network:
            return self.look_at([catalog.photos(row)[0] for row in rows])
        return self.tensor(read_rows(catalog.features, rows))

    @torch.no_grad()
    def photo_features(self, backbone: Backbone, photos: list[Photo]) -> np.ndarray:
        return (
            self.look_at(photos).cpu().numpy() if self.network else super().photo_features(backbone, photos)
        )

    @torch.no_grad()
    def describe(self, catalog: Catalog, among: Inputs | None = None) -> Inputs:
        if not (self.network and catalog.photo_dir):
            return super().describe(catalog)
        # Retired items and those from `Stylist.add` may have no photo, and keep the features that they have.
        features = np.array(catalog.features, np.float32)
        rows = np.array(
            [row for row in range(len(catalog)) if any(map(Path.is_file, catalog.photos(row)[:1]))]
        )
        for part in chunks(len(rows), 16):
            features[rows[part]] = self.features(catalog, rows[part]).cpu().numpy()
        return {"features": features}

    def encode(self, inputs: Inputs, context: Context) -> Tensor:
        return torch.cat(
            [self.embed(block) for block in self.scaler.blocks(inputs["features"], context.items)]
        )

    def decoder(self, inputs: Tables, context: Context, vectors: Table) -> Scorer:
        return PairScorer(self.pairs, vectors)

    def course(self, catalog: Catalog, context: Context, seed: int) -> Course:
        if self.backbone and self.network:
            if catalog.backbone != self.backbone.settings or self.backbone.blocks:
                raise InputError(
                    "model=siamese trains the backbone on photos, and needs them and a plain timm backbone. "
                    "Use model=siamese_frozen for these features."
                )
            start = create_model(self.backbone.name, self.backbone.crop, self.backbone.pretrained)
            self.network.load_state_dict(start.state_dict())
        self.scaler.fit(catalog)
        return SiameseCourse(self, catalog, context, seed)


@dataclass
class SiameseCourse(Course):
    model: Siamese
    catalog: Catalog
    context: Context
    seed: int

    def __post_init__(self) -> None:
        plan = self.model.plan
        self.steps, self.check_every, self.patience = plan.steps, plan.check_every, plan.patience
        self.edges = self.context.edges()
        valid = Context(self.catalog.split("valid"), len(self.catalog)).edges()
        self.valid = _triplets(valid, plan.check_triplets, np.random.default_rng(self.seed))

    def batch(self, step: int, rank: int, ranks: int) -> np.ndarray:
        return _triplets(
            self.edges, self.model.plan.batch_size, np.random.default_rng([self.seed, step, rank])
        )

    def logits(self, triplets: np.ndarray) -> Tensor:
        """(triplets, 2): the anchor with its partner, and with the stranger."""
        rows, places = np.unique(triplets, return_inverse=True)
        vectors = self.model(self.model.features(self.catalog, rows))
        return self.model.pairs(vectors, self.model.tensor(places[:, [0, 1, 0, 2]].reshape(-1, 2))).view(
            -1, 2
        )

    def loss(self, batch: np.ndarray) -> Tensor:
        logits = self.logits(batch)
        return binary_cross_entropy_with_logits(logits, logits.new_tensor([1.0, 0.0]).expand_as(logits))

    def validate(self) -> float:
        """The share of triplets in which the partner beats the stranger."""
        parts = chunks(len(self.valid), self.model.plan.batch_size)
        logits = torch.cat([self.logits(self.valid[part]) for part in parts])
        return float((logits[:, 0] > logits[:, 1]).float().mean())

    def optimiser(self, steps: int) -> Any:
        return torch.optim.SGD(self.model.parameters(), self.model.plan.lr, self.model.plan.momentum)

    def finish(self) -> Inputs:
        return self.model.describe(self.catalog)


def _triplets(edges: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Rows of (anchor, partner, stranger)."""
    pairs = rng.permuted(edges[rng.integers(len(edges), size=count)], axis=1)
    return np.column_stack([pairs, edges.ravel()[rng.integers(edges.size, size=count)]])
