"""A transformer reads the outfit and a token for the wanted category, and names a vector for the blank."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from pydantic import PositiveInt
from torch import Tensor, nn
from torch.nn.functional import normalize

from compat_lit.graph.context import Context
from compat_lit.models.base import Inputs, Model, Rate
from compat_lit.models.calibration import empty_calibration, outfit_features, outfit_probabilities
from compat_lit.models.ranker.featurizer import ItemFeaturizer
from compat_lit.models.ranker.tags import VOCABULARY
from compat_lit.models.rows import Table, take_rows
from compat_lit.models.scorer import Scorer, chunks
from data_prep.catalog import Catalog
from data_prep.groups import Groups
from data_prep.runtime.errors import InputError

FIRST_LOG_SCALE = 2.3  # a temperature of 0.1
OUTFIT_FEATURES = 9  # for one score of each member
ITEMS_AT_ONCE = 16_384
QUERIES_AT_ONCE = 512


class SetTransformer(Model):
    calibration: Tensor

    def __init__(
        self,
        features: int,
        components: PositiveInt,
        width: PositiveInt,
        layers: PositiveInt,
        heads: PositiveInt,
        dropout: Rate,
        blocks: Sequence[int] = (),
    ) -> None:
        super().__init__(features)
        if width % heads:
            raise InputError(f"model.width={width} must be a multiple of model.heads={heads}.")
        self.featurizer = ItemFeaturizer(
            blocks or [features],
            components,
            centre=False,
            attributes=False,
            neighbours=0,
            worn_neighbours=False,
        )
        size = self.featurizer.visual.size
        self.photo = nn.Sequential(
            nn.Dropout(dropout), nn.Linear(size, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )
        self.category, self.blank = nn.Embedding(VOCABULARY, width), nn.Embedding(VOCABULARY, width)
        nn.init.zeros_(self.category.weight)
        layer = nn.TransformerEncoderLayer(
            width, heads, 2 * width, 0, "gelu", batch_first=True, norm_first=True
        )
        self.transformer = nn.TransformerEncoder(
            layer, layers, nn.LayerNorm(width), enable_nested_tensor=False
        )
        self.query = nn.Linear(width, width)
        self.log_scale = nn.Parameter(torch.tensor(FIRST_LOG_SCALE))
        self.register_buffer("calibration", empty_calibration(OUTFIT_FEATURES))

    def item_vectors(self, inputs: Inputs, items: np.ndarray) -> Tensor:
        """(items, width)"""
        visual = take_rows(inputs["visual"], items).to(self.device)
        return self.photo(visual * visual.shape[1] ** 0.5) + self.category(self.categories(inputs, items))

    def categories(self, inputs: Inputs, items: np.ndarray) -> Tensor:
        """The category is an item's only tag, and so its last."""
        return take_rows(inputs["tags"], items, slice(-1, None))[..., 0].long().to(self.device)

    def forward(self, vectors: Table, queries: Groups, categories: Tensor) -> Tensor:
        """(queries, width): its product with a candidate's unit vector is that candidate's logit."""
        places = np.arange(queries.sizes.max())
        present = places < queries.sizes[:, None]
        members = take_rows(vectors, queries.members[queries.offsets[:-1, None] + places * present])
        tokens = torch.cat([self.blank(categories)[:, None], members], dim=1)
        padding = self.tensor(np.pad(~present, [(0, 0), (1, 0)]))
        blanks = self.transformer(tokens, src_key_padding_mask=padding)[:, 0]
        return normalize(self.query(blanks)) * self.log_scale.exp()

    def fit_preprocessing(self, catalog: Catalog) -> None:
        self.featurizer.fit(catalog, self.scaler)

    def featurize(self, catalog: Catalog, among: Inputs | None = None) -> Inputs:
        return self.featurizer(catalog, self.scaler, among)

    def encode(self, inputs: Inputs, context: Context) -> Tensor:
        parts = chunks(context.size, ITEMS_AT_ONCE)
        return torch.cat([self.item_vectors(inputs, context.items[part]) for part in parts])

    def decoder(self, inputs: Inputs, context: Context, vectors: Table) -> "TransformerScorer":
        return TransformerScorer(self, inputs, context, vectors)


@dataclass
class TransformerScorer(Scorer):
    network: SetTransformer
    inputs: Inputs
    context: Context
    vectors: Table

    @torch.no_grad()
    def score(self, queries: Groups, candidates: np.ndarray) -> np.ndarray:
        """A query passes through the transformer once for each category among its candidates."""
        categories = self.network.categories(self.inputs, self.context.items[candidates]).cpu().numpy()
        scores = np.empty((len(queries), candidates.shape[1]), np.float32)
        for category in np.unique(categories):
            wanted = np.broadcast_to(categories == category, scores.shape)
            asking = np.flatnonzero(wanted.any(axis=1))
            for rows in (asking[part] for part in chunks(len(asking), QUERIES_AT_ONCE)):
                token = self.network.tensor(np.full(len(rows), category))
                blanks = self.network(self.vectors, queries.take(rows), token)
                offered = normalize(
                    take_rows(self.vectors, candidates[rows if len(candidates) > 1 else [0]]), dim=-1
                )
                logits = blanks.view(len(offered), -1, blanks.shape[1]) @ offered.mT
                scores[rows] = np.where(wanted[rows], logits.view(len(rows), -1).cpu().numpy(), scores[rows])
        return scores

    def outfit_features(self, outfits: Groups) -> np.ndarray:
        return outfit_features(outfits, self.member_scores(outfits))

    def outfits(self, outfits: Groups) -> np.ndarray:
        return outfit_probabilities(self.outfit_features(outfits), self.network.calibration)
