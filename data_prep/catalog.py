"""The one data type: every source becomes a Catalog."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from data_prep.groups import Groups
from data_prep.matrix import read_blocks, side_by_side, with_more_rows
from data_prep.questions import Compat, Fitb
from data_prep.runtime.files import cache_root, fingerprint

# `image` holds addresses or paths below `photo_dir`, joined by "|"; `digest` names their content.
ITEM_DEFAULTS = {
    "item_id": "",
    "category": "",
    "product_id": "",
    "available": True,
    "image": "",
    "digest": "",
}
# Attributes whose values are no names to pick from.
FREE_TEXT = ("title", "name", "description", "tags", "link", "url", "sku", "price")
# Groups added to a trained run serve as context but take no part in its evaluation.
SPLITS = ("train", "valid", "test", "added")
RULES_FILE = "rules.yaml"


def is_address(photo: str) -> bool:
    return photo[:8].lower().startswith(("http://", "https://"))


def item_table(columns: pd.DataFrame | Mapping[str, Any]) -> pd.DataFrame:
    """The items as a Catalog holds them: the standard columns first, then attributes, all text."""
    table = pd.DataFrame(columns).reset_index(drop=True)
    table = table.assign(**{name: value for name, value in ITEM_DEFAULTS.items() if name not in table})
    table = table[[*ITEM_DEFAULTS, *(name for name in table if name not in ITEM_DEFAULTS)]]
    available = table["available"].fillna(True).astype(bool)
    return table.astype("str").fillna("").assign(available=available)


@dataclass(frozen=True, eq=False)
class Catalog:
    """Items, their features, the groups that they form (outfits or links) and any published questions."""

    name: str
    items: pd.DataFrame
    groups: Groups = field(default_factory=lambda: Groups.from_lists([]))
    group_ids: pd.Index = field(default_factory=lambda: pd.Index([], dtype="str"))
    splits: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int8))  # positions in SPLITS
    links: bool = False
    fitb: Mapping[str, Fitb] = field(default_factory=dict)  # by split
    compat: Mapping[str, Compat] = field(default_factory=dict)
    features: np.ndarray = field(default_factory=lambda: np.zeros((0, 0), np.float32))
    photo_dir: Path | None = None
    backbone: Mapping[str, Any] | None = None  # the settings that made the features, if we made them
    blocks: tuple[int, ...] = ()  # how many of the features each of its parts made, if it has several
    origin: str = "real"  # or "synthetic" or "stand-in": only real data is set against published results
    match: tuple[str, ...] = ()  # attributes that generated wrong answers share with the right one
    variants: tuple[str, ...] = ("original",)
    notes: tuple[str, ...] = ()  # what was merged or left out on the way here
    source_columns: tuple[str, ...] = ()  # those in which the user's table of items had any value
    held_out: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))  # the rows of a new range
    holdout: str = ""  # how they were chosen
    rules: Mapping[str, Any] = field(default_factory=dict)  # what the shop's own RULES_FILE says
    roles: Mapping[str, str] = field(default_factory=dict)  # by category, as far as the photos tell
    skus: Mapping[str, str] = field(default_factory=dict)  # each with the id that it stands for
    baskets: Groups = field(default_factory=lambda: Groups.from_lists([]))  # orders, which are no outfits
    # By file, our column names to its own. They are not stored.
    headers: Mapping[str, Mapping[str, str]] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.items)

    def rows_of(self, names: pd.Series | pd.Index) -> np.ndarray:
        """The row of each id or SKU, or −1."""
        codes, distinct = pd.factorize(names)
        return np.fromiter(map(self.first_row, distinct.tolist()), np.int64)[codes]

    def row_of(self, name: str) -> int | None:
        """That of an id or a SKU."""
        row = self._rows.get(name)
        return self._rows.get(self.skus.get(name, "")) if row is None else row

    def first_row(self, *names: str) -> int:
        """That of the first name that has one, or −1."""
        for name in names:
            if (row := self.row_of(name)) is not None:
                return row
        return -1

    def lasting_name(self, item: str) -> str:
        """One of its SKUs if it has any, since a shop may rename the colour that is part of an id."""
        return self._sku_of.get(item, item)

    @cached_property
    def _rows(self) -> dict[str, int]:
        return {item: row for row, item in enumerate(self.column("item_id"))}

    @cached_property
    def _sku_of(self) -> dict[str, str]:
        return {item: sku for sku, item in self.skus.items()}

    @cached_property
    def ids(self) -> pd.Index:
        """In one chunk, or Arrow would join them all to look up a few."""
        return pd.Index(pa.chunked_array(self.items["item_id"]).combine_chunks(), dtype="str", name="item_id")

    def column(self, name: str) -> list[str]:
        """As a list: looking up a few rows through pandas would outlast a whole query."""
        if name not in self._lists:
            self._lists[name] = self.items[name].tolist()
        return self._lists[name]

    @cached_property
    def _lists(self) -> dict[str, list[str]]:
        return {}

    @property
    def attributes(self) -> list[str]:
        return [name for name in self.items if name not in ITEM_DEFAULTS]

    @property
    def block_columns(self) -> list[slice]:
        """The columns of `features` that each source made."""
        return side_by_side(self.blocks or [self.features.shape[1]])

    @property
    def block_kinds(self) -> list[str]:
        """For each source: clip, colour, words, or nothing for a timm model and for supplied features."""
        backbone = self.backbone or {}
        return [part.get("kind", "") for part in backbone.get("parts", [backbone])]

    @cached_property
    def id_order(self) -> np.ndarray:
        """The rows in order of their ids. What is drawn in this order does not depend on the file's."""
        return self.ids.argsort()

    @cached_property
    def is_held_out(self) -> np.ndarray:
        return np.isin(np.arange(len(self)), self.held_out)

    def by_id(self, groups: Groups) -> Groups:
        """With each group's members in order of their ids."""
        ranked = groups.with_members(np.argsort(self.id_order)[groups.members]).sorted()
        return ranked.with_members(self.id_order[ranked.members])

    def split(self, *names: str) -> Groups:
        """The groups that a model may learn from or be tuned on: without any held-out item."""
        groups = self._whole(*names)
        return _only(groups, ~self.is_held_out) if self.holdout else groups

    def asked(self, split: str) -> Groups:
        """The groups that an evaluation asks about. A new range is tested on its training groups too."""
        if not self.holdout:
            return self.by_id(self._whole(split))
        groups = self._whole("valid") if split == "valid" else self._whole("train", "test")
        return self.by_id(_only(groups, self.is_held_out))

    def known_at(self, split: str) -> Groups:
        """The groups that a question on this split must not call wrong. Validation sees no test group."""
        return self._whole("train", "valid") if split == "valid" else self._whole("train", "valid", "test")

    def only_training(self) -> "Catalog":
        """With no groups but those of `split("train")`."""
        groups = self.split("train")
        ids = pd.RangeIndex(len(groups)).astype("str")
        return replace(self, groups=groups, group_ids=ids, splits=np.zeros(len(groups), np.int8))

    def _whole(self, *names: str) -> Groups:
        return self.groups.take(np.isin(self.splits, [SPLITS.index(name) for name in names]))

    def codes(self, *columns: str) -> np.ndarray:
        """One number per item, equal for items that agree in all the columns."""
        return self.items.groupby(list(columns), sort=True).ngroup().to_numpy(np.int64, copy=True)

    def photos(self, row: int) -> list[Path]:
        names = self.items["image"].iat[row]
        return [self.photo_path(name) for name in names.split("|")] if names and self.photo_dir else []

    def photo_path(self, name: str) -> Path:
        """An address stands for its copy in the cache."""
        if is_address(name):
            return cache_root() / "addresses" / (key := fingerprint(name))[:2] / key
        return (self.photo_dir or Path()) / name

    def with_groups(self, groups: Groups, ids: pd.Index, splits: np.ndarray) -> "Catalog":
        """In place of its own. What has been worked out of the items stays."""
        changed = replace(self, groups=groups, group_ids=ids, splits=splits)
        vars(changed).update(ids=self.ids, _lists=self._lists, _rows=self._rows, _sku_of=self._sku_of)
        return changed

    def with_items(self, new: "Catalog") -> "Catalog":
        """With those of `new` after its own, whose features are not copied."""
        names = self.items.columns.union(new.items.columns, sort=False)
        own, added = (part.reindex(columns=names, fill_value="") for part in (self.items, new.items))
        changed = replace(
            self,
            items=pd.concat([own, added], ignore_index=True),
            features=with_more_rows(self.features, new.features),
            skus={**new.skus, **self.skus} if new.skus else self.skus,
        )
        vars(changed).update(
            _lists={name: values + added[name].tolist() for name, values in self._lists.items()},
            _rows=self._rows | {item: len(self) + row for item, row in new._rows.items()},
        )
        return changed

    def noting(self, *notes: str) -> "Catalog":
        return replace(self, notes=(*self.notes, *notes))

    def reading(self, path: Path, headers: Mapping[str, str]) -> "Catalog":
        return replace(self, headers={**self.headers, path.name: headers})

    def keep_items(self, mask: np.ndarray) -> "Catalog":
        """Drop the other items, the groups left with fewer than two, and the questions that name one."""
        new_rows = np.where(mask, np.cumsum(mask) - 1, -1)
        groups = self.groups.keep(mask[self.groups.members])
        alive = groups.sizes > 1
        fitb = {split: questions.renumber(new_rows) for split, questions in self.fitb.items()}
        compat = {split: questions.renumber(new_rows) for split, questions in self.compat.items()}
        baskets = self.baskets.keep(mask[self.baskets.members])
        kept = replace(
            self,
            baskets=baskets.with_members(new_rows[baskets.members]).take(baskets.sizes > 1),
            items=self.items[mask].reset_index(drop=True),
            groups=groups.with_members(new_rows[groups.members]).take(alive),
            group_ids=self.group_ids[alive],
            splits=self.splits[alive],
            fitb=fitb,
            compat=compat,
            features=self.features[mask] if self.features.size else self.features,
        )
        asked, lost = self.published_questions, self.published_questions - kept.published_questions
        losses = [f"{(~alive).sum():,} of {len(alive):,} {self.group_word}"] if len(alive) else []
        losses += [f"{lost:,} of {asked:,} published questions"] if asked else []
        with_them = f", and with them {' and '.join(losses)}" if losses else ""
        return kept.noting(f"{(~mask).sum():,} items were left out{with_them}.")

    @property
    def published_questions(self) -> int:
        return sum(map(len, self.fitb.values())) + sum(map(len, self.compat.values()))

    @property
    def group_word(self) -> str:
        return "links" if self.links else "outfits"

    def summary(self) -> str:
        train, valid, test = map(len, (self.split("train"), self.split("valid"), self.asked("test")))
        line = (
            f"{self.name}: {len(self):,} items with {self.features.shape[1]:,} features, "
            f"{len(self.groups):,} {self.group_word} ({train:,} train, {valid:,} valid, {test:,} test)"
        )
        return "\n  ".join([line, *self.notes])

    @cached_property
    def content_key(self) -> str:
        """Equal for catalogs on which training gives the same model."""
        arrays = self._group_arrays | _arrays("baskets", self.baskets)
        return _digest(self.items, arrays, read_blocks(self.features), self.links, self.match)

    @cached_property
    def questions_key(self) -> str:
        """Equal for catalogs on which an evaluation asks the same questions, whatever their features."""
        arrays = self._group_arrays | self._question_arrays
        return _digest(self.items[["item_id", "category", *self.match]], arrays, [], self.links)

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        """Its groups, questions and baskets, by name."""
        return self._group_arrays | self._question_arrays | _arrays("baskets", self.baskets)

    @property
    def _group_arrays(self) -> dict[str, np.ndarray]:
        return {"splits": self.splits, "held_out": self.held_out, **_arrays("groups", self.groups)}

    @property
    def _question_arrays(self) -> dict[str, np.ndarray]:
        arrays: dict[str, np.ndarray] = {}
        for split, fitb in self.fitb.items():
            arrays |= _arrays(f"fitb.{split}", fitb.outfits) | _arrays(f"choices.{split}", fitb.choices)
        for split, compat in self.compat.items():
            arrays |= _arrays(f"compat.{split}", compat.outfits) | {f"labels.{split}": compat.labels}
        return arrays


def _only(groups: Groups, items: np.ndarray) -> Groups:
    """What is left of the groups among the items that the mask marks."""
    groups = groups.keep(items[groups.members])
    return groups.take(groups.sizes > 1)


def _arrays(name: str, groups: Groups) -> dict[str, np.ndarray]:
    return {f"{name}.offsets": groups.offsets, f"{name}.members": groups.members}


def _digest(
    items: pd.DataFrame, arrays: Mapping[str, np.ndarray], blocks: Iterable[np.ndarray], *facts: object
) -> str:
    digest = hashlib.sha256(pd.util.hash_pandas_object(items).to_numpy().tobytes())
    for array in chain((arrays[name] for name in sorted(arrays)), blocks):
        digest.update(array.tobytes())
    return fingerprint(digest.hexdigest(), list(items), sorted(arrays), facts)
