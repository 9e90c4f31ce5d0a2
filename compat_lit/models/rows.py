"""Rows of tables that are too large to copy whenever a few of their rows change."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding


class Stacked(NamedTuple):
    """One table: the rows of `known`, and then those of `new`."""

    known: np.ndarray
    new: np.ndarray


class Patched(NamedTuple):
    """`base`, but for some `rows`, which may lie past its end. They are computed when they are taken."""

    base: "Table"
    rows: np.ndarray  # in rising order, and not empty
    compute: Callable[[np.ndarray], Tensor]  # for distinct rows in rising order

    def computed(self) -> "Patched":
        """With its rows computed now, once."""
        return self._replace(compute=_look_up(self.rows, self.compute(self.rows)))

    def merged(self, most: float = np.inf) -> "Patched":
        """With the patches below it as one, which is computed now unless it has more than `most` rows.

        In that case `compute` must be right for their rows too.
        """
        base, rows = self.base, self.rows
        while isinstance(base, Patched):
            rows = np.union1d(rows, base.rows)
            base = base.base
        return Patched(
            base, rows, self.compute if len(rows) > most else _look_up(rows, take_rows(self, rows))
        )


def _look_up(rows: np.ndarray, values: Tensor) -> Callable[[np.ndarray], Tensor]:
    return lambda wanted: take_rows(values, np.searchsorted(rows, wanted))


Table = np.ndarray | Tensor | Stacked | Patched
Tables = Mapping[str, Table]


def length(table: Table) -> int:
    match table:
        case Stacked():
            return len(table.known) + len(table.new)
        case Patched():
            return max(length(table.base), int(table.rows[-1]) + 1)
    return len(table)


def take_rows(table: Table, rows: np.ndarray, columns: slice = slice(None)) -> Tensor:
    """`table[rows, columns]`, with a gradient that is quick and the same on every run."""
    if isinstance(table, Stacked):
        first_new = len(table.known)
        taken, new = take_rows(table.known, rows.clip(max=first_new - 1), columns), rows >= first_new
        taken[torch.from_numpy(new)] = take_rows(table.new, rows[new] - first_new, columns)
        return taken
    if isinstance(table, Patched):
        taken = take_rows(table.base, rows.clip(max=length(table.base) - 1), columns)
        is_patched = table.rows.take(np.searchsorted(table.rows, rows), mode="clip") == rows
        if is_patched.any():
            distinct, places = np.unique(rows[is_patched], return_inverse=True)
            taken[torch.from_numpy(is_patched)] = take_rows(table.compute(distinct), places, columns)
        return taken
    if isinstance(table, np.ndarray):
        return torch.from_numpy(table[rows, columns])
    return embedding(torch.as_tensor(rows, device=table.device), table[:, columns])


def rows_from(table: Table, first: int) -> np.ndarray:
    """Of a table of inputs, as one array."""
    if not isinstance(table, Stacked):
        return np.asarray(table)[first:]
    return np.concatenate([table.known[first:], table.new])
