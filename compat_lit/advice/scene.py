"""What one call sees: the run's items and outfits, and any photos and outfits that it brings along."""

import io
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.preprocessing import normalize

from compat_lit.advice.feature_scale import FeatureScale
from compat_lit.graph.context import Context
from compat_lit.models.base import Inputs
from compat_lit.models.rows import Stacked
from compat_lit.models.scorer import Scorer
from compat_lit.run import Run
from data_prep.backbones import Backbone
from data_prep.catalog import Catalog, item_table
from data_prep.errors import InputError, unknown
from data_prep.groups import Groups
from data_prep.limits import MAX_OUTFIT_ITEMS
from data_prep.matrix import read_rows, sample_rows
from data_prep.photos import SUFFIXES, Photo

CATEGORY_EXAMPLES = 10_000


class Id(str):
    """An item id that is never taken for the path of a photo."""


@dataclass(frozen=True)
class New:
    """A photo or feature vector, with the name that answers call it by and, if it is known, its category."""

    source: Any
    name: str = ""
    category: str = ""

    @classmethod
    def of(cls, item: Any) -> "New":
        return item if isinstance(item, New) else cls(item, str(item) if isinstance(item, str | Path) else "")


Item = str | int | bytes | Photo | np.ndarray | New  # an id, a photo, or a feature vector
Outfit = Sequence[Item] | str
Wardrobe = bool | Sequence[Outfit]  # all known outfits, none, or all known ones and these


@dataclass
class Scene:
    """Nodes are the catalogue's rows, followed by the `guests` that the call brought."""

    catalog: Catalog
    scorer: Scorer
    context: Context
    outfits: list[np.ndarray]  # those of the call, as distinct nodes
    guests: Catalog | None = None

    def column(self, name: str, nodes: Iterable[int]) -> list[str]:
        known, guests = self.catalog.column(name), self.guests.items.get(name) if self.guests else None
        return [
            known[n] if n < len(known) else "" if guests is None else guests[n - len(known)] for n in nodes
        ]

    def ids(self, nodes: Iterable[int]) -> list[str]:
        return self.column("item_id", nodes)


