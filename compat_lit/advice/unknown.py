"""Lists that come from a shop's other systems, which may know of items before the run does."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from compat_lit.advice.candidates import TAGS, CandidateSelector, Filters
from compat_lit.advice.encoded import EncodedCatalog
from compat_lit.advice.scene import as_list
from data_prep.runtime.errors import InputError
from data_prep.tables import column_name


class Unknown(NamedTuple):
    ids: list[str]
    values: dict[str, list[str]]  # by attribute


def without_unknown(selector: CandidateSelector, filters: Filters) -> tuple[Filters, Unknown]:
    """A list of which nothing is known lets nothing pass."""
    known, unknown = filters.copy(), Unknown([], {})

    def found(ids: Iterable[str] | None) -> list[str] | None:
        rows = {item: selector.encoded.catalog.row_of(str(item)) for item in as_list(ids)}
        unknown.ids.extend(item for item, row in rows.items() if row is None)
        return None if ids is None else [item for item, row in rows.items() if row is not None]

    known["allow"], known["block"] = found(filters.get("allow")), found(filters.get("block"))
    known["where"] = where = dict(filters.get("where") or {})
    for name, values in where.items():
        if isinstance(values, list) and (absent := [v for v in values if not _has(selector, name, v)]):
            where[name], unknown.values[name] = [value for value in values if value not in absent], absent
    return known, unknown


def _has(selector: CandidateSelector, name: str, value: str) -> bool:
    if column_name(name) == TAGS:
        return bool(selector.having({TAGS: value}, np.ones(len(selector.items), bool)).any())
    return selector.find(column_name(name), value) is not None


def stock_by_row(encoded: EncodedCatalog, available: Mapping[str, bool]) -> tuple[dict[int, bool], list[str]]:
    """And the unknown ids. An item that several names stand for is available if any of them is."""
    rows: dict[int, bool] = defaultdict(bool)
    absent = []
    for item, value in available.items():
        if value not in (True, False):
            raise InputError(f"The stock of {item!r} is {value!r}. Give True or False.")
        if (row := encoded.catalog.row_of(str(item))) is None:
            absent.append(str(item))
        else:
            rows[row] |= bool(value)
    return rows, absent
