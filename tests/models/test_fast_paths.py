"""The models' fast paths against slow, obvious versions."""

import numpy as np
import pytest
import torch

from benchmarks.workloads import settings
from compat_lit.graph.adjacency import Adjacency
from compat_lit.graph.context import Context
from compat_lit.models import dropout, vector_index
from compat_lit.models.base import build_module
from compat_lit.models.pair_decoder import PairDecoder
from compat_lit.models.ranker import knn, walks
from compat_lit.models.ranker import layer as ranker
from compat_lit.models.ranker.graph import ranker_graph
from compat_lit.models.ranker.pair_features import PairFeatures
from data_prep.groups import Groups
from tests.support import random_groups


def unit_rows(rng, count, width):
    rows = rng.normal(size=(count, width)).astype(np.float32)
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


@pytest.mark.parametrize("rate", [0.15, 0.5])
def test_fused_dropout_drops_at_its_rate_and_uses_one_mask_both_ways(rate, monkeypatch):
    monkeypatch.setattr(dropout, "BLOCK_CELLS", 6400)
    z, weight, grad = (
        torch.rand(550, 64).add(1).requires_grad_(),
        torch.eye(64, requires_grad=True),
        torch.randn(550, 64),
    )
    out = dropout.dropout_matmul(z, weight, rate)
    mask = out.detach() != 0
    assert 1 - mask.float().mean() == pytest.approx(rate, abs=0.01)
    assert len(mask.unique(dim=0)) > 530
    expected = (z * mask / (1 - rate)) @ weight
    torch.testing.assert_close(out, expected)
    found, wanted = (torch.autograd.grad(result, (z, weight), grad) for result in (out, expected))
    torch.testing.assert_close(found, wanted, atol=1e-3, rtol=1e-4)


def test_the_pair_decoder_is_equation_3():
    decoder, h, pairs = PairDecoder(6), torch.randn(30, 6, requires_grad=True), torch.randint(30, (5000, 2))
    expected, grad = (h[pairs[:, 0]] - h[pairs[:, 1]]).abs() @ decoder.omega + decoder.bias, torch.randn(5000)
    torch.testing.assert_close(decoder(h, pairs), expected)
    torch.testing.assert_close(decoder.all_pairs(h, h)[pairs[:, 0], pairs[:, 1]], expected)
    found, wanted = (
        torch.autograd.grad(out, (h, *decoder.parameters()), grad) for out in (decoder(h, pairs), expected)
    )
    torch.testing.assert_close(found, wanted, atol=1e-3, rtol=1e-4)


def nearest_of_all(visual, count):
    rows, cosines = knn.nearest(visual, np.ones(len(visual), bool), np.arange(len(visual)), count)
    return rows.astype(np.int32), cosines


@pytest.mark.parametrize("share", [0, 0.05, 1])
def test_neighbours_are_the_nearest_eligible_items(share):
    rng = np.random.default_rng(0)
    visual, eligible = unit_rows(rng, 60, 5), rng.random(60) < share
    similar = np.where(eligible & ~np.eye(60, dtype=bool), visual @ visual.T, -np.inf)
    for asking in (np.arange(60), np.array([55, 3])):
        rows, cosines = knn.nearest(visual, eligible, asking, 4)
        np.testing.assert_allclose(cosines, -np.sort(-similar[asking])[:, :4], atol=1e-6)
        found = np.isfinite(cosines)
        np.testing.assert_allclose(
            np.take_along_axis(similar[asking], rows, 1)[found], cosines[found], atol=1e-6
        )


@pytest.mark.parametrize("most_scanned", [2048, 4096])
def test_neighbours_of_a_large_category_are_nearly_all_found(monkeypatch, most_scanned):
    rng = np.random.default_rng(0)
    arguments = unit_rows(rng, 4000, 9), np.ones(4000, bool), np.arange(4000), 10
    exact = knn.nearest(*arguments)[0]
    monkeypatch.setattr(knn, "EXACT_UP_TO", 100)
    monkeypatch.setattr(vector_index, "MOST_SCANNED", most_scanned)
    monkeypatch.setattr(vector_index, "CLUSTER_ROWS", 64)
    assert (knn.nearest(*arguments)[0][:, None] == exact[..., None]).any(axis=2).mean() > 0.98


