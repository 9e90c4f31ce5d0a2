"""The trained ranker behind the scoring interface."""

import numpy as np
import torch
from torch import Tensor

from compat_lit.graph.context import Context
from compat_lit.models.calibration import outfit_features, outfit_probabilities
from compat_lit.models.ranker.decoder import RankerDecoder
from compat_lit.models.ranker.orders import OrderEvidence
from compat_lit.models.ranker.pair_features import PairFeatures
from compat_lit.models.rows import Table, Tables, take_rows
from compat_lit.models.scorer import Scorer, chunks
from data_prep.groups import Groups

SHORTLIST = 1536  # of a larger pool, only the best by dot products get the costly correction
BELOW_SHORTLIST = 100  # taken off the others' scores; no corrected score is that low
PAIRS_AT_ONCE = 2**17


class RankerScorer(Scorer):
    def __init__(self, decoder: RankerDecoder, vectors: Table, context: Context, inputs: Tables) -> None:
        self.decoder, self.vectors, self.popularity = decoder, vectors, context.popularity
        self.visual, self.items = inputs["visual"], context.items
        self.pair_features = PairFeatures(context, inputs)
        self.orders = OrderEvidence(inputs, context.items)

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
            results[:, part] += self.orders(asking, nodes)
        return results

    def score(self, queries: Groups, candidates: np.ndarray) -> np.ndarray:
        return self.score_and_fit(queries, candidates)[0]

    @torch.no_grad()
    def search(self, queries: Groups, pool: np.ndarray) -> np.ndarray:
        """Past the shortlist, candidates keep the order that chose it, below all that are on it."""
        if len(pool) <= SHORTLIST:
            return self.score(queries, pool[None])
        rough = self._shortlist_scores(queries, pool)
        places = rough.topk(SHORTLIST, sorted=False).indices.numpy()
        scores = rough.sub_(BELOW_SHORTLIST).numpy()
        np.put_along_axis(scores, places, self.score(queries, pool[places]), axis=1)
        return scores

    def _shortlist_scores(self, queries: Groups, pool: np.ndarray) -> Tensor:
        decoder = self.decoder
        cosines = decoder.cosines(
            decoder.pool(self.vectors, queries), decoder.candidates(self.vectors, pool[None])
        )
        members = take_rows(self.visual, self.items[queries.members])
        sums = members.new_zeros(len(queries), members.shape[1])
        sums.index_add_(0, torch.from_numpy(queries.owners), members)
        sums /= torch.from_numpy(queries.sizes[:, None]).sqrt()
        similarity = sums @ take_rows(self.visual, self.items[pool]).T
        popularity = torch.from_numpy(self.popularity[pool]).log1p()
        is_warm = torch.from_numpy(queries.sum(self.popularity[queries.members]) > 0)[:, None]
        terms = (term.to(cosines.device) for term in (similarity, popularity, is_warm))
        return decoder.shortlist(cosines[0], *terms).cpu() + torch.as_tensor(self.orders(queries, pool[None]))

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
