"""Which items may be suggested."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypedDict

import numpy as np
import pandas as pd

from compat_lit.advice.encoded import EncodedCatalog, Request
from compat_lit.advice.scene import as_list
from data_prep.groups import Groups
from data_prep.runtime.errors import unknown
from data_prep.tables import column_name


class Filters(TypedDict, total=False):
    where: Mapping[str, str | Sequence[str]] | None  # attribute values to keep
    match: Sequence[str] | None  # attributes in which to stay with the outfit's own values
    allow: Iterable[str] | None  # the only ids that may be suggested
    block: Iterable[str] | None


@dataclass
class CandidateSelector:
    encoded: EncodedCatalog
    _columns: dict[str, tuple[np.ndarray, dict[str, int]]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.items = self.encoded.catalog.items
        self.available = self.items["available"].to_numpy()
        codes, self.categories = self.coded("category")
        self.by_category = Groups.from_sizes(np.bincount(codes), np.argsort(codes, kind="stable"))

    def coded(self, name: str) -> tuple[np.ndarray, dict[str, int]]:
        """A column as one number per item, and the number of each value."""
        if name not in self._columns:
            if name not in (known := ["category", "product_id", *self.encoded.catalog.attributes]):
                raise unknown("attribute", name, known)
            codes, values = pd.factorize(self.items[name], sort=True)
            self._columns[name] = codes, {value: code for code, value in enumerate(values)}
        return self._columns[name]

    def code(self, name: str, value: object) -> int:
        values = self.coded(name)[1]
        if str(value) not in values:
            raise unknown(name, str(value), filter(None, values))
        return values[str(value)]

    def having(self, where: Mapping[str, str | Sequence[str]], mask: np.ndarray) -> np.ndarray:
        """Those of `mask` that have one of the given values in each attribute."""
        for name, values in where.items():
            name = column_name(name)
            mask = mask & np.isin(self.coded(name)[0], [self.code(name, value) for value in as_list(values)])
        return mask

    def permitted(self, filters: Filters) -> np.ndarray:
        """A mask over the catalogue: available, and passing the filters apart from `match`."""
        if strangers := filters.keys() - Filters.__annotations__:
            raise unknown("option", strangers.pop(), Filters.__annotations__)
        mask = self.having(filters.get("where") or {}, self.available)
        for ids, keep in ((filters.get("allow"), True), (filters.get("block"), False)):
            if ids is not None:
                listed = np.full(len(mask), not keep)
                listed[[self.encoded.row(item) for item in as_list(ids)]] = keep
                mask = mask & listed
        return mask

    def matching(
        self, request: Request, outfit: np.ndarray, match: Sequence[str], mask: np.ndarray
    ) -> np.ndarray:
        """Those of `mask` that have one of the outfit's own values in each of these attributes."""
        for name in map(column_name, match):
            codes, values = self.coded(name)
            if own := [values[value] for value in request.column(name, outfit) if value]:
                mask = mask & np.isin(codes, own)
        return mask

    def pool(self, category: int, permitted: np.ndarray) -> np.ndarray:
        rows = self.by_category[category]
        return rows[permitted[rows]]
