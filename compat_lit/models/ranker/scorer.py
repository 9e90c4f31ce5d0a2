"""The trained ranker behind the scoring interface."""

import numpy as np
import torch
from torch import Tensor

from compat_lit.graph.context import Context
from compat_lit.models.base import Inputs
from compat_lit.models.calibration import outfit_features, outfit_probabilities
from compat_lit.models.encoding import Encoding
from compat_lit.models.ranker.decoder import RankerDecoder
from compat_lit.models.ranker.orders import OrderEvidence
from compat_lit.models.ranker.pair_features import PairFeatures
from compat_lit.models.ranker.prior import POPULARITY, SIMILARITY
from compat_lit.models.rows import Table
from compat_lit.models.scorer import Scored, Scorer, chunks
from data_prep.groups import Groups

SHORTLIST = 1536  # of a larger pool, only the best by dot products get the costly correction
# With an index, pools past EXACT_UP_TO have a shorter one, in which the query's partners come first.
EXACT_UP_TO, INDEXED_SHORTLIST, PARTNERS = 1024, 384, 256
POPULARITY_COLUMNS = 16  # in one, it would drown the others in Faiss's 8-bit tables
BELOW_SHORTLIST = 100  # taken off the others' scores; no corrected score is that low
PAIRS_AT_ONCE = 2**17


class RankerScorer(Scorer):
    def __init__(self, decoder: RankerDecoder, vectors: Table, context: Context, inputs: Inputs) -> None:
        self.decoder, self.vectors, self.popularity = decoder, vectors, context.popularity
        self.visual, self.items = inputs["visual"], context.items
        self.pair_features = PairFeatures(context, inputs)
        self.orders = OrderEvidence(inputs, context.items)

    @torch.no_grad()
    def score_and_fit(
        self, queries: Groups, candidates: np.ndarray, pooled: Tensor | None = None
    ) -> np.ndarray:
        """(2, queries, C). `pooled` is for a caller that has pooled the queries already."""
        widest = max(candidates.shape[1], queries.sizes.max(initial=1))
        if len(parts := chunks(len(queries), PAIRS_AT_ONCE // widest)) > 1:
            each = (
                self.score_and_fit(
                    queries.take(part),
                    candidates if len(candidates) == 1 else candidates[part],
                    None if pooled is None else pooled[part],
                )
                for part in parts
            )
            return np.concatenate(list(each), axis=1)
        pooled = self.decoder.pool(self.vectors, queries) if pooled is None else pooled
        offered = self.decoder.candidates(self.vectors, candidates)
        _, *logits = self.decoder(pooled, offered, self.pair_features(queries, candidates)[0])
        both = torch.stack(logits).cpu().numpy().reshape(2, len(queries), candidates.shape[1])
        return both + self.orders(queries, candidates)

    def score(self, queries: Groups, candidates: np.ndarray) -> np.ndarray:
        return self.score_and_fit(queries, candidates)[0]

    @torch.no_grad()
    def search(self, queries: Groups, pool: np.ndarray) -> np.ndarray:
        """Past the shortlist, candidates keep the order that chose it, below all that are on it."""
        if len(pool) <= SHORTLIST:
            return self.score(queries, pool[None])
        pooled, keys = self.decoder.pool(self.vectors, queries), torch.from_numpy(self.shortlist_keys(pool))
        rough = torch.from_numpy(self._shortlist_queries(queries, pooled)) @ keys.T
        rough += torch.as_tensor(self.orders(queries, pool[None]))
        places = rough.topk(SHORTLIST, sorted=False).indices.numpy()
        scores = rough.sub_(BELOW_SHORTLIST).numpy()
        np.put_along_axis(scores, places, self.score_and_fit(queries, pool[places], pooled)[0], axis=1)
        return scores

    @torch.no_grad()
    def retrieve(self, queries: Groups, pool: np.ndarray, count: int, encoding: Encoding) -> Scored:
        """The index's best, the query's partners and what the index would overlook get exact scores."""
        indexed, overlooked = encoding.split_by_index(pool)
        if not encoding.index or len(indexed) <= max(EXACT_UP_TO, count):
            return super().retrieve(queries, pool, count, encoding)
        pooled = self.decoder.pool(self.vectors, queries)
        asking = self._shortlist_queries(queries, pooled)
        found, rough = encoding.index.search(asking, indexed, max(count, INDEXED_SHORTLIST))
        best = self.pair_features.with_partners(
            queries, found[:, :INDEXED_SHORTLIST], pool, PARTNERS, encoding
        )
        best.sort()
        if not (self.orders.has_orders or len(overlooked) or count > INDEXED_SHORTLIST):
            return best, self.score_and_fit(queries, best, pooled)[0]

        bought = self.orders.partners(queries)
        bought = np.where(np.isin(bought, pool), bought, best[:, :1])
        best = np.hstack([best, bought, np.tile(overlooked, (len(queries), 1))])
        exact, _ = self.score_and_fit(queries, best, pooled)
        return _each_once(np.hstack([best, found]), np.hstack([exact, rough - BELOW_SHORTLIST]))

    @torch.no_grad()
    def shortlist_keys(self, nodes: np.ndarray) -> np.ndarray:
        """Vectors whose products with `_shortlist_queries` are the terms of the score that need no walk."""
        popularity = np.log1p(self.popularity[nodes, None], dtype=np.float32).repeat(
            POPULARITY_COLUMNS, axis=1
        )
        learned = self.decoder.candidates(self.vectors, nodes).cpu().numpy()
        return np.hstack([self.visual[self.items[nodes]], learned, popularity])

    def _shortlist_queries(self, queries: Groups, pooled: Tensor) -> np.ndarray:
        trusts = self.decoder.trusts(queries.sum(self.popularity[queries.members])[:, None] > 0)
        learned = (trusts * self.decoder.log_scale.exp() * pooled).cpu().numpy()
        visual = np.add.reduceat(self.visual[self.items[queries.members]], queries.offsets[:-1])
        similarity = SIMILARITY * visual / np.sqrt(queries.sizes[:, None])
        popularity = np.full((len(queries), POPULARITY_COLUMNS), POPULARITY / POPULARITY_COLUMNS)
        prior = self.decoder.uses_prior
        return np.concatenate([prior * similarity, learned, prior * popularity], axis=1, dtype=np.float32)

    def member_scores(self, outfits: Groups) -> list[np.ndarray]:
        return list(self.score_and_fit(outfits.leave_one_out(), outfits.members[:, None])[..., 0])

    def fits(self, outfits: Groups) -> np.ndarray:
        return self.member_scores(outfits)[1]

    def outfit_features(self, outfits: Groups) -> np.ndarray:
        return outfit_features(
            outfits, [*self.member_scores(outfits), np.log1p(self.popularity[outfits.members])]
        )

    def outfits(self, outfits: Groups) -> np.ndarray:
        return outfit_probabilities(self.outfit_features(outfits), self.decoder.calibration)


def _each_once(candidates: np.ndarray, scores: np.ndarray) -> Scored:
    """In rising order. A candidate keeps its first score, and its repeats get minus infinity."""
    order = np.argsort(candidates, kind="stable")
    candidates, scores = np.take_along_axis(candidates, order, 1), np.take_along_axis(scores, order, 1)
    scores[:, 1:][candidates[:, 1:] == candidates[:, :-1]] = -np.inf
    return candidates, scores