@pytest.mark.parametrize("targets_at_once", [7, 100])
def test_a_ranker_layer_equals_its_formula(monkeypatch, targets_at_once):
    monkeypatch.setattr(ranker, "TARGETS_AT_ONCE", targets_at_once)
    rng, size = np.random.default_rng(0), 30
    context = Context(random_groups(rng, 9, size, most=4), size)
    knn_index, knn_weight = nearest_of_all(unit_rows(rng, size, 4), 3)
    model = build_module(settings("model.width=6")["model"], "model.", 4)
    graph, layer = (
        ranker_graph({"knn_index": knn_index, "knn_weight": knn_weight}, context),
        model.layers[0],
    )
    h = torch.randn(size, 6, requires_grad=True)

    partners, similar = (
        context.cooccurrence.toarray() / np.maximum(context.popularity, 1) ** 0.5,
        np.zeros((size, size)),
    )
    np.put_along_axis(similar, knn_index, knn_weight, axis=1)
    z = layer.norm(h)
    means = [
        torch.tensor(weights / (weights.sum(1, keepdims=True) + slack)).float() @ z
        for weights, slack in ((partners, 1e-9), (similar, 0.2))
    ]
    mixed = torch.nn.functional.gelu(layer.layer.mix(torch.cat([z, *means], dim=1)))
    expected, found = (
        h + mixed + layer.layer.gates[0] * means[0] + layer.layer.gates[1] * means[1],
        layer(h, Adjacency.of(graph)),
    )
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(
        *(torch.autograd.grad(out.sin().sum(), [h, layer.layer.gates]) for out in (found, expected))
    )


def test_pair_features_equal_their_definitions():
    rng, size = np.random.default_rng(0), 40
    outfits, visual = random_groups(rng, 25, size, most=4), unit_rows(rng, size, 4)
    knn_index, knn_weight = nearest_of_all(visual, 2)
    resemblance = rng.random(knn_index.shape, np.float32)
    queries = Groups.join(random_groups(rng, 300, size, most=3), Groups.from_lists([outfits[0][1:]]))
    graph = PairFeatures(
        Context(outfits, size),
        {"visual": visual, "knn_index": knn_index, "knn_weight": knn_weight, "resemblance": resemblance},
    )
    found, known = graph(queries, np.arange(size)[None])

    holds = outfits.incidence(size).toarray()
    popularity, cooccurrence = holds.sum(0), holds.T @ holds
    walk = cooccurrence / np.maximum(popularity, 1)[:, None]
    kernel = np.eye(size)
    np.put_along_axis(kernel, knn_index, resemblance, axis=1)
    for index, query in enumerate(queries):
        others = ~np.isin(np.arange(size), query)
        shared, rarity = holds[:, query].sum(1), (1 + popularity[query]) ** -0.5
        chance = walk[query].sum(0) * others
        expected = {
            walks.CHANCE: chance,
            walks.STRENGTH: popularity[query] ** 0.5 @ walk[query],
            walks.OVERLAP: (holds * (holds[:, query] @ rarity / rarity.sum())[:, None]).max(0),
            walks.KNN_CHANCE: knn_weight[query].ravel() @ walk[knn_index[query].ravel()],
            walks.SHARED: (shared > 0) @ holds,
            walks.SHARED_TWICE: (shared > 1) @ holds,
            walks.TWO_STEPS: chance / max(chance.sum(), 1e-9) @ (walk - np.diag(np.diag(walk))),
        }
        for mark, values in expected.items():
            np.testing.assert_allclose(
                found[index, others, mark] / walks.SCALES[mark], values[others], atol=1e-5
            )
        inherited = found[index, :, walks.MARKS] / walks.SCALES[walks.CHANCE]
        np.testing.assert_allclose(inherited, (knn_weight * chance[knn_index]).max(1), atol=1e-5)
        cosines = visual[query] @ visual.T
        for clue, cosine in ((walks.BEST_COSINE, cosines.max(0)), (walks.MEAN_COSINE, cosines.mean(0))):
            np.testing.assert_allclose(found[index, :, clue], cosine, atol=1e-5)
        voters = kernel[query] @ popularity
        votes = (kernel[query] @ cooccurrence / (voters + 0.5)[:, None]).sum(0) * others
        expected_votes = (voters / (voters + 0.5)).sum() * popularity / len(outfits)
        for clue, per_item in ((walks.VOTES, votes), (walks.EXPECTED_VOTES, expected_votes)):
            np.testing.assert_allclose(found[index, :, clue] / walks.VOTE_SCALE, kernel @ per_item, atol=1e-5)
        completed = [{*query, x} in map(set, outfits) for x in np.flatnonzero(others)]
        assert known[index, others].tolist() == completed
    assert known[-1, outfits[0][0]]
