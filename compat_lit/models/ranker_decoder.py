"""The ranker's decoder: a cosine between query and candidate, corrected by clues from the context."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from compat_lit.graph.adjacency import Adjacency, aggregate
from compat_lit.graph.context import Context
from compat_lit.models.calibration import probabilities
from compat_lit.models.clues import CLUES, MEAN_LOOK, QUERY_USAGE, UNRELATED_LOOK, Graph, find_clues
from compat_lit.models.rows import Table, Tables, take_rows
from compat_lit.models.scorer import Scorer, chunks
from data_prep.groups import Groups

HIDDEN = 32
RESEMBLANCE = 3.0
SHORTLIST = 1536
PAIRS_AT_ONCE = 2**17
EVIDENCE = 21
LARGEST_CALIBRATED = 10


class Judgement(NamedTuple):
    """Each is (blocks, queries in a block, candidates)."""

    rough: Tensor  # from the vectors alone
    score: Tensor  # ranks candidates, popularity included
    fit: Tensor  # log-odds against an equally popular item of the category; comparable between queries


class RankerDecoder(nn.Module):
    calibration: Tensor
    cold_offset: Tensor

    def __init__(self, width: int, clues: bool) -> None:
        super().__init__()
        self.width, self.uses_clues = width, clues
        self.norm = nn.LayerNorm(width)
        self.shift = nn.Linear(width, 2 * width + 1)
        self.refine = nn.Sequential(nn.Linear(width, width), nn.GELU(), nn.Linear(width, width))
        self.correct = nn.Sequential(
            nn.Linear(CLUES + 1, HIDDEN), nn.ReLU(inplace=True), nn.Linear(HIDDEN, 2)
        )
        self.log_scale = nn.Parameter(torch.tensor(2.3))
        self.register_buffer("calibration", torch.zeros(EVIDENCE + 1, dtype=torch.float64))
        self.register_buffer("cold_offset", torch.zeros(()))
        # Training starts from a plain cosine, which the graph layers alone make useful.
        for layer in (self.shift, self.refine[-1], self.correct[-1]):
            for parameter in layer.parameters():
                nn.init.zeros_(parameter)

    def roles(self, h: Tensor) -> Tensor:
        """For each node, side by side: a query vector, its log-weight, and a unit candidate vector."""
        parts = []
        for part in map(self.norm, h.split(32_768)):
            query, weight, candidate = self.shift(part).mul(0.3).split([self.width, 1, self.width], dim=1)
            parts.append(torch.cat([part + query, weight, normalize((part + candidate).float())], dim=1))
        return torch.cat(parts)

    def pool(self, vectors: Table, queries: Groups) -> Tensor:
        """One unit vector per query: the mean of its items, by learned weights."""
        own = take_rows(vectors, queries.members, slice(self.width + 1))
        items = Adjacency.from_groups(queries.with_members(np.arange(len(own))), len(own)).to(own.device)
        pooled = aggregate(items, own[:, :-1], items.normalised(own[:, -1].exp()))
        return normalize(pooled + self.refine(pooled))

    def candidates(self, vectors: Table, nodes: np.ndarray) -> Tensor:
        return take_rows(vectors, nodes, slice(self.width + 1, None))

    def cosines(self, pooled: Tensor, candidates: Tensor) -> Tensor:
        """Each row of `candidates` serves one block of consecutive queries."""
        return (pooled.view(len(candidates), -1, self.width) @ candidates.mT).float()

    def forward(self, pooled: Tensor, candidates: Tensor, clues: np.ndarray) -> Judgement:
        cosines = self.cosines(pooled, candidates)
        seen = torch.from_numpy(clues).to(cosines.device).view(*cosines.shape, CLUES).add(1).log_()
        seen, rough = seen if self.uses_clues else seen.zero_(), cosines * self.log_scale.exp()
        # As a matrix, because an in-place ReLU on a reshaped product makes autograd copy it.
        pairs = torch.cat([seen, 4 * cosines[..., None]], dim=-1).flatten(end_dim=-2)
        corrections = self.correct(pairs).float().view(*cosines.shape, 2)
        if not self.training:
            # Training cannot show how much less the learned cosine is worth on a range that it has never
            # seen. A query of only new items therefore leans on plain resemblance as well.
            resemblance = RESEMBLANCE * self.uses_clues * (seen[..., MEAN_LOOK] - UNRELATED_LOOK)
            corrections += (resemblance * (seen[..., QUERY_USAGE] == 0))[..., None]
        return Judgement(rough, rough + corrections[..., 0], rough + corrections[..., 1])


class RankerScorer(Scorer):
    def __init__(self, decoder: RankerDecoder, vectors: Table, context: Context, inputs: Tables) -> None:
        self.decoder, self.vectors, self.usage = decoder, vectors, context.usage
        self.graph = Graph.of(context, inputs)

    @torch.no_grad()
    def judge(self, queries: Groups, candidates: np.ndarray) -> np.ndarray:
        """Score and fit, as (2, queries, C)."""
        results = np.empty((2, len(queries), candidates.shape[1]), np.float32)
        for part in chunks(
            len(queries), PAIRS_AT_ONCE // max(candidates.shape[1], queries.sizes.max(initial=1))
        ):
            asking = queries.take(part)
            nodes = candidates if len(candidates) == 1 else candidates[part]
            pooled = self.decoder.pool(self.vectors, asking)
            offered = self.decoder.candidates(self.vectors, nodes)
            judged = self.decoder(pooled, offered, find_clues(self.graph, asking, nodes)[0])
            results[:, part] = torch.stack(judged[1:]).view(2, len(asking), -1).cpu().numpy()
        known = queries.sum(self.usage[queries.members]) > 0  # new items are not demoted beside new items
        results[0] += float(self.decoder.cold_offset) * (known[:, None] & (self.usage[candidates] == 0))
        return results

    def score(self, queries: Groups, candidates: np.ndarray) -> np.ndarray:
        return self.judge(queries, candidates)[0]

    @torch.no_grad()
    def search(self, queries: Groups, pool: np.ndarray) -> np.ndarray:
        """Past the shortlist, candidates keep their rough order, below all that are on it."""
        if len(pool) <= SHORTLIST:
            return self.score(queries, pool[None])
        pooled = self.decoder.pool(self.vectors, queries)
        offered = self.decoder.candidates(self.vectors, pool[None])
        rough = self.decoder.cosines(pooled, offered)[0].cpu()
        places = rough.topk(SHORTLIST, sorted=False).indices.numpy()
        scores = rough.sub_(100).numpy()
        np.put_along_axis(scores, places, self.score(queries, pool[places]), axis=1)
        return scores

    def fits(self, outfits: Groups) -> np.ndarray:
        return self.judge(outfits.leave_one_out(), outfits.members[:, None])[1, :, 0]

    def evidence(self, outfits: Groups) -> np.ndarray:
        """The mean and the least of the members' score, fit and usage, each with slopes that vary by size."""
        values = self.judge(outfits.leave_one_out(), outfits.members[:, None])[..., 0].astype(float)
        summaries = [np.ones(len(outfits))]
        for value in (*values, np.log1p(self.usage[outfits.members])):
            summaries += [outfits.mean(value), np.minimum.reduceat(value, outfits.offsets[:-1])]
        sizes = outfits.sizes.clip(max=LARGEST_CALIBRATED)
        return np.column_stack(
            [summary * slope for summary in summaries for slope in (1, 1 / sizes, np.log(sizes))]
        )

    def outfits(self, outfits: Groups) -> np.ndarray:
        return probabilities(self.evidence(outfits), self.decoder.calibration.cpu().numpy())
