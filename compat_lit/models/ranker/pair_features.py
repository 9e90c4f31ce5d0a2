"""What the known outfits and the photos say about a query and a candidate. walks.py lists the features."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import torch

from compat_lit.graph.context import Context
from compat_lit.models.base import Inputs
from compat_lit.models.encoding import Encoding
from compat_lit.models.ranker.reach import listeners
from compat_lit.models.ranker.walks import (
    INDEX,
    PAIR_FEATURES,
    VOTE_MARK,
    Arrays,
    Visits,
    find_pair_features,
    put_partners,
)
from data_prep.groups import Groups
from data_prep.matrix import Stacked

QUERIES_PER_THREAD = 256  # with fewer, starting a thread costs more than it saves
_spare_visits: list[Visits] = []


class PairFeatures:
    def __init__(self, context: Context, inputs: Inputs) -> None:
        outfits, nodes = context.outfits, context.memberships
        self.graph = outfits.offsets, outfits.members, nodes.offsets, nodes.members
        self.items, self.size = context.items, max(len(outfits), len(nodes)) + 1
        # Visual neighbours are items, and no copy stands for them.
        knn_index = inputs["knn_index"] if context.copies is None else np.zeros((0, 0), np.int32)
        self.tables = inputs["visual"], knn_index, inputs["knn_weight"], inputs["resemblance"]

    def __call__(self, queries: Groups, candidates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(queries, C, PAIR_FEATURES), and (queries, C) for where the two make up exactly a known outfit.

        `candidates` is (blocks, C): each block of consecutive queries shares one row.
        """
        features = np.zeros((len(queries), candidates.shape[1], PAIR_FEATURES), np.float32)
        known = np.zeros(features.shape[:2], bool)
        arrays = self._arrays(queries, candidates)
        asked = queries.offsets, queries.members, np.array(candidates, np.int64, order="C")
        threads = min(torch.get_num_threads(), 1 + len(queries) // QUERIES_PER_THREAD)

        def work(thread: int) -> None:
            with _borrowed_visits(self.size) as outfits, _borrowed_visits(self.size) as nodes:
                find_pair_features(arrays, outfits, nodes, *asked, thread, threads, features, known)

        if threads == 1:
            work(0)
        else:
            with ThreadPoolExecutor(threads) as pool:
                list(pool.map(work, range(threads)))
        return features, known

    def with_partners(
        self, queries: Groups, shortlists: np.ndarray, pool: np.ndarray, most: int, encoding: Encoding
    ) -> np.ndarray:
        """In each query's shortlist, up to `most` nodes that its walks say the most of replace the last."""
        assert encoding.index
        arrays, lists = self._arrays(queries, queries.members), listeners(encoding)
        shortlists = shortlists.copy()
        offered = (lists.indptr, lists.indices, lists.data), encoding.index.parts, pool
        with _borrowed_visits(self.size) as outfits, _borrowed_visits(self.size) as nodes:
            put_partners(arrays, outfits, nodes, *offered, queries.offsets, queries.members, most, shortlists)
        return shortlists

    def _arrays(self, queries: Groups, candidates: np.ndarray) -> Arrays:
        """Stacked tables give way to the rows that these queries and candidates need."""
        items, tables = self.items, list(self.tables)
        if isinstance(tables[0], Stacked):
            nodes = np.union1d(queries.members, candidates)
            items = np.zeros(len(items), np.int64)
            items[nodes] = np.arange(len(nodes))
            tables = [table[nodes] for table in tables]
        visual, knn_index, knn_weight, resemblance = map(np.asarray, tables)
        return Arrays(*self.graph, items, visual, knn_index.view(INDEX), knn_weight, resemblance)


@contextmanager
def _borrowed_visits(size: int) -> Iterator[Visits]:
    """They are used again, since in a large graph new ones cost more than a query's walk."""
    try:
        visits = _spare_visits.pop()
    except IndexError:
        visits = None
    if visits is None or len(visits.seen) < size:
        visits = Visits(
            np.zeros((size, VOTE_MARK + 1), np.float32), np.zeros(size, np.uint8), np.empty(size + 1, INDEX)
        )
    yield visits
    _spare_visits.append(visits)
