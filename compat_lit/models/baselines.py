"""Scorers that need no training."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from torch.nn.functional import normalize

from compat_lit.graph.context import Context
from compat_lit.models.base import Scaler
from compat_lit.models.ease import ease_weights
from compat_lit.models.scorer import Scorer, chunks
from data_prep.catalog import Catalog
from data_prep.features.backdrop import backdrop_colours
from data_prep.groups import Groups

Vectors = Callable[[np.ndarray], Any]  # nodes to one dense or sparse row each
ROWS_AT_ONCE = 8192


@dataclass
class DotScorer(Scorer):
    """The mean over query items q of left(q) · right(candidate)."""

    left: Vectors
    right: Vectors

    def score(self, queries: Groups, candidates: np.ndarray) -> np.ndarray:
        if len(candidates) == 1:
            pooled, pool = self._pooled(queries), candidates[0]
            return np.hstack(
                [_products(pooled, self.right(pool[p])) for p in chunks(len(pool), ROWS_AT_ONCE)]
            )
        scores = np.empty(candidates.shape, np.float32)
        for part in chunks(len(queries), ROWS_AT_ONCE // 8):
            pooled = self._pooled(queries.take(part))
            for column, nodes in enumerate(candidates[part].T):
                scores[part, column] = (pooled * self.right(nodes)).sum(axis=1)
        return scores

    def _pooled(self, queries: Groups) -> Any:
        nodes, members = np.unique(queries.members, return_inverse=True)
        totals = queries.with_members(members).incidence(len(nodes)) @ self.left(nodes)
        return totals * (1 / queries.sizes[:, None]).astype(np.float32)


def _products(left: Any, right: Any) -> np.ndarray:
    if sp.issparse(left):
        return (left @ right.T).toarray()
    return (torch.from_numpy(left) @ torch.from_numpy(right).T).float().numpy()


def _per_item(values: np.ndarray) -> Scorer:
    column = values.astype(np.float32)[:, None]
    return DotScorer(lambda nodes: np.ones((len(nodes), 1), np.float32), column.__getitem__)


def chance(catalog: Catalog, context: Context) -> Scorer:
    """All candidates tie, which earns exactly what guessing would."""
    return _per_item(np.zeros(context.size))


def popularity(catalog: Catalog, context: Context) -> Scorer:
    return _per_item(context.popularity)


def blind(catalog: Catalog, context: Context) -> Scorer:
    """Prefers isolated nodes, and sees nothing else. It exposes a protocol that gives the answer away."""
    return _per_item(context.popularity == 0)


@lru_cache(maxsize=1)
def _scaler(catalog: Catalog) -> Scaler:
    return Scaler(catalog.features.shape[1]).fit(catalog)


def cosine(catalog: Catalog, context: Context) -> Scorer:
    """Between standardised features."""
    scaler = _scaler(catalog)

    def directions(nodes: np.ndarray) -> np.ndarray:
        return normalize(torch.cat(list(scaler.blocks(catalog.features, context.items[nodes])))).numpy()

    return DotScorer(directions, directions)


def cooccurrence(catalog: Catalog, context: Context) -> Scorer:
    """Shared outfits, over the geometric mean of the two items' outfits plus one."""
    scale = sp.diags_array((context.popularity + 1).astype(np.float32) ** -0.5, format="csr")
    return DotScorer((scale @ context.cooccurrence).__getitem__, scale.__getitem__)


def common_neighbours(catalog: Catalog, context: Context) -> Scorer:
    return DotScorer(*[context.cooccurrence.sign().__getitem__] * 2)


def from_suggestions(suggestions: sp.csr_array, context: Context) -> Scorer:
    """Another system's scores, as an items × items matrix."""
    identity = sp.eye_array(suggestions.shape[0], dtype=np.float32, format="csr")
    return DotScorer(
        lambda nodes: suggestions[context.items[nodes]], lambda nodes: identity[context.items[nodes]]
    )


def ease(catalog: Catalog, context: Context) -> Scorer:
    identity = sp.eye_array(context.size, dtype=np.float32, format="csr")
    return DotScorer(ease_weights(context).__getitem__, identity.__getitem__)


def backdrop(colours: np.ndarray, context: Context) -> Scorer:
    """−|q − c|² between the colours of the photos' corners, as (2q, −1, −|q|²) · (c, |c|², 1)."""
    colours = colours[context.items].astype(float)
    squares, ones = (colours**2).sum(axis=1), np.ones(len(colours))
    left, right = np.column_stack([2 * colours, -ones, -squares]), np.column_stack([colours, squares, ones])
    return DotScorer(left.__getitem__, right.__getitem__)


def baselines(catalog: Catalog) -> dict[str, Callable[[Context], Scorer]]:
    for_links = [common_neighbours] if catalog.links else []
    found: dict[str, Callable[[Context], Scorer]] = {
        baseline.__name__: partial(baseline, catalog)
        for baseline in (popularity, cosine, cooccurrence, ease, *for_links)
    }
    if (colours := backdrop_colours(catalog)) is not None:
        found["backdrop"] = partial(backdrop, colours)
    return found | {"blind": partial(blind, catalog), "chance": partial(chance, catalog)}
