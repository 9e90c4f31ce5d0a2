"""A run's encoded items, and what one request adds to them: new items and own outfits."""

import io
import json
from collections.abc import Callable, Iterable, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from compat_lit.advice.familiar_items import FamiliarItems
from compat_lit.advice.feature_scale import FeatureScale
from compat_lit.advice.scene import Id, Item, Known, New, Outfit, as_list
from compat_lit.graph.context import Context
from compat_lit.models.encoding import Encoding
from compat_lit.models.scorer import Scored, Scorer
from compat_lit.run import Run
from data_prep.catalog import Catalog, item_table
from data_prep.features.mix import Mix
from data_prep.features.photos import SUFFIXES
from data_prep.features.words import has_words
from data_prep.groups import Groups
from data_prep.runtime.errors import InputError, unknown
from data_prep.runtime.limits import MAX_OUTFIT_ITEMS

EXACT_LIKENESS_UP_TO, LIKENESS_SHORTLIST = 2048, 256


@dataclass
class Request:
    """Nodes are the catalogue's rows, followed by the `new_items` that the call brought."""

    catalog: Catalog
    encoding: Encoding
    outfits: list[np.ndarray]  # those of the call, as distinct nodes
    new_items: Catalog | None = None

    @property
    def scorer(self) -> Scorer:
        return self.encoding.scorer

    @property
    def context(self) -> Context:
        return self.encoding.context

    def column(self, name: str, nodes: Iterable[int]) -> list[str]:
        known = self.catalog.column(name)
        new = self.new_items.items.get(name) if self.new_items else None
        return [known[n] if n < len(known) else "" if new is None else new[n - len(known)] for n in nodes]

    def ids(self, nodes: Iterable[int]) -> list[str]:
        return self.column("item_id", nodes)


