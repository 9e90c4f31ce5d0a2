"""Graph code against slow, obvious versions."""

from itertools import combinations

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.csgraph import shortest_path

from compat_lit.graph.adjacency import Adjacency, aggregate
from compat_lit.graph.context import Context
from compat_lit.graph.sampling import Neighbourhood, non_edges
from compat_lit.graph.search import edges_around
from compat_lit.models import GraphConv
from data_prep.groups import Groups
from tests.support import random_groups

SIZE = 12
outfit_lists = st.lists(st.lists(st.integers(0, SIZE - 1), min_size=2, max_size=5, unique=True), max_size=10)


def dense(outfits):
    counts = np.zeros((SIZE, SIZE))
    for outfit in outfits:
        for a, b in combinations(outfit, 2):
            counts[a, b] += 1
            counts[b, a] += 1
    return counts


@given(outfit_lists)
def test_groups_behave_like_lists(outfits):
    groups, rng = Groups.from_lists(outfits), np.random.default_rng(0)
    assert [g.tolist() for g in groups.take(np.arange(len(groups))[::-1])] == outfits[::-1]
    assert [g.tolist() for g in groups.leave_one_out()] == [
        [b for b in o if b != a] for o in outfits for a in o
    ]
    for sampled, outfit in zip(groups.sample(3, rng), outfits, strict=True):
        assert len(set(sampled) & set(outfit)) == len(sampled) == min(3, len(outfit))


@given(outfit_lists)
def test_context_counts_shared_outfits(outfits):
    context = Context(Groups.from_lists(outfits), SIZE)
    np.testing.assert_array_equal(context.cooccurrence.toarray(), dense(outfits))
    assert [n.tolist() for n in context.neighbours] == [
        np.flatnonzero(row).tolist() for row in dense(outfits)
    ]


@given(outfit_lists, st.integers(1, 3))
def test_a_layer_is_equation_2(outfits, depth):
    layer, z = GraphConv(3, 2, depth), torch.randn(SIZE, 3)
    steps, expected = shortest_path(dense(outfits), unweighted=True), 0
    for s, theta in enumerate(layer.theta.split(2, dim=1)):
        near = torch.tensor(steps <= s).float()
        expected = expected + near / near.sum(1, keepdim=True) @ z @ theta
    adjacency = Adjacency.of(Context(Groups.from_lists(outfits), SIZE).graph(depth, loops=True))
    torch.testing.assert_close(layer(z, adjacency), expected)


def test_aggregation_is_differentiable_in_features_and_weights():
    rng = np.random.default_rng(0)
    graph = Context(random_groups(rng, 8, SIZE), SIZE).graph()
    (adjacency,) = Neighbourhood.sampled(graph, np.array([1, 4, 7]), [3], rng).layers
    z = torch.randn(adjacency.columns, 2, dtype=torch.float64, requires_grad=True)
    weights = torch.randn(len(adjacency.sources), dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(lambda z, w: aggregate(adjacency, z, w), (z, weights))


def test_sampling_every_edge_equals_the_whole_graph():
    rng, layer, z = np.random.default_rng(0), GraphConv(3, 3), torch.randn(40, 3)
    graph, seeds = Context(random_groups(rng, 25, 40), 40).graph(loops=True), np.array([3, 9, 30])

    def encode(seen):
        return layer(layer(z[seen.nodes], seen.layers[0]), seen.layers[1])

    whole = encode(Neighbourhood.whole(graph, 2))
    torch.testing.assert_close(encode(Neighbourhood.sampled(graph, seeds, [-1, -1], rng)), whole[seeds])
    assert Neighbourhood.sampled(graph, seeds, [3, 2], rng).layers[0].offsets.diff().max() == 2


@given(seed=st.integers(0, 999), kept=st.integers(0, 8), more=st.integers(0, 3), count=st.integers(0, 3))
def test_a_changed_context_equals_one_built_afresh(seed, kept, more, count):
    rng = np.random.default_rng(seed)
    old, added = Context(random_groups(rng, 8, SIZE), SIZE), random_groups(rng, more, SIZE + count)
    outfits = Groups.join(old.outfits.take(slice(kept)), added)
    (changed, reported), built = old.with_outfits(outfits, SIZE + count), Context(outfits, SIZE + count)
    np.testing.assert_array_equal(changed.popularity, built.popularity)
    assert list(map(list, changed.memberships)) == list(map(list, built.memberships))
    nodes = rng.permutation(built.size)[:5]
    np.testing.assert_array_equal(changed.partners(nodes).toarray(), built.cooccurrence[nodes].toarray())
    differing = {*added.members, *old.outfits.take(slice(kept, None)).members, *range(SIZE, SIZE + count)}
    assert set(reported) == differing


def test_dropping_is_symmetric_takes_self_loops_too_and_keeps_its_rates():
    rng = np.random.default_rng(0)
    whole = Neighbourhood.whole(Context(random_groups(rng, 6000, 4000), 4000).graph(loops=True), 1)
    torch.manual_seed(0)
    (kept,) = whole.dropped(0.15, 0.15).layers
    edges = set(zip(kept.targets.tolist(), kept.sources.tolist(), strict=True))
    assert edges == {(b, a) for a, b in edges}
    loops = sum(a == b for a, b in edges)
    assert loops / 4000 == pytest.approx(0.85**2, abs=0.03)
    assert (len(edges) - loops) / (len(whole.layers[0].sources) - 4000) == pytest.approx(0.85**3, abs=0.03)


@given(outfit_lists, st.integers(0, SIZE - 1), st.integers(0, 70))
def test_the_search_keeps_k_edges_or_the_whole_component(outfits, start, k):
    counts = dense(outfits)
    reachable = np.isfinite(shortest_path(counts)[start])
    edges = edges_around(Context(Groups.from_lists(outfits), SIZE).neighbours, [start], k)
    assert len(edges) == min(k, np.count_nonzero(counts[reachable]) // 2)
    assert all(counts[a, b] and reachable[a] for a, b in edges)


def test_non_edges_are_not_edges():
    rng = np.random.default_rng(0)
    outfits = random_groups(rng, 8, SIZE)
    a, b = non_edges(Context(outfits, SIZE), np.arange(SIZE), 500, rng).T
    assert len(a) == 500 and (a != b).all() and not dense(outfits)[a, b].any()
