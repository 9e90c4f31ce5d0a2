"""A run under the shop's decisions and stock, as they are now."""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock

from compat_lit.advice.candidates import CandidateSelector
from compat_lit.advice.encoded import EncodedCatalog
from compat_lit.decisions.approved import with_approved
from compat_lit.decisions.records import ShopRecords
from compat_lit.run import Run


class LiveRun:
    """Each change puts a new `selector` in place, so a call that is under way keeps the one that it has."""

    def __init__(self, run: Run, records: ShopRecords) -> None:
        self.stored, self.records = EncodedCatalog(run), records
        self.selector = CandidateSelector(self.stored)
        self._lock = Lock()
        self._decisions: object = None  # the records that `selector` stands for
        self._stock: object = None
        self._apply()
        self.selector.encoded.request([])  # encodes the graph, if the run has no stored encoding

    @contextmanager
    def changing(self) -> Iterator[ShopRecords]:
        """What the block writes or reads anew holds from its end on."""
        with self._lock:
            try:
                yield self.records
            finally:
                self._apply()

    def add(self, stored: EncodedCatalog) -> None:
        """In place of its own, with more items or outfits. The rules stay until the run is loaded again."""
        with self._lock:
            if len(stored.catalog) > len(self.stored.catalog):
                self.selector, self._stock = CandidateSelector(stored, self.selector.constraints()), None
            self.stored, self._decisions = stored, None
            self._apply()

    def _apply(self) -> None:
        selector, catalog = self.selector, self.stored.catalog
        decisions, stock = self.records.decisions, self.records.stock
        if decisions.records is not self._decisions:
            served = with_approved(catalog, decisions)
            start = self.stored if self._decisions is None else selector.encoded
            selector = selector.with_decisions(start.with_outfits_of(served), decisions.in_force())
        if stock.records is not self._stock:
            selector = selector.with_stock(stock.mask(catalog, self.stored.run.read_at))
        self.selector, self._decisions, self._stock = selector, decisions.records, stock.records
