"""The paper's decoder (equation 3), and the scorer built on it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from compat_lit.graph.adjacency import Adjacency, aggregate
from compat_lit.models.rows import Table, take_rows
from compat_lit.models.scorer import Scorer, chunks
from data_prep.groups import Groups


class PairDecoder(nn.Module):
    """logit(i, j) = |h_i − h_j| · ω + b"""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.omega = nn.Parameter(nn.init.xavier_uniform_(torch.empty(width, 1))[:, 0])
        self.bias = nn.Parameter(torch.zeros(()))

    def forward(self, h: Tensor, pairs: Tensor) -> Tensor:
        """h is (nodes, width) and pairs is (P, 2). Gives P logits."""
        return _WeightedDistance.apply(h, self.omega, pairs) + self.bias

    def all_pairs(self, left: Tensor, right: Tensor) -> Tensor:
        """The same for every row of `left` with every row of `right`, as two weighted L1 distances."""
        logits = self.bias.repeat(len(left), len(right))
        for sign in (1, -1):
            part = self.omega * sign > 0
            logits += sign * torch.cdist(
                left[:, part] * self.omega[part], right[:, part] * self.omega[part], p=1
            )
        return logits


class _WeightedDistance(torch.autograd.Function):
    """|h_i − h_j| · ω in blocks that stay in the cache. Both gradients follow from the signs alone."""

    @staticmethod
    def forward(ctx: Any, h: Tensor, omega: Tensor, pairs: Tensor) -> Tensor:
        signs = h.new_empty(len(pairs) if ctx.needs_input_grad[0] else 0, h.shape[1])
        distances = omega.new_empty(len(pairs))
        for part in chunks(len(pairs), 2048 if h.device.type == "cpu" else 2**18):
            gaps = h.index_select(0, pairs[part, 0]).sub_(h.index_select(0, pairs[part, 1]))
            if len(signs):
                torch.sign(gaps, out=signs[part])
            distances[part] = gaps.abs_() @ omega.to(h.dtype)
        ctx.save_for_backward(h, omega, pairs, signs)
        return distances

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, None]:
        h, omega, pairs, signs = ctx.saved_tensors
        numbers = torch.arange(len(pairs), device=h.device).repeat_interleave(2)
        weights = torch.stack([grad, -grad], dim=1).flatten()
        ends = Adjacency.from_edges(pairs.flatten(), numbers, (len(h), len(pairs)), weight=weights)
        pull = aggregate(ends, signs, ends.data["weight"])
        return pull * omega.to(h.dtype), (pull * h).sum(0).to(omega.dtype), None


@dataclass
class PairScorer(Scorer):
    """The mean probability of an edge between the candidate and each query item."""

    decoder: PairDecoder
    vectors: Table
    decides = True

    @torch.no_grad()
    def score(self, queries: Groups, candidates: np.ndarray) -> np.ndarray:
        if len(candidates) == 1:
            nodes, members = np.unique(queries.members, return_inverse=True)
            logits = self.decoder.all_pairs(
                take_rows(self.vectors, nodes), take_rows(self.vectors, candidates[0])
            )
        else:
            members = np.arange(len(queries.members))
            ends = np.broadcast_arrays(queries.members[:, None], candidates[queries.owners])
            nodes, pairs = np.unique(np.stack(ends, axis=-1).reshape(-1, 2), return_inverse=True)
            h = take_rows(self.vectors, nodes)
            logits = self.decoder(h, torch.from_numpy(pairs).to(h.device)).view(ends[0].shape)
        # In double precision, so that sure answers do not all round to one and tie.
        probabilities = logits.cpu().double().sigmoid().numpy()
        return queries.with_members(members).incidence(len(logits)) @ probabilities / queries.sizes[:, None]
