"""The trained ranker behind the scoring interface."""

import numpy as np
import torch

from compat_lit.graph.context import Context
from compat_lit.models.calibration import outfit_features, probabilities
from compat_lit.models.ranker.decoder import RankerDecoder
from compat_lit.models.ranker.pair_features import PairFeatures
from compat_lit.models.rows import Table, Tables
from compat_lit.models.scorer import Scorer, chunks
from data_prep.groups import Groups

SHORTLIST = 1536  # of a larger pool, only the best by cosine get the costly correction
BELOW_SHORTLIST = 100  # taken off the others' cosines; no corrected score is that low
PAIRS_AT_ONCE = 2**17


class RankerScorer(Scorer):
    def __init__(self, decoder: RankerDecoder, vectors: Table, context: Context, inputs: Tables) -> None:
        self.decoder, self.vectors, self.popularity = decoder, vectors, context.popularity
        self.pair_features = PairFeatures(context, inputs)

    @torch.no_grad()
    def score_and_fit(self, queries: Groups, candidates: np.ndarray) -> np.ndarray:
        """(2, queries, C)"""
        results = np.empty((2, len(queries), candidates.shape[1]), np.float32)
        widest = max(candidates.shape[1], queries.sizes.max(initial=1))
        for part in chunks(len(queries), PAIRS_AT_ONCE // widest):
            asking = queries.take(part)
            nodes = candidates if len(candidates) == 1 else candidates[part]
            pooled = self.decoder.pool(self.vectors, asking)
            offered = self.decoder.candidates(self.vectors, nodes)
            logits = self.decoder(pooled, offered, self.pair_features(asking, nodes)[0])
            results[:, part] = torch.stack([logits.score, logits.fit]).view(2, len(asking), -1).cpu().numpy()
        is_warm_query = queries.sum(self.popularity[queries.members]) > 0
        offsets = self.decoder.cold_offset.cpu().numpy()[is_warm_query.astype(int)]
        results[0] += offsets[:, None] * (self.popularity[candidates] == 0)
        return results

    def score(self, queries: Groups, candidates: np.ndarray) -> np.ndarray:
        return self.score_and_fit(queries, candidates)[0]

    @torch.no_grad()
    def search(self, queries: Groups, pool: np.ndarray) -> np.ndarray:
        """Past the shortlist, candidates keep the order of their cosines, below all that are on it."""
        if len(pool) <= SHORTLIST:
            return self.score(queries, pool[None])
        pooled = self.decoder.pool(self.vectors, queries)
        offered = self.decoder.candidates(self.vectors, pool[None])
        cosines = self.decoder.cosines(pooled, offered)[0].cpu()
        places = cosines.topk(SHORTLIST, sorted=False).indices.numpy()
        scores = cosines.sub_(BELOW_SHORTLIST).numpy()
        np.put_along_axis(scores, places, self.score(queries, pool[places]), axis=1)
        return scores

    def member_scores(self, outfits: Groups) -> list[np.ndarray]:
        return list(self.score_and_fit(outfits.leave_one_out(), outfits.members[:, None])[..., 0])

    def fits(self, outfits: Groups) -> np.ndarray:
        return self.member_scores(outfits)[1]

    def outfit_features(self, outfits: Groups) -> np.ndarray:
        return outfit_features(
            outfits, [*self.member_scores(outfits), np.log1p(self.popularity[outfits.members])]
        )

    def outfits(self, outfits: Groups) -> np.ndarray:
        return probabilities(self.outfit_features(outfits), self.decoder.calibration.cpu().numpy())
