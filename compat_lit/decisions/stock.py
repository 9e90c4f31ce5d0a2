"""Stock that a shop has reported since its catalogue was read."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from compat_lit.decisions.store import Store
from data_prep.catalog import Catalog

REPORT, CHANGE = "report ", "change "  # of a key, before the item's id


class Report(NamedTuple):
    item: str
    row: int
    available: bool
    holds: bool
    has_changed_since: bool  # whether a change of the catalogue has been noted


class StockLog(Store):
    """A report says whether an item is `available`, and what the catalogue `listed` at the time.

    It holds until a later reading of the catalogue lists otherwise. The time of that reading is kept as a
    change, so that the report stays outdated when the catalogue changes back. `read_at` is such a time.
    """

    file_name = "stock.sqlite"

    def report(self, catalog: Catalog, read_at: int, available: Mapping[int, bool]) -> None:
        """By row. What is known already is not kept again, so a shop may send its whole stock each time."""
        self.refresh()
        known, listed = self._holding(catalog, read_at), _listed(catalog)
        reports = {}
        for row, value in available.items():
            if value != known.get(row, listed[row] or None):  # being sold out must outlast an undo
                item = catalog.column("item_id")[row]
                reports[REPORT + item] = [value, bool(listed[row]), catalog.lasting_name(item)]
        self.write(reports)

    def note_changes(self, catalog: Catalog, read_at: int) -> None:
        self.refresh()
        reports = self._reports(catalog, read_at)
        self.write(
            {CHANGE + own.item: read_at for own in reports if not (own.holds or own.has_changed_since)}
        )

    def mask(self, catalog: Catalog, read_at: int) -> np.ndarray:
        """Which items are available."""
        mask, holding = _listed(catalog).copy(), self._holding(catalog, read_at)
        mask[list(holding)] = list(holding.values())
        return mask

    def _holding(self, catalog: Catalog, read_at: int) -> dict[int, bool]:
        return {own.row: own.available for own in self._reports(catalog, read_at) if own.holds}

    def _reports(self, catalog: Catalog, read_at: int) -> Iterator[Report]:
        """Those on the catalogue's items, the latest last."""
        records, listed = self.records, _listed(catalog)
        for key, (time, value) in sorted(records.items(), key=lambda entry: entry[1].time):
            if (item := key.removeprefix(REPORT)) == key:
                continue
            available, was_listed, lasting_name = value
            if (row := catalog.first_row(lasting_name, item)) >= 0:
                changed = records[CHANGE + item].value if CHANGE + item in records else 0
                is_outdated = listed[row] != was_listed or time < changed <= read_at
                yield Report(item, row, available, read_at < time or not is_outdated, changed >= time)


def _listed(catalog: Catalog) -> np.ndarray:
    return catalog.items["available"].to_numpy()
