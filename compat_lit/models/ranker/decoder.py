"""The ranker's decoder: a prior that needs no training, and a learned correction to it."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import normalize, pad

from compat_lit.graph.adjacency import Adjacency, aggregate
from compat_lit.models.calibration import empty_calibration
from compat_lit.models.ranker import walks
from compat_lit.models.ranker.prior import SIMILARITY, prior_logits
from compat_lit.models.rows import Table, take_rows
from data_prep.groups import Groups

NODES_AT_ONCE = 32_768  # bounds the memory of a pass over all items
CORRECTION_WIDTH = 36  # it runs for every pair, so it is small
FIRST_LOG_SCALE = 2.3  # a temperature of 0.1
SHIFT_RATE = 0.3  # keeps an item's two vectors near its state, and so near each other
COSINE_RANGE = 4  # brings the cosine to the range of the correction's other inputs
# Of a visual cosine the correction sees COSINE_POWER · log(COSINE_SHIFT + cosine), which is finite at −1.
COSINE_SHIFT, COSINE_POWER = 1.1, 4
VISUAL_COSINES = slice(walks.BEST_COSINE, walks.MEAN_COSINE + 1)
OUTFIT_FEATURES = 21  # see RankerScorer.outfit_features


class Logits(NamedTuple):
    """Each is (blocks, queries in a block, candidates)."""

    shortlist: Tensor  # from dot products alone
    score: Tensor  # ranks candidates, popularity included
    fit: Tensor  # log-odds against an equally popular item of the category; comparable between queries


class RankerDecoder(nn.Module):
    """[score, fit] = prior + trust · (τ · cos(q, c) + MLP(log(1 + pair features), cos(q, c)))

    The fit leaves out the prior's term for popularity. The trust is 1 while training, and is set after it.
    """

    calibration: Tensor
    trust: Tensor
    shifts: Tensor
    powers: Tensor

    def __init__(self, width: int, uses_pair_features: bool, uses_prior: bool) -> None:
        super().__init__()
        self.width, self.uses_pair_features, self.uses_prior = width, uses_pair_features, uses_prior
        self.norm = nn.LayerNorm(width)
        self.shift = nn.Linear(width, 2 * width + 1)
        self.refine = nn.Sequential(nn.Linear(width, width), nn.GELU(), nn.Linear(width, width))
        self.correct = nn.Sequential(
            nn.Linear(walks.PAIR_FEATURES + 1, CORRECTION_WIDTH),
            nn.ReLU(inplace=True),
            nn.Linear(CORRECTION_WIDTH, 2),
        )
        self.log_scale = nn.Parameter(torch.tensor(FIRST_LOG_SCALE))
        self.register_buffer("calibration", empty_calibration(OUTFIT_FEATURES))
        # For a query of only new items, and for any other.
        self.register_buffer("trust", torch.full([2], float(not uses_prior)))
        for name, of_cosines in (("shifts", COSINE_SHIFT), ("powers", COSINE_POWER)):
            self.register_buffer(name, torch.ones(walks.PAIR_FEATURES), persistent=False)
            self.get_buffer(name)[VISUAL_COSINES] = of_cosines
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
        own, log_weights = take_rows(vectors, queries.members, slice(self.width + 1)).split(self.width, dim=1)
        if len(queries) == 1:  # as in most calls, where building a graph would take longer than the mean
            pooled = log_weights.softmax(0).T @ own
        else:
            items = Adjacency.from_groups(queries.with_members(np.arange(len(own))), len(own)).to(own.device)
            pooled = aggregate(items, own, items.normalised(log_weights[:, 0].exp()))
        return normalize(pooled + self.refine(pooled))

    def candidates(self, vectors: Table, nodes: np.ndarray) -> Tensor:
        """(*nodes.shape, width) unit vectors."""
        return take_rows(vectors, nodes, slice(self.width + 1, None))

    @torch.no_grad()
    def embeddings(self, visual: Tensor, vectors: Tensor) -> Tensor:
        """Unit vectors of a visual and a learned part, each weighted as in the score."""
        learned = self.candidates(vectors, np.arange(len(vectors)))
        learned = learned * (self.trust[1] * self.log_scale.exp()).sqrt()
        return normalize(torch.cat([visual * (SIMILARITY * self.uses_prior) ** 0.5, learned], dim=1))

    def forward(self, pooled: Tensor, candidates: Tensor, pair_features: np.ndarray) -> Logits:
        """Each row of `candidates` (blocks, C, width) serves one block of consecutive queries.

        `pair_features` is (queries, C, PAIR_FEATURES).
        """
        cosines = torch.bmm(pooled.view(len(candidates), -1, self.width), candidates.mT).float()
        features = pair_features.reshape(*cosines.shape, -1)
        logs = torch.as_tensor(pair_features, device=cosines.device).add(self.shifts).log_().mul_(self.powers)

        # As a matrix, because an in-place ReLU on a reshaped product makes autograd copy it.
        seen = logs if self.uses_pair_features else torch.zeros_like(logs)
        pairs = torch.cat([seen.flatten(end_dim=1), COSINE_RANGE * cosines.view(-1, 1)], dim=1)
        corrections = pad(self.correct(pairs).float().T, (0, 0, 1, 0))  # the shortlist has none
        learned = corrections.view(3, *cosines.shape).addcmul(self.log_scale.exp(), cosines)

        logits = learned * self.trusts(features[..., :1, walks.QUERY_POPULARITY] > 0)
        if self.uses_prior:
            logits += torch.as_tensor(prior_logits(features), device=logits.device)
        return Logits(*logits.unbind())

    def trusts(self, is_warm: np.ndarray) -> Tensor:
        """For queries, by whether any of their items is in an outfit."""
        if self.training:
            return self.trust.new_ones(())
        return self.trust.take(torch.as_tensor(is_warm.astype(np.int64), device=self.trust.device))
