"""What every trained model provides."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from typing import Annotated, Any

import numpy as np
import pandas as pd
import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn.functional import normalize

from compat_lit.graph.context import Change, Context
from compat_lit.models.encoding import Encoding
from compat_lit.models.rows import Patched, Table, take_rows
from compat_lit.models.scorer import Scorer
from compat_lit.models.vector_index import VectorIndex
from data_prep.catalog import Catalog
from data_prep.features.mix import Mix
from data_prep.features.photos import Photo
from data_prep.matrix import read_blocks
from data_prep.runtime.settings import build

Rate = Annotated[float, Field(ge=0, lt=1)]
Inputs = dict[str, np.ndarray]  # what a model reads of the items, one row each
HISTOGRAMS = ("colour", "words")  # their bins share one scale, or the rarest would count the most


class Scaler(nn.Module):
    """Standardises features. One that never varied in training becomes zero."""

    mean: Tensor
    scale: Tensor

    def __init__(self, features: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(features))
        self.register_buffer("scale", torch.ones(features))

    def fit(self, catalog: Catalog, all_items: bool = False) -> "Scaler":
        """On the items of the training outfits, if there are any."""
        features, rows = catalog.features, np.unique(catalog.split("train").members)
        if all_items or not len(rows):
            rows = np.arange(len(catalog))
        origin = torch.from_numpy(np.array(features[rows[0]], np.float32))  # sums around it do not cancel
        sums = torch.zeros(2, len(origin), dtype=torch.float64)
        for block in read_blocks(features, rows):
            centred = torch.from_numpy(block).sub_(origin)
            sums += torch.stack([centred.sum(0), centred.square_().sum(0)])
        mean, squares = sums / len(rows)
        variance = squares - mean**2
        for kind, columns in zip(catalog.block_kinds, catalog.block_columns, strict=True):
            if kind in HISTOGRAMS:
                variance[columns] = variance[columns].mean()
        self.mean.copy_(origin + mean)
        self.scale.copy_(torch.where(variance > 0, variance.rsqrt(), 0))
        return self

    def blocks(self, features: np.ndarray, rows: np.ndarray | None = None) -> Iterator[Tensor]:
        for block in read_blocks(features, rows):
            yield torch.from_numpy(block).to(self.mean.device).sub_(self.mean).mul_(self.scale)


class Model(nn.Module, ABC):
    """An encoder from items in context to vectors, and a scorer on those vectors."""

    needs_training = True  # or else it scores from its preprocessing alone

    def __init__(self, features: int) -> None:
        super().__init__()
        self.scaler = Scaler(features)

    @property
    def device(self) -> torch.device:
        return self.scaler.mean.device

    def fit_preprocessing(self, catalog: Catalog) -> None:
        """Fit what comes straight from the training items, before the first gradient step."""
        self.scaler.fit(catalog)

    def featurize(self, catalog: Catalog, among: Inputs | None = None) -> Inputs:
        """The inputs for these items, which will follow those of `among` if it is given."""
        return {"features": catalog.features}

    def linked(self, inputs: Inputs, context: Context) -> Inputs:
        """What `featurize` would have given if the catalogue had had the context's outfits."""
        return inputs

    def adapt(self, catalog: Catalog) -> None:
        """Get ready for other data than that of the training."""
        self.scaler.fit(catalog)

    def item_features(self, mix: Mix, photo: Photo | None, item: pd.DataFrame) -> np.ndarray:
        return mix.embed(photo, item)

    @abstractmethod
    def encode(self, inputs: Inputs, context: Context) -> Tensor:
        """One vector per node, computed layer by layer."""

    def states(self, inputs: Inputs, context: Context) -> list[Table]:
        """What `changed_states` needs of the earlier layers, and then the result of `encode`."""
        return [self.encode(inputs, context)]

    def changed_states(
        self, before: Encoding, inputs: Inputs, context: Context, changed: np.ndarray, is_lasting: bool
    ) -> list[Table]:
        """`states` for a graph that differs only in the `changed` nodes, for good or for one call."""
        first_new = before.context.size
        if changed[0] < first_new or context.popularity[changed].any():
            return self.states(inputs, context)
        new = {name: table[first_new:] for name, table in inputs.items()}
        vectors = self.encode(new, Context.empty(len(changed)))
        patched = Patched(before.vectors, changed, lambda rows: vectors, is_lasting)
        take_rows(patched, changed)  # now, since a later patch could not compute these rows
        return [patched]

    def appearance(self, inputs: Inputs, rows: np.ndarray) -> np.ndarray:
        """Unit vectors that are near each other for items that look alike."""
        if "visual" in inputs:
            return inputs["visual"][rows]
        return normalize(torch.cat(list(self.scaler.blocks(inputs["features"], rows)))).cpu().numpy()

    def embeddings(self, inputs: Inputs, vectors: Tensor) -> Tensor:
        """What stands for each item, given what `encode` made of it."""
        return vectors

    @abstractmethod
    def decoder(self, inputs: Inputs, context: Context, vectors: Table) -> Scorer: ...

    def scorer(self, inputs: Inputs, context: Context) -> Scorer:
        with torch.no_grad():
            return self.decoder(inputs, context, self.encode(inputs, context))

    @torch.no_grad()
    def encoding(self, inputs: Inputs, context: Context) -> Encoding:
        states = self.states(inputs, context)
        scorer = self.decoder(inputs, context, states[-1])
        return Encoding(inputs, context, states, scorer, self.index(inputs, context, states[-1]))

    def index(self, inputs: Inputs, context: Context, vectors: Table) -> VectorIndex | None:
        """For `Scorer.retrieve`. Each of its vectors starts with the item's `appearance`."""
        return None

    @torch.no_grad()
    def reencoded(self, before: Encoding, inputs: Inputs, change: Change, is_lasting: bool) -> Encoding:
        """For more items or other outfits."""
        context, changed = change
        if not len(changed):
            return before
        states = self.changed_states(before, inputs, context, changed, is_lasting)
        scorer = self.decoder(inputs, context, states[-1])
        known = changed[changed < before.context.size]
        unworn = np.setdiff1d(changed, known[before.context.popularity[known] > 0])
        overlooked = np.union1d(before.overlooked, unworn)
        return Encoding(inputs, context, states, scorer, before.index, overlooked, before.derived)

    def tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(np.asarray(array)).to(self.device)


def build_module(settings: Mapping[str, Any], prefix: str, *sizes: int, **offered: Any) -> Any:
    """The network or layer that `_target_` names. Its `training` is for its LightningModule."""
    own = {name: value for name, value in settings.items() if name not in ("name", "training")}
    return build(nn.Module, own, prefix, *sizes, training=settings.get("training"), **offered)


def build_model(settings: Mapping[str, Any], catalog: Catalog) -> Model:
    return build_module(settings, "model.", catalog.features.shape[1], blocks=catalog.blocks)