@dataclass
class Stage:
    """Sets scenes for a run. The graph is encoded once, and again only for a call with outfits of its own."""

    run: Run
    _encoded: dict[bool, tuple[Context, torch.Tensor, Scorer]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.catalog, self.model = self.run.catalog, self.run.model
        self.rows = {item: row for row, item in enumerate(self.catalog.ids.tolist())}
        self.backbone = Backbone(**self.catalog.backbone) if self.catalog.backbone else None

    @torch.no_grad()
    def encoded(self, with_context: bool) -> tuple[Context, torch.Tensor, Scorer]:
        if with_context not in self._encoded:
            size = len(self.catalog)
            context = Context(self.catalog.groups, size) if with_context else Context.empty(size)
            vectors = self.model.encode(self.run.inputs, context)
            scorer = self.model.decoder(self.run.inputs, context, vectors)
            self._encoded[with_context] = context, vectors, scorer
        return self._encoded[with_context]

    @torch.no_grad()
    def scene(
        self, outfits: Sequence[Outfit], wardrobe: Wardrobe = True, candidates: Outfit | None = None
    ) -> Scene:
        """The scene's outfits are `outfits` and then the `candidates`, which may be of any length."""
        arrivals: dict[Any, tuple[int, Item]] = {}
        own = [self.nodes(outfit, arrivals) for outfit in _own_outfits(wardrobe)]
        if any(len(outfit) < 2 for outfit in own):
            raise InputError(
                "Each outfit of context needs two or more different items. "
                "Give a list of outfits, as in context=[['a', 'b']]."
            )
        asked = [self.nodes(outfit, arrivals) for outfit in outfits]
        asked += [] if candidates is None else [self.nodes(candidates, arrivals, limit=None)]
        context, vectors, scorer = self.encoded(wardrobe is not False and wardrobe is not np.False_)
        if not (arrivals or own):
            return Scene(self.catalog, scorer, context, asked)

        guests = self.guests([item for _, item in arrivals.values()]) if arrivals else None
        known, count = self.run.inputs, len(arrivals)
        new = self.model.describe(guests, known) if guests else {}
        if own:
            context = Context(Groups.join(context.outfits, Groups.from_lists(own)), context.size + count)
            scorer = self.model.scorer(joined(known, new) if new else known, context)
        else:
            context, inputs = context.grown(count), {name: Stacked(known[name], new[name]) for name in known}
            newcomers = self.model.encode_newcomers(inputs, context, count)
            scorer = self.model.decoder(inputs, context, Stacked(vectors, newcomers))
        return Scene(self.catalog, scorer, context, asked, guests)

    def guests(self, items: Sequence[Item]) -> Catalog:
        """Photos and vectors that are here for one call. One without a name goes by its number."""
        news = [New.of(item) for item in items]
        for new in news:
            if new.category and new.category not in self._categories:
                raise unknown("category", new.category, self._categories)
        records = [{"item_id": i.name or f"new {n}", "category": i.category} for n, i in enumerate(news, 1)]
        return self.newcomers(item_table(pd.DataFrame(records)), [new.source for new in news])

    def nodes(
        self, outfit: Outfit, arrivals: dict[Any, tuple[int, Item]], limit: int | None = MAX_OUTFIT_ITEMS
    ) -> np.ndarray:
        """Distinct nodes, in the order given. Photos and vectors are numbered in `arrivals`."""
        nodes: dict[int, None] = {}
        for item in as_list(outfit):
            if isinstance(item, str | int | np.integer) and not self._is_path(item):
                nodes[self.row(item)] = None
            else:
                nodes[arrivals.setdefault(_identity(item), (len(self.rows) + len(arrivals), item))[0]] = None
        if limit and len(nodes) > limit:
            raise InputError(f"An outfit has {len(nodes):,} items, and the limit is {limit}. Split it.")
        return np.fromiter(nodes, np.int64)

    def row(self, item: object) -> int:
        if (row := self.rows.get(str(item))) is None:
            raise unknown("item", str(item), self.rows)
        return row

    def _is_path(self, item: object) -> bool:
        plain = isinstance(item, str) and not isinstance(item, Id) and item not in self.rows
        return plain and str(item).lower().endswith(SUFFIXES)

    def newcomers(self, items: pd.DataFrame, sources: Sequence[Item]) -> Catalog:
        """New items from their photos or vectors. One without a category gets that of those it resembles."""
        features = np.stack([self._features(source) for source in sources])
        if (missing := (items["category"] == "").to_numpy()).any():
            examples, categories = self._examples
            nearest = np.argsort(-(features[missing] @ examples.T), axis=1)[:, :5]
            items.loc[missing, "category"] = [
                Counter(categories[rows]).most_common(1)[0][0] for rows in nearest
            ]
        return Catalog(self.catalog.name, items, features=features)

    def _features(self, item: Any) -> np.ndarray:
        size = self.catalog.features.shape[1]
        if isinstance(item, np.ndarray | list | tuple):
            if np.shape(item) != (size,) or not np.isfinite(vector := np.asarray(item, np.float32)).all():
                raise InputError(
                    f"A feature vector needs {size:,} finite numbers; this one has shape {np.shape(item)}."
                )
            if self._scale.is_odd(vector):
                raise InputError(
                    "A feature vector is far outside the range of this run's own. Check its scale."
                )
            return vector
        if self.backbone is None:
            raise InputError(
                "This run was trained on supplied features, so it cannot read photos. Give an item id or "
                f"a vector of {size:,} features, or train again without dataset.features."
            )
        if isinstance(item, str | bytes):
            item = Path(item).expanduser() if isinstance(item, str) else io.BytesIO(item)
        return self.model.photo_features(self.backbone, [item])[0]

    @cached_property
    def _categories(self) -> set[str]:
        return set(self.catalog.items["category"].unique())

    @cached_property
    def _scale(self) -> FeatureScale:
        return FeatureScale.of(self.catalog.features)

    @cached_property
    def _examples(self) -> tuple[np.ndarray, np.ndarray]:
        rows = sample_rows(self.catalog.features, CATEGORY_EXAMPLES)
        categories = self.catalog.items["category"].to_numpy()[rows]
        return normalize(read_rows(self.catalog.features, rows), copy=False), categories


def _own_outfits(wardrobe: Wardrobe) -> list[Outfit]:
    if isinstance(wardrobe, bool | np.bool_):
        return []
    if isinstance(wardrobe, str) or not isinstance(wardrobe, Iterable):
        raise InputError(f"context={wardrobe!r} must be True, False or a list of outfits.")
    return list(wardrobe)


def _identity(item: Item) -> object:
    """Equal for two mentions of one photo or vector."""
    if isinstance(item, New):
        return _identity(item.source), item.name, item.category
    if isinstance(item, np.ndarray):
        return item.tobytes()
    return item if isinstance(item, str | Path | bytes) else id(item)


def as_list(items: Any) -> list[Any]:
    """One item where several may stand is a list of one, and None is an empty list."""
    if items is None:
        return []
    lone_vector = isinstance(items, np.ndarray) and items.ndim == 1 and items.dtype.kind == "f"
    lone = (
        lone_vector or isinstance(items, str | bytes | io.IOBase | Mapping) or not isinstance(items, Iterable)
    )
    return [items] if lone else list(items)


def joined(first: Inputs, second: Inputs) -> Inputs:
    return {name: np.concatenate([array, second[name]]) for name, array in first.items()}
