"""The paper's graph convolution (equation 2)."""

import torch
from torch import Tensor, nn

from compat_lit.graph.adjacency import Adjacency, aggregate


def by_distance(adjacency: Adjacency, depth: int) -> Adjacency:
    """Edges with a `weight`, for a source matrix with one row per node and per s = 0 … depth.

    A target takes its own row 0, and the mean of row s over the sources within s steps.
    """
    own = torch.arange(adjacency.rows).to(adjacency.sources)
    parts = [(own, own * (depth + 1), torch.ones_like(own, dtype=torch.float32))]
    for s in range(1, depth + 1):
        near = adjacency if s == depth else adjacency.keep(adjacency.data["distance"] <= s)
        shares = near.normalised(torch.ones_like(near.sources, dtype=torch.float32))
        parts.append((near.targets, near.sources * (depth + 1) + s, shares))
    targets, sources, weights = map(torch.cat, zip(*parts, strict=True))
    shape = adjacency.rows, adjacency.columns * (depth + 1)
    return Adjacency.from_edges(targets, sources, shape, weight=weights)


class GraphConv(nn.Module):
    """Σ_s Ã_s · Z · Θ_s for s = 0 … depth (equation 2), where Ã_s averages the nodes within s steps."""

    def __init__(self, inputs: int, outputs: int, depth: int = 1) -> None:
        super().__init__()
        self.outputs, self.depth = outputs, depth
        thetas = [nn.init.xavier_uniform_(torch.empty(inputs, outputs)) for _ in range(depth + 1)]
        self.theta = nn.Parameter(torch.cat(thetas, dim=1))

    def forward(self, z: Tensor, adjacency: Adjacency) -> Tensor:
        return self.combine(z @ self.theta, adjacency)

    def combine(self, projected: Tensor, adjacency: Adjacency) -> Tensor:
        """Add up the products Z · Θ_s, which stand side by side in `projected`, in one aggregation."""
        stacked = adjacency.derived(by_distance, self.depth)
        return aggregate(stacked, projected.view(-1, self.outputs), stacked.data["weight"])
