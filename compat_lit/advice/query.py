"""One call's outfit, with what the call's filters and the rules let join it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.internals import create_dataframe_from_blocks

from compat_lit.advice.candidates import CandidateSelector, Filters
from compat_lit.advice.encoded import Request
from compat_lit.advice.scene import as_list
from compat_lit.advice.top_n import Pool, Scores, raise_pinned
from compat_lit.models.baselines import popularity
from compat_lit.models.scorer import Scored, Scorer
from compat_lit.rules.constraints import Constraints
from data_prep.groups import Groups
from data_prep.runtime.errors import InputError
from data_prep.tables import column_name

RANKING_COLUMNS = pd.Index(["item_id", "score"])
TEXT = pd.StringDtype("pyarrow", np.nan)  # what pandas calls "str"


@dataclass
class Query:
    selector: CandidateSelector
    request: Request
    nodes: np.ndarray
    constraints: Constraints
    filters: Filters
    passing: np.ndarray  # a mask over the catalogue: available, and passing the filters apart from `match`
    takes_pins: bool = True
    # What a swap takes out. The replacement keeps to its attributes where the rest has none.
    replaced: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))

    @classmethod
    def of(cls, selector: CandidateSelector, request: Request, filters: Filters) -> "Query":
        """For the request's first outfit."""
        passing, constraints = selector.permitted(filters), selector.constraints(filters.get("rules", True))
        return cls(selector, request, request.outfits[0], constraints, filters, passing)

    def slots_of(self, nodes: np.ndarray) -> np.ndarray:
        if self.request.new_items is None:
            return self.constraints.slot_of_item[nodes]
        categories = [self.selector.categories[name] for name in self.request.column("category", nodes)]
        return self.constraints.slot_of_category[categories]

    @cached_property
    def slots(self) -> np.ndarray:
        return self.slots_of(self.nodes)

    @cached_property
    def unfamiliar(self) -> list[int]:
        return self.selector.encoded.unfamiliar(self.request)

    @cached_property
    def pinned(self) -> np.ndarray:
        """The rows that are pinned to an item of the outfit, and may be offered."""
        rows = np.array(self.selector.decided.pinned(self.nodes) if self.takes_pins else [], np.int64)
        return rows[self.permitted[rows]]

    def lacking_pools(self) -> list[Pool]:
        """The pinned items, then each slot that the outfit lacks."""
        pools = [self.slot_pool(slot) for slot in self.constraints.lacking(self.slots)]
        return [*(self.pool(row) for row in self.pinned[:, None]), *pools]

    def slot_pool(self, slot: int) -> Pool:
        return self.pool(self.constraints.rows[slot])

    def category_pool(self, name: str, by_name: bool = False) -> Pool:
        return self.pool(self.selector.by_category[self.selector.code("category", name)], by_name)

    def open_pool(self) -> Pool:
        """All that the outfit has room for, or all of the categories that `where` names."""
        rows = np.flatnonzero(self.permitted)
        if "category" in map(column_name, self._where):
            return self.pool(rows, by_name=True)
        is_open = self.constraints.open_slots(self.slots)
        return self.pool(rows[is_open[self.constraints.slot_of_item[rows]] | np.isin(rows, self.pinned)])

    def pool(self, rows: np.ndarray, by_name: bool = False) -> Pool:
        """Those of the rows that may be offered. If they were asked for `by_name`, no rule leaves none.

        A pin is a person's word on this very pair, so no rule holds against it.
        """
        rows, pinned = rows[self.permitted[rows]], self.pinned
        if len(pinned):
            rows, pinned = np.setdiff1d(rows, pinned), np.intersect1d(rows, pinned)
        outfit = self.nodes if (self.nodes < len(self.passing)).any() else self.replaced
        kept = self.constraints.kept.without(self._where).agree(outfit, rows)
        if kept.any() or not by_name:
            rows = rows[kept]
        preferred = self.constraints.preferred.without(self._where).agree(outfit, rows)
        return Pool(pinned, rows[preferred], rows[~preferred])

    def best(self, pool: Pool, top: int, scores: Scores | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Rows and their scores, best first. By default the scores say how well they complete the outfit."""
        best, found = self.selector.top_n(scores or self.scores, self.asking[1], pool, top)
        return best.members, found

    def in_turns(self, pools: Sequence[Pool], top: int) -> tuple[np.ndarray, np.ndarray]:
        """The pinned items, each pool's best of the others, then each one's second."""
        found = [self.best(pool, top) for pool in pools or [self.pool(np.zeros(0, np.int64))]]
        if len(found) == 1:
            return found[0]
        rows, scores = map(np.concatenate, zip(*found, strict=True))
        is_ordinary = [~np.isin(own, self.pinned) for own, _ in found]
        turns = np.argsort(np.concatenate([*map(np.cumsum, is_ordinary)]), kind="stable")
        first_of_product = np.unique(self.selector.top_n.products[rows[turns]], return_index=True)[1]
        turns = turns[np.sort(first_of_product)][:top]
        rows, scores = rows[turns], scores[turns]
        raise_pinned(scores[None], np.isin(rows, self.pinned))
        return rows, scores

    def scores(self, queries: Groups, rows: np.ndarray, count: int) -> Scored:
        scorer, cap = self.asking[0], self.constraints.rules.exposure
        if not (cap and len(self.nodes)):
            return scorer.retrieve(queries, rows, count, self.request.encoding)
        allowed = self.selector.exposure.allows(scorer, queries, rows, cap) | np.isin(rows, self.pinned)
        return rows[None], np.where(allowed, scorer.search(queries, rows), -np.inf)

    @cached_property
    def asking(self) -> tuple[Scorer, Groups]:
        return asking(self.request, self.nodes)

    @cached_property
    def permitted(self) -> np.ndarray:
        """`passing`, less what `match`, a ban or a rejected look rules out."""
        match = as_list(self.filters.get("match"))
        mask = self.selector.matching(self.request, [self.nodes, self.replaced], match, self.passing)
        if barred := self.selector.decided.barred(self.nodes):
            mask = mask.copy()
            mask[barred] = False
        return mask

    @property
    def _where(self) -> list[str]:
        """A call that names an attribute's values overrides the rules on it."""
        return list(self.filters.get("where") or {})


def asking(request: Request, nodes: np.ndarray) -> tuple[Scorer, Groups]:
    """Who is asked about this outfit, and what. With nothing to go with, the most used items are best."""
    if len(nodes):
        return request.scorer, Groups.from_sizes([len(nodes)], nodes)
    return popularity(request.catalog, request.context), Groups.from_lists([[request.context.size]])


def ranking(request: Request, nodes: np.ndarray, scores: np.ndarray) -> pd.DataFrame:
    """From blocks, since the usual constructor would take a sixth of a call's time."""
    ids = pd.arrays.ArrowStringArray(pa.array(request.ids(nodes), pa.large_string()), dtype=TEXT)
    blocks = [(ids, np.array([0])), (scores.astype(float)[None], np.array([1]))]
    return create_dataframe_from_blocks(blocks, pd.RangeIndex(len(scores)), RANKING_COLUMNS.view())


def require_positive(name: str, count: float) -> None:
    if not count >= 1:
        raise InputError(f"{name}={count} asks for nothing. Give 1 or more.")
