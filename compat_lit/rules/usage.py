"""How known outfits use slots."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from data_prep.catalog import Catalog

MOST_OUTFITS = 20_000  # the newest


@dataclass(frozen=True)
class SlotUsage:
    counts: sp.csr_array  # outfits × slots, counting items

    @classmethod
    def of_categories(cls, catalog: Catalog) -> "SlotUsage":
        """With each category as a slot, in order of their names."""
        outfits, codes = catalog.groups.take(slice(-MOST_OUTFITS, None)), catalog.codes("category")
        return cls(outfits.with_members(codes[outfits.members]).incidence(codes.max() + 1))

    def merged(self, slot_of: np.ndarray) -> "SlotUsage":
        """`slot_of` has the new slot for each of the present ones."""
        mapping = sp.eye_array(slot_of.max() + 1, format="csr", dtype=np.float32)[slot_of]
        return SlotUsage(self.counts @ mapping)

    def emptied(self) -> "SlotUsage":
        return SlotUsage(self.counts[:0])

    def __len__(self) -> int:
        return self.counts.shape[0]

    @cached_property
    def present(self) -> sp.csr_array:
        return (self.counts > 0).astype(np.float32)

    @cached_property
    def outfits(self) -> np.ndarray:
        """How many have each slot."""
        return self.present.sum(axis=0)

    @cached_property
    def together(self) -> np.ndarray:
        """(slots, slots): how many outfits have both."""
        return (self.present.T @ self.present).toarray()

    @cached_property
    def expected(self) -> np.ndarray:
        """The same, if outfits of these sizes were filled at random."""
        sizes, shares = self.present.sum(axis=1), self.outfits / max(self.outfits.sum(), 1)
        return sizes @ (sizes - 1) * np.outer(shares, shares)

    def lift(self, prior: float | np.ndarray, prior_outfits: float | np.ndarray) -> np.ndarray:
        """together / expected. It stays near the `prior` until more than `prior_outfits` are expected."""
        return (self.together + prior * prior_outfits) / (self.expected + prior_outfits)