@dataclass
class EncodedCatalog:
    """A request encodes only what its own items and outfits change."""

    run: Run

    def __post_init__(self) -> None:
        self.catalog, self.model = self.run.catalog, self.run.model
        backbone = self.catalog.backbone
        self.mix = _shared_mix(json.dumps(backbone), self.model.device.type) if backbone else None

    def with_outfits_of(self, catalog: Catalog) -> "EncodedCatalog":
        """For a catalogue with the same items."""
        if catalog.group_ids.equals(self.catalog.group_ids):
            return self
        return self.for_run(self.run.with_catalog(catalog, self.run.inputs))

    def for_run(self, run: Run) -> "EncodedCatalog":
        """One with the same model, and the same items or more."""
        changed = copy(self)
        if run.inputs is not self.run.inputs:
            vars(changed).pop("_without_context", None)
        if len(run.catalog) > len(self.catalog):
            vars(changed).pop("_categories", None)
            vars(changed).pop("familiar", None)
        changed.run, changed.catalog = run, run.catalog
        return changed

    @cached_property
    def _without_context(self) -> Encoding:
        return self.model.encoding(self.run.inputs, Context.empty(len(self.catalog)))

    @torch.no_grad()
    def request(
        self, outfits: Sequence[Outfit], known_outfits: Known = True, candidates: Outfit | None = None
    ) -> Request:
        """The request's outfits are `outfits` and then the `candidates`, which may be of any length."""
        brought: dict[Any, tuple[int, Item]] = {}
        own = [self.nodes(outfit, brought) for outfit in _own_outfits(known_outfits)]
        if any(len(outfit) < 2 for outfit in own):
            raise InputError(
                "Each outfit of context needs two or more different items. "
                "Give a list of outfits, as in context=[['a', 'b']]."
            )
        asked = [self.nodes(outfit, brought) for outfit in outfits]
        asked += [] if candidates is None else [self.nodes(candidates, brought, limit=None)]
        with_context = known_outfits is not False and known_outfits is not np.False_
        encoding = self.run.encoding if with_context else self._without_context
        if not (brought or own):
            return Request(self.catalog, encoding, asked)

        new_items, inputs = None, encoding.inputs
        if brought:
            new_items = self.new_items([item for _, item in brought.values()])
            inputs = self.run.inputs_with(new_items)
        change = encoding.context.grown(len(brought), Groups.from_lists(own))
        encoding = self.model.reencoded(encoding, inputs, change, is_lasting=False)
        return Request(self.catalog, encoding, asked, new_items)

    def unfamiliar(self, request: Request) -> list[int]:
        """The nodes of its new items that resemble nothing in the catalogue."""
        if request.new_items is None:
            return []
        is_unfamiliar = self.familiar.is_unfamiliar(request.new_items.features)
        return (len(self.catalog) + np.flatnonzero(is_unfamiliar)).tolist()

    def appearance(self, rows: np.ndarray) -> np.ndarray:
        return self.model.appearance(self.run.inputs, rows)

    def likeness(self, request: Request) -> Callable[[Groups, np.ndarray, int], Scored]:
        """How much the rows of a pool look like the one item of a request, new or not."""
        if request.new_items is None:
            own = self.appearance(request.outfits[0])
        else:
            new = {name: table[len(self.catalog) :] for name, table in request.encoding.inputs.items()}
            own = self.model.appearance(new, np.arange(1))

        def scored(queries: Groups, pool: np.ndarray, count: int) -> Scored:
            index, count = request.encoding.index, max(LIKENESS_SHORTLIST, 2 * count)
            indexed, overlooked = request.encoding.split_by_index(pool)
            if index and len(indexed) > max(count, EXACT_LIKENESS_UP_TO):
                pool = np.union1d(index.search(own, indexed, count)[0], overlooked)
            return pool[None], own @ self.appearance(pool).T

        return scored

    def new_items(self, items: Sequence[Item]) -> Catalog:
        """Photos and vectors that are here for one call. One without a name goes by its number."""
        news = [New.of(item) for item in items]
        for new in news:
            if new.category and new.category not in self._categories:
                raise unknown("category", new.category, self._categories)
        records = [{"item_id": i.name or f"new {n}", "category": i.category} for n, i in enumerate(news, 1)]
        return self.with_features(item_table(pd.DataFrame(records)), [new.source for new in news])

    def nodes(
        self, outfit: Outfit, brought: dict[Any, tuple[int, Item]], limit: int | None = MAX_OUTFIT_ITEMS
    ) -> np.ndarray:
        """Distinct nodes, in the order given. Photos and vectors are numbered in `brought`."""
        nodes: dict[int, None] = {}
        for item in as_list(outfit):
            if isinstance(item, str | int | np.integer) and not self._is_path(item):
                nodes[self.row(item)] = None
            else:
                nodes[brought.setdefault(_identity(item), (len(self.catalog) + len(brought), item))[0]] = None
        if limit and len(nodes) > limit:
            raise InputError(f"An outfit has {len(nodes):,} items, and the limit is {limit}. Split it.")
        return np.fromiter(nodes, np.int64)

    def row(self, item: object) -> int:
        if (row := self.catalog.row_of(str(item))) is None:
            raise unknown("item", str(item), [*self.catalog.ids, *self.catalog.skus])
        return row

    def _is_path(self, item: object) -> bool:
        plain = isinstance(item, str) and not isinstance(item, Id) and self.catalog.row_of(item) is None
        return plain and str(item).lower().endswith(SUFFIXES)

    def with_features(self, items: pd.DataFrame, sources: Sequence[Item]) -> Catalog:
        """New items from their photos or vectors. One without a category gets that of those it resembles."""
        features = np.stack([self._features(source, items.iloc[[row]]) for row, source in enumerate(sources)])
        if (missing := (items["category"] == "").to_numpy()).any():
            items.loc[missing, "category"] = self.familiar.categories(features[missing])
        return Catalog(self.catalog.name, items, features=features)

    def _features(self, item: Any, row: pd.DataFrame) -> np.ndarray:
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
        if self.mix is None:
            raise InputError(
                "This run was trained on supplied features, so it cannot read photos. Give an item id or "
                f"a vector of {size:,} features, or train again without dataset.features."
            )
        if not self.mix.extractors and not has_words(row):
            raise InputError(
                "This run was trained on words alone, so it cannot read photos. Give an item id, "
                "or add the item with a title."
            )
        if isinstance(item, str | bytes):
            item = Path(item).expanduser() if isinstance(item, str) else io.BytesIO(item)
        return self.model.item_features(self.mix, item, row)

    @property
    def needs_photos(self) -> bool:
        """Or features in their place, for a new item."""
        return self.mix is None or bool(self.mix.extractors)

    @cached_property
    def _categories(self) -> set[str]:
        return set(self.catalog.items["category"].unique())

    @cached_property
    def _scale(self) -> FeatureScale:
        return FeatureScale.of(self.catalog.features)

    @cached_property
    def familiar(self) -> FamiliarItems:
        return FamiliarItems(self.catalog)


@lru_cache(1)
def _shared_mix(backbone: str, accelerator: str) -> Mix:
    """So that a run that is loaded again, as after an update, does not load its networks again."""
    return Mix.of(json.loads(backbone), accelerator)


def _own_outfits(known_outfits: Known) -> list[Outfit]:
    if isinstance(known_outfits, bool | np.bool_):
        return []
    if isinstance(known_outfits, str) or not isinstance(known_outfits, Iterable):
        raise InputError(f"context={known_outfits!r} must be True, False or a list of outfits.")
    return list(known_outfits)


def _identity(item: Item) -> object:
    """Equal for two mentions of one photo or vector."""
    if isinstance(item, New):
        return _identity(item.source), item.name, item.category
    if isinstance(item, np.ndarray):
        return item.tobytes()
    return item if isinstance(item, str | Path | bytes) else id(item)
