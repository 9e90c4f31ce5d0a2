"""The largest dot products among many vectors, by Faiss's scan of 4-bit product-quantised codes.

Its order is rough, so ask for more than is needed and score those exactly. Faiss is imported only for a
catalogue that is large enough to need it.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from compat_lit.models.scorer import chunks
from data_prep.groups import Groups

BITS = 4
WIDE = 128  # from this width on, two dimensions share a code
TRAINING_ROWS, TRAINING_PASSES = 4096, 8
ROWS_AT_ONCE = 32_768
MOST_SCANNED = 65_536  # rows for each one's neighbours. More are clustered, and only near clusters scanned.
CLUSTER_ROWS = 4096
SPARE, SPARE_IF_NARROW = 4, 8  # rough neighbours for each that is kept


@dataclass(eq=False)
class VectorIndex:
    """It is stored as plain arrays, so that no run depends on Faiss's file format."""

    codebook: np.ndarray  # (codes, 16, dimensions that share one)
    codes: np.ndarray  # (rows, bytes)
    parts: np.ndarray  # each row's category. A search scans only the parts that its pool has rows of.
    _scans: dict[int, Any] = field(default_factory=dict)

    @classmethod
    def build(cls, vectors: Callable[[np.ndarray], np.ndarray], parts: np.ndarray) -> "VectorIndex":
        import faiss

        rows = np.arange(len(parts))
        sample = _padded(vectors(np.sort(np.random.default_rng(0).permutation(rows)[:TRAINING_ROWS])))
        quantizer = faiss.ProductQuantizer(sample.shape[1], _codes(sample), BITS)
        _set_training(quantizer.cp)
        quantizer.train(sample)
        codes = [quantizer.compute_codes(_padded(vectors(rows[p]))) for p in chunks(len(rows), ROWS_AT_ONCE)]
        codebook = faiss.vector_to_array(quantizer.centroids).reshape(quantizer.M, 2**BITS, -1)
        return cls(codebook, np.concatenate(codes), parts)

    def search(self, queries: np.ndarray, pool: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Each query's `count` best rows of the pool, best first, and their rough products.

        Columns that the queries lack count as zero. The pool must have that many rows.
        """
        import faiss

        if lacking := self._width - queries.shape[1]:
            queries = np.pad(queries, [(0, 0), (0, lacking)])
        parts, found = self.parts[pool], []
        for part, size in enumerate(np.bincount(parts).tolist()):
            if not size:
                continue
            rows, only = self._rows[part], None
            if size < len(rows):
                is_in_pool = np.zeros(len(rows), bool)
                is_in_pool[self._places[pool[parts == part]]] = True
                only = faiss.SearchParameters(
                    sel=faiss.IDSelectorBitmap(np.packbits(is_in_pool, bitorder="little"))
                )
            products, places = self._scan(part).search(queries, int(min(count, size)), params=only)
            found.append((rows[places], np.where(places < 0, -np.inf, products)))
        if len(found) == 1:
            return found[0]
        rows, products = map(np.hstack, zip(*found, strict=True))
        best = np.argsort(-products, kind="stable")[:, :count]
        return np.take_along_axis(rows, best, 1), np.take_along_axis(products, best, 1)

    def _scan(self, part: int) -> Any:
        import faiss

        if part not in self._scans:
            plain = faiss.IndexPQ(self._width, len(self.codebook), BITS, faiss.METRIC_INNER_PRODUCT)
            faiss.copy_array_to_vector(self.codebook.ravel(), plain.pq.centroids)
            plain.is_trained = True
            plain.add_sa_codes(self.codes[self._rows[part]])
            self._scans[part] = faiss.IndexPQFastScan(plain)
        return self._scans[part]

    @property
    def _width(self) -> int:
        return self.codebook.shape[0] * self.codebook.shape[2]

    @cached_property
    def _rows(self) -> Groups:
        return Groups.from_owners(self.parts)

    @cached_property
    def _places(self) -> np.ndarray:
        """Each row's among those of its part."""
        places = np.empty(len(self.parts), np.int32)
        places[self._rows.members] = np.arange(len(places)) - self._rows.offsets[self._rows.owners]
        return places


def approximate_nearest(
    queries: np.ndarray, vectors: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each query's largest products with the vectors, which are exact, and the rows that give them."""
    import faiss

    queries, vectors = _padded(queries), _padded(vectors)
    clusters = f"IVF{len(vectors) // CLUSTER_ROWS}," if len(vectors) > MOST_SCANNED else ""
    description = f"{clusters}PQ{_codes(vectors)}x{BITS}fs"
    rough = faiss.index_factory(vectors.shape[1], description, faiss.METRIC_INNER_PRODUCT)
    _set_training(rough.pq.cp)
    if clusters:
        rough.nprobe = MOST_SCANNED // CLUSTER_ROWS
    index = faiss.IndexRefineFlat(rough)
    index.k_factor = SPARE if vectors.shape[1] >= WIDE else SPARE_IF_NARROW
    index.train(vectors)
    index.add(vectors)
    return index.search(queries, count)


def _set_training(clustering: Any) -> None:
    clustering.niter, clustering.min_points_per_centroid = TRAINING_PASSES, 1
    clustering.max_points_per_centroid = TRAINING_ROWS // 2**BITS


def _codes(vectors: np.ndarray) -> int:
    return vectors.shape[1] // (2 if vectors.shape[1] >= WIDE else 1)


def _padded(vectors: np.ndarray) -> np.ndarray:
    """So that the codes fill whole bytes."""
    lacking = -vectors.shape[1] % 4
    return np.pad(vectors, [(0, 0), (0, lacking)]) if lacking else vectors
