"""Rows of tables that are too large to copy whenever a few of their rows change."""

from collections.abc import Callable
from threading import Lock

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding

IN_BASE, STALE = 0, -1  # a row's place. Any other is its number among the kept rows, from 1.
FEW_ROWS = 1024  # are computed together, since most of them will be needed, and each pass has its overhead
NO_ROWS = np.zeros(0, np.int64)
MOST_UNUSED = 4096  # kept rows, beyond as many as are in use


class _Kept:
    """Rows that are only ever appended to, so that the versions of a table can share them."""

    def __init__(self, values: Tensor) -> None:
        self.values, self.count, self.lock = values, len(values), Lock()

    def append(self, rows: Tensor) -> np.ndarray:
        """Their places."""
        start, end = self.count, self.count + len(rows)
        if end > len(self.values):
            larger = rows.new_empty(2 * end, rows.shape[1])
            larger[:start] = self.values[:start]
            self.values = larger
        self.values[start:end], self.count = rows, end
        return np.arange(start, end) + 1


class Patched:
    """`base`, but for the `changed` rows, which may lie past its end. Each is computed when first taken.

    `changed` is in rising order, and so are the distinct rows that `compute` is asked for. A lasting patch
    takes the place of any below it, so it must also be able to compute what that one has not.
    """

    def __init__(
        self, base: "Table", changed: np.ndarray, compute: Callable[[np.ndarray], Tensor], is_lasting: bool
    ) -> None:
        self.base, self.compute = base, compute
        self.places = np.zeros(max(len(base), changed[-1] + 1), np.int32)
        self._first_batch = changed if len(changed) <= FEW_ROWS else NO_ROWS
        self._kept = _Kept(take_rows(base, NO_ROWS))
        if is_lasting and isinstance(base, Patched):
            self._take_over(base)
        self.places[changed] = STALE

    def _take_over(self, patch: "Patched") -> None:
        with patch._kept.lock:
            self.base, self._kept, self.places[: len(patch)] = patch.base, patch._kept, patch.places
            in_use = np.flatnonzero(self.places > 0)
            if self._kept.count > 2 * len(in_use) + MOST_UNUSED:
                self._kept = _Kept(take_rows(self._kept.values, self.places[in_use] - 1))
                self.places[in_use] = np.arange(len(in_use)) + 1

    def __len__(self) -> int:
        return len(self.places)

    def take(self, rows: np.ndarray, columns: slice) -> Tensor:
        is_patched = self.places[rows] != IN_BASE
        taken = take_rows(self.base, np.where(is_patched, 0, rows), columns)
        if len(patched := rows[is_patched]):
            with self._kept.lock:
                self._compute_stale(patched)
                values = take_rows(self._kept.values, self.places[patched] - 1, columns)
            taken[torch.from_numpy(is_patched)] = values
        return taken

    def _compute_stale(self, rows: np.ndarray) -> None:
        if len(stale := rows[self.places[rows] == STALE]):
            stale = np.union1d(stale, self._first_batch)
            self.places[stale] = self._kept.append(self.compute(stale))
            self._first_batch = NO_ROWS


Table = np.ndarray | Tensor | Patched


def take_rows(table: Table, rows: np.ndarray, columns: slice = slice(None)) -> Tensor:
    """`table[rows, columns]`, with a gradient that is quick and the same on every run."""
    if isinstance(table, Patched):
        return table.take(rows, columns)
    if isinstance(table, Tensor):
        return embedding(torch.as_tensor(rows, device=table.device), table[:, columns])
    return torch.from_numpy(table[rows, columns])
