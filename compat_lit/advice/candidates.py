"""Which items may be suggested."""

import json
from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from functools import lru_cache
from itertools import count
from typing import Any, TypedDict

import numpy as np
import pandas as pd

from compat_lit.advice.decided import DecisionIndex
from compat_lit.advice.encoded import EncodedCatalog, Request
from compat_lit.advice.exposure import Exposure
from compat_lit.advice.scene import as_list
from compat_lit.advice.top_n import TopN
from compat_lit.decisions.log import Decision
from compat_lit.rules.constraints import Constraints
from data_prep.cells import folded, numbers_of, respelled
from data_prep.groups import Groups
from data_prep.runtime.errors import InputError, unknown
from data_prep.tables import column_name

Range = Mapping[str, float]  # min, max or both
Where = Mapping[str, str | Sequence[str] | Range]
RuleOverrides = bool | Mapping[str, Any]
KEPT_OVERRIDES = 8
TAGS = "tags"  # a column with several values to a cell
_revisions = count()


class Filters(TypedDict, total=False):
    where: Where | None  # attribute values to keep
    match: Sequence[str] | None  # attributes in which to stay with the outfit's own values
    allow: Iterable[str] | None  # the only ids that may be suggested
    block: Iterable[str] | None
    rules: RuleOverrides  # False for none, or parts of rules.yaml that replace the run's


class CandidateSelector:
    def __init__(self, encoded: EncodedCatalog, earlier: Constraints | None = None) -> None:
        """`earlier` are the shop's constraints from before some items were added."""
        self.encoded = encoded
        self._columns: dict[str, tuple[np.ndarray, dict[str, int]]] = {}
        self._numbers: dict[str, np.ndarray] = {}
        catalog = self.encoded.catalog
        self.items, self.available = catalog.items, catalog.items["available"].to_numpy()
        codes, self.categories = self.coded("category")
        self.by_category = Groups.from_owners(codes)
        self.top_n = TopN(self.items["product_id"])
        self.exposure = Exposure(self.encoded, codes, self.by_category)
        self.decided, self.revision = DecisionIndex(catalog), next(_revisions)
        self._own_constraints = earlier.with_items(catalog, codes) if earlier else Constraints(catalog)
        self._overridden = lru_cache(KEPT_OVERRIDES)(lambda text: Constraints(catalog, json.loads(text)))

    def with_decisions(self, encoded: EncodedCatalog, decisions: Sequence[Decision]) -> "CandidateSelector":
        """`encoded` has the approved looks too. The rules stay as they are until the run is trained again."""
        changed = self._copy()
        changed.decided = DecisionIndex(self.encoded.catalog, decisions)
        changed.encoded = encoded
        if changed.encoded is not self.encoded:
            changed.exposure = Exposure(changed.encoded, self.coded("category")[0], self.by_category)
        return changed

    def with_stock(self, available: np.ndarray) -> "CandidateSelector":
        changed = self._copy()
        changed.available = available
        return changed

    def _copy(self) -> "CandidateSelector":
        """It shares what has been worked out of the columns and the rules."""
        changed = copy(self)
        changed.revision = next(_revisions)
        return changed

    def constraints(self, overrides: RuleOverrides = True) -> Constraints:
        if overrides is True:
            return self._own_constraints
        if not isinstance(overrides, bool | Mapping):
            raise InputError(f"rules={overrides!r} must be True, False or a dict such as {{'keep_to': []}}.")
        return self._overridden(json.dumps(overrides, default=list))

    def coded(self, name: str) -> tuple[np.ndarray, dict[str, int]]:
        """A column as one number per item, and the number of each value."""
        if name not in self._columns:
            if name not in (known := ["category", "product_id", *self.encoded.catalog.attributes]):
                raise unknown("attribute", name, known)
            codes, values = pd.factorize(self.items[name], sort=True)
            self._columns[name] = codes, {value: code for code, value in enumerate(values)}
        return self._columns[name]

    def code(self, name: str, value: object) -> int:
        if (code := self.find(name, str(value))) is None:
            raise unknown(name, str(value), filter(None, self.coded(name)[1]))
        return code

    def find(self, name: str, value: str) -> int | None:
        values = self.coded(name)[1]
        return values[value] if value in values else values.get(respelled(pd.Series([value]), values)[0])

    def numbers(self, name: str) -> np.ndarray:
        """A column as numbers, with NaN where an item has none."""
        if name not in self._numbers:
            codes, values = self.coded(name)
            numbers = numbers_of(pd.Series(list(values), dtype="str"))
            if np.isnan(numbers).all():
                raise InputError(f"{name} holds no numbers, but values such as {max(values)[:200]!r}.")
            self._numbers[name] = numbers[codes]
        return self._numbers[name]

    def having(self, where: Where, mask: np.ndarray) -> np.ndarray:
        """Those of `mask` that have one of the given values, or a number in the range, in each attribute."""
        for name, wanted in where.items():
            name = column_name(name)
            if isinstance(wanted, Mapping):
                low, high = _bounds(name, wanted)
                mask = mask & (low <= self.numbers(name)) & (self.numbers(name) <= high)
            elif name == TAGS:
                codes, values = self.coded(name)
                tags = {folded(str(tag)) for tag in as_list(wanted)}
                has_one = [not tags.isdisjoint([value, *value.split(",")]) for value in map(folded, values)]
                mask = mask & np.array(has_one)[codes]
            else:
                listed = [self.code(name, value) for value in as_list(wanted)]
                mask = mask & np.isin(self.coded(name)[0], listed)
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
        self, request: Request, outfits: Sequence[np.ndarray], match: Sequence[str], mask: np.ndarray
    ) -> np.ndarray:
        """Those of `mask` that, in each of these attributes, have a value of the first outfit with any."""
        for name in map(column_name, match):
            codes, values = self.coded(name)
            each = ([values[value] for value in request.column(name, outfit) if value] for outfit in outfits)
            if own := next(filter(None, each), None):
                mask = mask & np.isin(codes, own)
        return mask


def _bounds(name: str, wanted: Range) -> tuple[float, float]:
    bounds = {"min": -np.inf, "max": np.inf}
    for end, value in wanted.items():
        if end not in bounds:
            raise unknown(f"end of a range of {name}", str(end), bounds)
        if value is not None:
            bounds[end] = pd.to_numeric(str(value), errors="coerce")
    if not bounds["min"] <= bounds["max"]:
        raise InputError(f"{dict(wanted)} is no range of {name}. Give numbers, with min no larger than max.")
    return bounds["min"], bounds["max"]
