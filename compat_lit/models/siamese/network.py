"""The Siamese network."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from compat_lit.graph.context import Context
from compat_lit.models.base import Inputs, Model
from compat_lit.models.pair_decoder import PairDecoder, PairScorer
from compat_lit.models.rows import Table
from compat_lit.models.scorer import Scorer, chunks
from data_prep.catalog import Catalog
from data_prep.features.backbones import Backbone
from data_prep.features.mix import Mix
from data_prep.features.photos import Photo
from data_prep.matrix import read_rows
from data_prep.runtime.errors import InputError

NEEDS_TIMM = (
    "model=siamese trains the backbone on photos, and needs them and a plain timm backbone. "
    "Use model=siamese_frozen for these features."
)


class Siamese(Model):
    """With a `backbone`, that network is trained too. Without one, the features stay frozen."""

    def __init__(self, features: int, width: PositiveInt, backbone: Mapping[str, Any] | None) -> None:
        super().__init__(features)
        if backbone and ("name" not in backbone or "kind" in backbone):
            raise InputError(NEEDS_TIMM)
        self.backbone = backbone and Backbone.of(backbone)
        self.network = None
        if self.backbone:
            from data_prep.features.network import create_model  # timm takes seconds to import

            self.network = create_model(self.backbone.name, self.backbone.crop, pretrained=False)
        self.embed = nn.Sequential(nn.Linear(features, width), nn.ReLU())
        self.pairs = PairDecoder(width)

    def forward(self, features: Tensor) -> Tensor:
        return self.embed((features - self.scaler.mean) * self.scaler.scale)

    def train(self, mode: bool = True) -> "Siamese":
        super().train(mode)
        if self.network:  # its batch norm keeps ImageNet's statistics, which the feature scaling rests on
            self.network.eval()
        return self

    def embed_photos(self, photos: list[Photo]) -> Tensor:
        from data_prep.features.network import normalise

        assert self.backbone and self.network
        pixels = self.tensor(np.stack([self.backbone.load(photo) for photo in photos]))
        return self.network(normalise(pixels, self.backbone.name))

    def features(self, catalog: Catalog, rows: np.ndarray) -> Tensor:
        if self.network:
            return self.embed_photos([catalog.photos(row)[0] for row in rows])
        return self.tensor(read_rows(catalog.features, rows))

    @torch.no_grad()
    def item_features(self, mix: Mix, photo: Photo | None, item: pd.DataFrame) -> np.ndarray:
        if self.network and photo is not None:
            return self.embed_photos([photo])[0].cpu().numpy()
        return super().item_features(mix, photo, item)

    @torch.no_grad()
    def featurize(self, catalog: Catalog, among: Inputs | None = None) -> Inputs:
        if not (self.network and catalog.photo_dir):
            return super().featurize(catalog)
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

    def decoder(self, inputs: Inputs, context: Context, vectors: Table) -> Scorer:
        return PairScorer(self.pairs, vectors)

    def fit_preprocessing(self, catalog: Catalog) -> None:
        if self.backbone and self.network:
            from data_prep.features.network import create_model

            if catalog.backbone != self.backbone.settings or self.backbone.blocks:
                raise InputError(NEEDS_TIMM)
            start = create_model(self.backbone.name, self.backbone.crop, self.backbone.pretrained)
            self.network.load_state_dict(start.state_dict())
        self.scaler.fit(catalog)
