"""Looks that were approved or rejected, and pairs that were pinned or banned."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, get_args

import pandas as pd

from compat_lit.decisions.store import Store
from data_prep.catalog import Catalog
from data_prep.runtime.errors import InputError, some, unknown
from data_prep.runtime.files import fingerprint
from data_prep.runtime.limits import MAX_OUTFIT_ITEMS

Action = Literal["approve", "reject", "pin", "ban"]
ON_PAIRS = ("pin", "ban")
EXCLUDING = ("reject", "ban")
WITHDRAWN = None  # stays as a value, or another copy would bring the decision back


class Decision(NamedTuple):
    decision_id: str
    action: str
    items: list[str]
    time: int  # microseconds since 1970
    lasting_names: list[str]  # of the items


class DecisionLog(Store):
    """A decision's id stands for its look or pair, so that a later one on the same takes its place."""

    file_name = "decisions.sqlite"
    _in_force: tuple[object, list[Decision]] = None, []  # with the records that it was read from

    def decide(self, action: str, ids: Sequence[str], catalog: Catalog) -> str:
        if action not in get_args(Action):
            raise unknown("action", str(action), get_args(Action))
        if action in ON_PAIRS and len(ids) != 2:
            raise InputError(f"A {action} is on a pair. Give two different items, not {len(ids)}.")
        if not 2 <= len(ids) <= MAX_OUTFIT_ITEMS:
            raise InputError(f"A look needs 2 to {MAX_OUTFIT_ITEMS} different items, not {len(ids):,}.")
        decision_id = fingerprint(action in ON_PAIRS, sorted(ids))
        if action not in EXCLUDING:
            self._refuse_if_excluded(decision_id, ids)
        if action == "pin" and _are_variants(ids, catalog):
            raise InputError(f"{ids[0]} and {ids[1]} are variants of one product. Pin two products.")
        names = [catalog.lasting_name(item) for item in ids]
        self.write({decision_id: {"action": action, "items": list(ids), "lasting_names": names}})
        return decision_id

    def _refuse_if_excluded(self, decision_id: str, ids: Sequence[str]) -> None:
        """Or it would be acknowledged, and never shown."""
        self.refresh()
        for other in self.in_force():
            if (
                other.action in EXCLUDING
                and other.decision_id != decision_id
                and set(other.items) <= set(ids)
            ):
                raise InputError(
                    f"A decision to {other.action} keeps {some(other.items)} apart. "
                    f"Change the items, or withdraw it first: its id is {other.decision_id}."
                )

    def withdraw(self, decision_id: str) -> None:
        self.refresh()
        if decision_id not in self.records:
            raise InputError(f"There is no decision {str(decision_id)[:200]!r}. Give its decision_id.")
        self.write({decision_id: WITHDRAWN})

    def in_force(self) -> list[Decision]:
        """The oldest first."""
        records, (source, decisions) = self.records, self._in_force
        if records is not source:
            by_time = sorted(records.items(), key=lambda entry: entry[1].time)
            decisions = [Decision(key, time=own.time, **own.value) for key, own in by_time if own.value]
            self._in_force = records, decisions
        return decisions

    def table(self) -> pd.DataFrame:
        """The newest first."""
        table = pd.DataFrame(self.in_force()[::-1], columns=Decision._fields).drop(columns="lasting_names")
        return table.assign(time=pd.to_datetime(table["time"], unit="us", utc=True))


def _are_variants(pair: Sequence[str], catalog: Catalog) -> bool:
    first, second = catalog.items["product_id"].iloc[catalog.ids.get_indexer(pair)]
    return bool(first) and first == second
