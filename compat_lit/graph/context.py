"""What a scorer may know about how items were combined."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
import torch

from compat_lit.graph import backend
from data_prep.groups import Groups


@dataclass(frozen=True, eq=False)
class Context:
    """Known outfits over `size` nodes. Two nodes have an edge if they share an outfit.

    Node `i` is item `i`, unless `copies` gives each node's item. Copies let many questions, each
    with a small context of its own, pass through a model as one graph.
    """

    outfits: Groups
    size: int
    copies: np.ndarray | None = None

    @classmethod
    def empty(cls, size: int) -> "Context":
        return cls(Groups.from_lists([]), size)

    def grown(self, count: int, outfits: Groups) -> "Change":
        """With `count` more nodes and these outfits."""
        joined = Groups.join(self.outfits, outfits) if len(outfits) else self.outfits
        return self._changed(joined, self.size + count, len(self.outfits))

    def with_outfits(self, outfits: Groups, size: int) -> "Change":
        """In place of its own. It is quick where they start with those."""
        return self._changed(outfits, size, _common_start(self.outfits, outfits))

    def _changed(self, outfits: Groups, size: int, kept: int) -> "Change":
        """The first `kept` outfits are its own. If that is all of them, their memberships are reused."""
        context, added = Context(outfits, size), outfits.take(slice(kept, None))
        removed = self.outfits.members[self.outfits.offsets[kept] :]
        if not len(removed):
            memberships = self.memberships.extended(size, added.members, kept + added.owners)
            vars(context).update(popularity=memberships.sizes, memberships=memberships)
        return Change(
            context, np.unique(np.concatenate([added.members, removed, np.arange(self.size, size)]))
        )

    def partners(self, nodes: np.ndarray) -> sp.coo_array:
        """`cooccurrence[nodes]`, from only their own outfits."""
        memberships = self.memberships.take(nodes)
        outfits = self.outfits.take(memberships.members)
        places = memberships.owners[outfits.owners]
        keys = (places * self.size + outfits.members)[nodes[places] != outfits.members]
        keys, counts = np.unique(keys, return_counts=True)
        return sp.coo_array((counts.astype(np.float32), np.divmod(keys, self.size)), (len(nodes), self.size))

    @cached_property
    def items(self) -> np.ndarray:
        return np.arange(self.size) if self.copies is None else self.copies

    @cached_property
    def popularity(self) -> np.ndarray:
        """How many outfits each node is in."""
        return np.bincount(self.outfits.members, minlength=self.size)

    @cached_property
    def memberships(self) -> Groups:
        """Each node's outfits."""
        return Groups.from_sizes(self.popularity, self.outfits.incidence(self.size).tocsc().indices)

    @cached_property
    def cooccurrence(self) -> sp.csr_array:
        """How many outfits each two different nodes share, with each row's columns in rising order."""
        incidence = self.outfits.incidence(self.size)
        counts = (incidence.T @ incidence).tocsr() - sp.diags_array(self.popularity.astype(np.float32))
        counts.sort_indices()
        return counts

    @cached_property
    def neighbours(self) -> Groups:
        return Groups(self.cooccurrence.indptr.astype(np.int64), self.cooccurrence.indices.astype(np.int64))

    def edges(self) -> np.ndarray:
        """Each edge once, as rows of (lower node, higher node)."""
        ends = np.stack([self.neighbours.owners, self.neighbours.members], axis=1)
        return ends[ends[:, 0] < ends[:, 1]]

    def joined(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """Whether each node of `a` has an edge to the one beside it in `b`."""
        return self.cooccurrence[a, b] > 0 if len(a) else np.zeros(0, bool)

    def graph(self, depth: int = 1, loops: bool = False) -> backend.Graph:
        """Edges between nodes at most `depth` steps apart, with their `distance` and `shared` outfits."""
        # One sparse matrix carries both values: shared outfits if positive, else -(distance + 1).
        values = self.cooccurrence
        for distance in range(2, depth + 1):
            reached = (values != 0) + sp.eye_array(self.size, dtype=bool)
            values = values - (distance + 1) * ((reached @ (self.cooccurrence != 0)) > reached).astype(
                np.float32
            )
        if loops:
            values = values - sp.eye_array(self.size, dtype=np.float32)
        arrays = (values.indptr, values.indices, np.arange(values.nnz))
        graph = backend.dgl.graph(
            ("csc", tuple(torch.from_numpy(a.astype(np.int64)) for a in arrays)), num_nodes=self.size
        )
        coded = torch.from_numpy(values.data.astype(np.float32))
        graph.edata["shared"] = coded.clamp(min=0)
        graph.edata["distance"] = torch.where(coded > 0, 1, -coded - 1).to(torch.int8)
        return graph


class Change(NamedTuple):
    context: Context  # after it
    nodes: np.ndarray  # in rising order: those that are new, or whose outfits may differ


def _common_start(first: Groups, second: Groups) -> int:
    """How many groups they start with alike."""
    if first is second:
        return len(first)
    count = _equal_run(first.offsets, second.offsets) - 1
    members = _equal_run(first.members, second.members)
    return min(count, int(np.searchsorted(first.offsets, members, "right")) - 1)


def _equal_run(first: np.ndarray, second: np.ndarray) -> int:
    differs = first[: len(second)] != second[: len(first)]
    return int(differs.argmax()) if differs.any() else len(differs)
