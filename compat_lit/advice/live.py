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
        self.records, self._lock = records, Lock()
        stored = EncodedCatalog(run)
        self._apply(stored, CandidateSelector(stored))
        self.selector.encoded.request([])  # encodes the graph, if the run has no stored encoding

    @contextmanager
    def changing(self) -> Iterator[ShopRecords]:
        """What the block writes or reads anew holds from its end on."""
        with self._lock:
            try:
                yield self.records
            finally:
                self._apply(self.stored, self.selector, self._decisions, self._stock)

    def add(self, stored: EncodedCatalog) -> None:
        """In place of its own, with more items or outfits."""
        with self._lock:
            if len(stored.catalog) > len(self.stored.catalog):
                self._apply(stored, CandidateSelector(stored, self.selector.constraints()))
            else:
                self._apply(stored, self.selector, had_stock=self._stock)

    def _apply(
        self,
        stored: EncodedCatalog,
        selector: CandidateSelector,
        had_decisions: object = None,
        had_stock: object = None,
    ) -> None:
        """Serve `selector` once it has the latest records. It stands for those that it `had`."""
        catalog, decisions, stock = stored.catalog, self.records.decisions, self.records.stock
        if decisions.records is not had_decisions:
            served = with_approved(catalog, decisions)
            start = stored if had_decisions is None else selector.encoded
            selector = selector.with_decisions(start.with_outfits_of(served), decisions.in_force())
        if stock.records is not had_stock:
            selector = selector.with_stock(stock.mask(catalog, stored.run.read_at))
        self.stored, self.selector = stored, selector
        self._decisions, self._stock = decisions.records, stock.records
