"""The ranker's decoder: a cosine between query and candidate, corrected by their pair features."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from compat_lit.graph.adjacency import Adjacency, aggregate
from compat_lit.models.ranker.walks import MEAN_COSINE, PAIR_FEATURES, QUERY_POPULARITY, ZERO_COSINE
from compat_lit.models.rows import Table, take_rows
from data_prep.groups import Groups

NODES_AT_ONCE = 32_768  # bounds the memory of a pass over all items
CORRECTION_WIDTH = 32  # it runs for every pair, so it is small
FIRST_LOG_SCALE = 2.3  # a temperature of 0.1
SHIFT_RATE = 0.3  # keeps an item's two vectors near its state, and so near each other
COSINE_RANGE = 4  # brings the cosine to the range of the correction's other inputs
VISUAL_WEIGHT = 3.0  # of plain resemblance for a query of only new items; chosen on a new season
OUTFIT_FEATURES = 21  # see RankerScorer.outfit_features


class Logits(NamedTuple):
    """Each is (blocks, queries in a block, candidates)."""

    cosine: Tensor  # from the vectors alone
    score: Tensor  # ranks candidates, popularity included
    fit: Tensor  # log-odds against an equally popular item of the category; comparable between queries


class RankerDecoder(nn.Module):
    """[score, fit] = τ · cos(q, c) + MLP(log(1 + pair features), cos(q, c))"""

    calibration: Tensor
    cold_offset: Tensor

    def __init__(self, width: int, uses_pair_features: bool) -> None:
        super().__init__()
        self.width, self.uses_pair_features = width, uses_pair_features
        self.norm = nn.LayerNorm(width)
        self.shift = nn.Linear(width, 2 * width + 1)
        self.refine = nn.Sequential(nn.Linear(width, width), nn.GELU(), nn.Linear(width, width))
        self.correct = nn.Sequential(
            nn.Linear(PAIR_FEATURES + 1, CORRECTION_WIDTH),
            nn.ReLU(inplace=True),
            nn.Linear(CORRECTION_WIDTH, 2),
        )
        self.log_scale = nn.Parameter(torch.tensor(FIRST_LOG_SCALE))
        self.register_buffer("calibration", torch.zeros(OUTFIT_FEATURES + 1))
        self.register_buffer("cold_offset", torch.zeros(2))  # for a query of only new items, and for others
        # Training starts from a plain cosine, which the graph layers alone make useful.
        for layer in (self.shift, self.refine[-1], self.correct[-1]):
            for parameter in layer.parameters():
                nn.init.zeros_(parameter)

    def item_vectors(self, h: Tensor) -> Tensor:
        """(nodes, 2 · width + 1): a query vector, its log-weight, and a unit candidate vector."""
        parts = []
        for part in map(self.norm, h.split(NODES_AT_ONCE)):
            shifts = self.shift(part).mul(SHIFT_RATE)
            query, weight, candidate = shifts.split([self.width, 1, self.width], dim=1)
            parts.append(torch.cat([part + query, weight, normalize((part + candidate).float())], dim=1))
        return torch.cat(parts)

    def pool(self, vectors: Table, queries: Groups) -> Tensor:
        """(queries, width) unit vectors: the mean of a query's items, by learned weights."""
        own = take_rows(vectors, queries.members, slice(self.width + 1))
        items = Adjacency.from_groups(queries.with_members(np.arange(len(own))), len(own)).to(own.device)
        pooled = aggregate(items, own[:, :-1], items.normalised(own[:, -1].exp()))
        return normalize(pooled + self.refine(pooled))

    def candidates(self, vectors: Table, nodes: np.ndarray) -> Tensor:
        """(*nodes.shape, width) unit vectors."""
        return take_rows(vectors, nodes, slice(self.width + 1, None))

    def cosines(self, pooled: Tensor, candidates: Tensor) -> Tensor:
        """Each row of `candidates` (blocks, C, width) serves one block of consecutive queries."""
        return (pooled.view(len(candidates), -1, self.width) @ candidates.mT).float()

    def forward(self, pooled: Tensor, candidates: Tensor, pair_features: np.ndarray) -> Logits:
        """`pair_features` is (queries, C, PAIR_FEATURES)."""
        cosines = self.cosines(pooled, candidates)
        scaled = cosines * self.log_scale.exp()
        logs = torch.from_numpy(pair_features).to(cosines.device).view(*cosines.shape, -1).add(1).log_()
        if not self.uses_pair_features:
            logs.zero_()
        # As a matrix, because an in-place ReLU on a reshaped product makes autograd copy it.
        pairs = torch.cat([logs, COSINE_RANGE * cosines[..., None]], dim=-1).flatten(end_dim=-2)
        corrections = self.correct(pairs).float().view(*cosines.shape, 2)
        if self.uses_pair_features and not self.training:
            # Training cannot show how much less the learned cosine is worth on a range that it has never
            # seen. A query of only new items therefore leans on plain resemblance as well.
            resemblance = VISUAL_WEIGHT * (logs[..., MEAN_COSINE] - ZERO_COSINE)
            only_new_items = logs[..., QUERY_POPULARITY] == 0
            corrections += (resemblance * only_new_items)[..., None]
        return Logits(scaled, scaled + corrections[..., 0], scaled + corrections[..., 1])
