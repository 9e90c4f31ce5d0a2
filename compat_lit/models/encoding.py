"""A catalogue as a model has encoded it in one context."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from compat_lit.graph.context import Context
from compat_lit.models.rows import Patched, Table, take_rows
from compat_lit.models.scorer import Scorer
from compat_lit.models.vector_index import VectorIndex

STATE = "state-"  # of an array's name, before its layer
INDEX_ARRAYS = ("codebook", "codes", "parts")


@dataclass(frozen=True, eq=False)
class Encoding:
    inputs: dict[str, np.ndarray]
    context: Context
    states: list[Table]  # what a change needs of the earlier layers, and then the vectors
    scorer: Scorer
    index: VectorIndex | None  # of a large catalogue. It keeps the vectors that it was built from.
    # What the index lacks or underrates: the nodes that have come since, or have got their first outfit.
    overlooked: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))
    derived: dict[str, Any] = field(default_factory=dict)  # the model's, shared with encodings made from this

    @property
    def vectors(self) -> Table:
        return self.states[-1]

    def split_by_index(self, pool: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Of some nodes in rising order, those that the index has, and those that it would overlook."""
        indexed = pool[: pool.searchsorted(len(self.index.parts) if self.index else 0)]
        is_in_pool = pool.searchsorted(self.overlooked, "right") > pool.searchsorted(self.overlooked)
        return indexed, self.overlooked[is_in_pool]

    def arrays(self) -> dict[str, np.ndarray]:
        """For storing, apart from the inputs and the context."""
        arrays = {f"{STATE}{layer}": _whole(table) for layer, table in enumerate(self.states)}
        return arrays | {name: getattr(self.index, name) for name in INDEX_ARRAYS if self.index}


def from_arrays(arrays: dict[str, np.ndarray]) -> tuple[list[np.ndarray], VectorIndex | None]:
    states = [arrays[f"{STATE}{layer}"] for layer in range(sum(name.startswith(STATE) for name in arrays))]
    if "codes" not in arrays:
        return states, None
    return states, VectorIndex(arrays["codebook"], arrays["codes"], arrays["parts"])


def _whole(table: Table) -> np.ndarray:
    if isinstance(table, Patched):
        table = take_rows(table, np.arange(len(table)))
    return table if isinstance(table, np.ndarray) else table.cpu().numpy()
