"""Rows of tables that are too large to copy whenever a call brings a few items of its own."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding


class Stacked(NamedTuple):
    """One table: the rows of `known`, and then those of `new`."""

    known: np.ndarray | Tensor
    new: np.ndarray | Tensor


Table = np.ndarray | Tensor | Stacked
Tables = Mapping[str, Table]


def take_rows(table: Table, rows: np.ndarray, columns: slice = slice(None)) -> Tensor:
    """`table[rows, columns]`, with a gradient that is quick and the same on every run."""
    if isinstance(table, Stacked):
        first_new = len(table.known)
        taken, new = take_rows(table.known, rows.clip(max=first_new - 1), columns), rows >= first_new
        taken[torch.from_numpy(new)] = take_rows(table.new, rows[new] - first_new, columns)
        return taken
    values = torch.as_tensor(table)
    return embedding(torch.from_numpy(rows).to(values.device), values[:, columns])
