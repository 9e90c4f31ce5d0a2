"""What a scorer may know about how items were combined."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp
import torch

from compat_lit.graph.backend import dgl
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

    def grown(self, count: int) -> "Context":
        """With `count` more nodes, in no outfit. What is known of the others is not worked out again."""
        grown, cooccurrence = Context(self.outfits, self.size + count), self.cooccurrence
        offsets, starts = (
            np.pad(a, (0, count), "edge") for a in (self.memberships.offsets, cooccurrence.indptr)
        )
        vars(grown).update(
            popularity=np.pad(self.popularity, (0, count)),
            memberships=Groups(offsets, self.memberships.members),
            cooccurrence=sp.csr_array(
                (cooccurrence.data, cooccurrence.indices, starts), shape=(grown.size,) * 2
            ),
        )
        return grown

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

    def graph(self, depth: int = 1, loops: bool = False) -> dgl.DGLGraph:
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
        graph = dgl.graph(
            ("csc", tuple(torch.from_numpy(a.astype(np.int64)) for a in arrays)), num_nodes=self.size
        )
        coded = torch.from_numpy(values.data.astype(np.float32))
        graph.edata["shared"] = coded.clamp(min=0)
        graph.edata["distance"] = torch.where(coded > 0, 1, -coded - 1).to(torch.int8)
        return graph
