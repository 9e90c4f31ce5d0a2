"""What an update changes, and whether that looks like an accident."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from compat_lit.advice.feature_scale import FeatureScale
from data_prep.catalog import ITEM_DEFAULTS, Catalog
from data_prep.matrix import read_blocks
from data_prep.outfits import group_keys
from data_prep.readers.items import STOCK_NAMES
from data_prep.runtime.errors import some

MOST_LOST = 0.2  # of the available items, the outfits, or the items' own features
NOT_DETAILS = ("item_id", "available", "image", "digest")


@dataclass
class Changes:
    old: Catalog
    new: Catalog

    def __post_init__(self) -> None:
        # The items that both have, and their rows in each.
        self.ids = self.old.ids[self.old.ids.isin(self.new.ids)]
        self.old_rows, self.new_rows = self.old.ids.get_indexer(self.ids), self.new.ids.get_indexer(self.ids)
        self.before = self.old.items.iloc[self.old_rows].reset_index(drop=True)
        self.now = self.new.items.iloc[self.new_rows].reset_index(drop=True)
        self.old_keys, self.new_keys = group_keys(self.old), group_keys(self.new)

    def summary(self) -> list[str]:
        """One line for each kind of change."""
        word = self.new.group_word
        changes = {
            "New items": self.new.ids.delete(self.new_rows),
            "Removed items": self.old.ids.delete(self.old_rows),
            "New photo or features": self.ids[self._distances > 0],
            "Changed details": self._with_other_details,
            "Retired or out of stock": self._withdrawn,
            "Back in stock": self.ids[~self.before["available"] & self.now["available"]],
            f"New {word}": self.new.group_ids[~np.isin(self.new_keys, self.old_keys)],
            f"Removed {word}": self._removed_groups,
        }
        lines = [f"{kind}: {len(ids):,} ({some(ids)})" for kind, ids in changes.items() if len(ids)]
        if not np.array_equal(self.old.baskets.members, self.new.baskets.members):
            lines.append(f"Orders: {len(self.new.baskets):,}, where there were {len(self.old.baskets):,}")
        return lines

    def losses(self) -> list[str]:
        """The changes that a cut-off file, a renamed column or the wrong features would make."""
        old, scale, found = self.old, FeatureScale.of(self.old.features), []
        moved = self.ids[self._distances > scale.distance / 2]
        for ids, total, what in (
            (self._withdrawn, old.items["available"].sum(), "available items would no longer be offered"),
            (self._removed_groups, len(old.groups), f"{old.group_word} would be removed"),
            (moved, len(old), "items would get features unlike their own"),
        ):
            if len(ids) > MOST_LOST * total:
                found.append(f"{len(ids):,} of {total:,} {what} ({some(ids, 3)}).")

        if len(self.new.baskets) < MOST_LOST * len(old.baskets):
            found.append(f"Only {len(self.new.baskets):,} orders would be left of {len(old.baskets):,}.")

        fresh = np.delete(np.arange(len(self.new)), self.new_rows[self._distances == 0])
        odd = np.concatenate([scale.is_odd(block) for block in read_blocks(self.new.features, fresh)])
        if odd.any():
            ids = self.new.ids[fresh[odd]]
            found.append(
                f"{len(ids):,} items have features on another scale than the run's ({some(ids, 3)})."
            )

        for name in _columns_in_use(old):
            if name not in self.new.source_columns:
                found.append(
                    f"The column {name} is missing or empty, and {_set(old, name).sum():,} items depend on "
                    f"it. If it has a new name, add dataset.columns.{name}=NAME."
                )
        return found

    @cached_property
    def _distances(self) -> np.ndarray:
        """How far each shared item's features have moved."""
        old, new = (
            read_blocks(self.old.features, self.old_rows),
            read_blocks(self.new.features, self.new_rows),
        )
        return np.concatenate([np.linalg.norm(a - b, axis=1) for a, b in zip(old, new, strict=True)])

    @property
    def _withdrawn(self) -> pd.Index:
        return self.ids[self.before["available"] & ~self.now["available"]]

    @property
    def _removed_groups(self) -> pd.Index:
        return self.old.group_ids[~np.isin(self.old_keys, self.new_keys)]

    @property
    def _with_other_details(self) -> pd.Index:
        names = [name for name in dict.fromkeys([*self.before, *self.now]) if name not in NOT_DETAILS]
        before, now = (items.reindex(columns=names, fill_value="") for items in (self.before, self.now))
        return self.ids[(before != now).any(axis="columns")]


def _columns_in_use(catalog: Catalog) -> list[str]:
    """Any attribute may be filtered on, so all count. Photos are missed one by one."""
    names = catalog.source_columns or [name for name in catalog.items if _set(catalog, name).any()]
    return [name for name in names if name not in ("item_id", "image", "digest", *STOCK_NAMES)]


def _set(catalog: Catalog, name: str) -> "pd.Series[bool]":
    """The items that would change without this column."""
    return catalog.items[name] != ITEM_DEFAULTS.get(name, "")
