"""Look through the catalogue."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from pathlib import Path

import numpy as np
import pandas as pd

from compat_lit.advice.candidates import CandidateSelector, Where
from data_prep.catalog import FREE_TEXT

MOST_VALUES = 200  # an attribute with more, such as a title, is for searching and not for picking from


@dataclass
class CatalogSearch:
    selector: CandidateSelector

    def find(self, search: str, where: Where, ids: Sequence[str] = ()) -> np.ndarray:
        """The rows that pass `where` and have each word of `search` in their id, category or attributes.

        Any `ids` are the only ones that count.
        """
        mask = self.selector.having(where, np.ones(len(self.selector.items), bool))
        catalog = self.selector.encoded.catalog
        if ids:
            rows = np.setdiff1d(catalog.rows_of(pd.Index(ids)), [-1])
            rows = rows[mask[rows]]
        else:
            rows = np.flatnonzero(mask)
        if search.strip() in catalog.skus:
            return rows[rows == catalog.row_of(search.strip())]
        for word in _folded(pd.Series(search.split(), dtype="str")).unique():
            text = self._text if len(rows) == len(mask) else self._text.iloc[rows]
            rows = rows[text.str.contains(word, regex=False).to_numpy()]
        return rows

    def row(self, item: str) -> int | None:
        """That of an id or a SKU."""
        return self.selector.encoded.catalog.row_of(item)

    def photo(self, item: str) -> Path | None:
        """The item's first photo, if it is in the catalogue and has one."""
        row = self.row(item)
        return None if row is None else next(iter(self.selector.encoded.catalog.photos(row)), None)

    @cached_property
    def values(self) -> dict[str, dict[str, int]]:
        """For the category and each attribute with few values, how many items have each value."""
        counts = {
            name: self.selector.items[name].value_counts()
            for name in self._described
            if name not in FREE_TEXT
        }
        return {
            name: count.drop("", errors="ignore").sort_index().to_dict()
            for name, count in counts.items()
            if name == "category" or len(count) <= MOST_VALUES
        }

    @property
    def _described(self) -> list[str]:
        return ["category", *self.selector.encoded.catalog.attributes]

    @cached_property
    def _text(self) -> pd.Series:
        columns = (self.selector.items[name] for name in ("item_id", "product_id", *self._described))
        return _folded(reduce(lambda text, column: text + " " + column, columns))


def _folded(text: pd.Series) -> pd.Series:
    """Without letter case or accents."""
    return text.str.normalize("NFKD").str.replace("[\u0300-\u036f]", "", regex=True).str.lower()
