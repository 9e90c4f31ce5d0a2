"""People's answers to "is A closer in style to B or to C?", with repeats and conflicts counted."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from data_prep.runtime.errors import InputError


@dataclass(frozen=True, eq=False)
class Votes:
    """Question `t`: `triplets[t]` is (A, B, C), and `counts[t]` the votes for B and for C."""

    triplets: np.ndarray
    counts: np.ndarray

    @classmethod
    def each(cls, triplets: ArrayLike, items: int) -> "Votes":
        """Rows of (anchor, nearer, farther) as they stand, one vote each."""
        rows = _checked_triplets(triplets, items)
        return cls(rows, np.tile([1.0, 0.0], (len(rows), 1)))

    @classmethod
    def tally(cls, triplets: ArrayLike, items: int, counts: ArrayLike | None = None) -> "Votes":
        """Each distinct question once. A row is one vote, unless `counts` gives its votes for both sides."""
        single = cls.each(triplets, items)
        rows, given = single.triplets, single.counts if counts is None else np.asarray(counts, float)
        if given.shape != (len(rows), 2) or not (np.isfinite(given) & (given >= 0)).all() or not given.any():
            raise InputError("votes needs two counts for each triplet, none negative and not all zero.")
        rows, given = rows[given.any(axis=1)], given[given.any(axis=1)]
        swap = rows[:, 1:2] > rows[:, 2:]
        distinct, question = _distinct(np.where(swap, rows[:, [0, 2, 1]], rows))
        totals = [np.bincount(question, side) for side in np.where(swap, given[:, ::-1], given).T]
        return cls(distinct, np.stack(totals, axis=1))

    def __len__(self) -> int:
        return len(self.triplets)

    def take(self, which: np.ndarray) -> "Votes":
        return Votes(self.triplets[which], self.counts[which])

    @property
    def decided(self) -> np.ndarray:
        return self.counts[:, 0] != self.counts[:, 1]

    def majorities(self) -> np.ndarray:
        """The decided questions as rows of (anchor, nearer, farther)."""
        for_b = self.counts[:, :1] > self.counts[:, 1:]
        return np.where(for_b, self.triplets, self.triplets[:, [0, 2, 1]])[self.decided]

    @cached_property
    def pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """The distinct pairs of items (P × 2), and the numbers of each question's AB and AC (2 × T)."""
        ends = np.sort(np.concatenate([self.triplets[:, :2], self.triplets[:, ::2]]), axis=1)
        distinct, numbers = _distinct(ends)
        return distinct, numbers.reshape(2, -1)

    def folds(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """A fold for each question. Questions on the same three items share one, whichever is the anchor."""
        sets, owner = _distinct(np.sort(self.triplets, axis=1))
        return (rng.permutation(len(sets)) % count)[owner]

    def margins(self, points: np.ndarray) -> np.ndarray:
        """d(A, C) − d(A, B) between rows of `points`: positive where B is nearer."""
        ends, (to_b, to_c) = self.pairs
        distances = np.sqrt(squared_distances(points, ends))
        return distances[to_c] - distances[to_b]

    def credit(self, margins: np.ndarray) -> np.ndarray:
        """For each question with a majority: 1 if the margin agrees, 0 if not, and ½ if it is zero."""
        return (1 + np.sign(margins * (self.counts[:, 0] - self.counts[:, 1])))[self.decided] / 2


def squared_distances(points: np.ndarray, ends: np.ndarray) -> np.ndarray:
    blocks = np.array_split(ends, 1 + len(ends) * points.shape[1] // 100_000)  # each fits the CPU's cache
    gaps = (points[block[:, 0]] - points[block[:, 1]] for block in blocks)
    return np.concatenate([np.einsum("pd,pd->p", gap, gap) for gap in gaps])


def _distinct(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`np.unique(rows, axis=0, return_inverse=True)` without its slow sort of whole rows."""
    numbers, items = rows[:, 0], rows.max(initial=0) + 1
    for column in rows.T[1:]:
        _, first, numbers = np.unique(numbers * items + column, return_index=True, return_inverse=True)
    return rows[first], numbers


def _checked_triplets(triplets: ArrayLike, items: int) -> np.ndarray:
    rows = np.asarray(triplets)
    if rows.ndim != 2 or rows.shape[1] != 3 or not len(rows) or rows.dtype.kind not in "iuf":
        raise InputError(
            f"triplets is {rows.dtype} of shape {rows.shape}, but needs rows of three row numbers: "
            "anchor, nearer, farther."
        )
    if (outside := ~((rows >= 0) & (rows < items) & (rows == np.floor(rows))).all(axis=1)).any():
        raise InputError(
            f"Triplet {outside.argmax()} is {rows[outside][0].tolist()}, but the features have only "
            f"rows 0 to {items - 1}."
        )
    return rows.astype(np.int64)
