from dataclasses import replace
from functools import partial
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from benchmarks.workloads import catalog_of
from compat_lit.evaluation import metrics
from compat_lit.evaluation.protocols import Heldout, Paper
from compat_lit.evaluation.questions import QuestionSets
from compat_lit.evaluation.tasks import Evaluator
from compat_lit.graph.context import Context
from compat_lit.models.baselines import blind, cooccurrence, cosine, popularity
from data_prep.catalog import Catalog, item_table
from data_prep.groups import Groups
from data_prep.outfits import TRAIN, with_groups
from data_prep.readers import polyvore_outfits


def skewed_catalog(size, outfits, links=False):
    """Random outfits in which a few items are used hundreds of times, and many once or never."""
    rng = np.random.default_rng(0)
    columns = {
        "item_id": range(size),
        "category": rng.integers(5, size=size),
        "season": rng.integers(2, size=size),
    }
    groups = Groups.from_matrix((rng.random((outfits, 2 if links else 5)) ** 4 * size).astype(int))
    catalog = Catalog("skewed", item_table(columns), links=links, match=("season",))
    return with_groups(catalog, groups, pd.Index(map(str, range(outfits))), "memory")


@pytest.fixture(scope="module")
def catalog():
    return skewed_catalog(6000, 6000)


def figures(protocol, ks, *scorers):
    evaluator = Evaluator(
        protocol, {scorer.__name__: partial(scorer, protocol.catalog) for scorer in scorers}
    )
    rows = evaluator.results(ks).reindex(
        columns=["model", "task", "variant", "slice", "metric", "value", "detail"]
    )
    rows = rows[rows["detail"].isna() & (rows["slice"] == "all") & (rows["variant"] == "original")]
    return rows.set_index(["model", "task", "metric"])["value"]


@given(st.lists(st.integers(0, 2), min_size=2, max_size=5), st.integers(1, 3))
def test_ties_get_their_mean_credit_over_all_orders(scores, top):
    ranks = np.array(
        [sorted(order, key=lambda i: -scores[i]).index(0) + 1 for order in permutations(range(len(scores)))]
    )
    standing = metrics.standing(np.array([scores]), np.array(scores[:1]))
    assert metrics.hit_within(top, *standing)[0] == pytest.approx(np.mean(ranks <= top))
    assert metrics.reciprocal_rank(*standing)[0] == pytest.approx(np.mean(1 / ranks))


def test_auc_equals_scikit_learns():
    rng = np.random.default_rng(0)
    scores, labels, weights = rng.integers(6, size=200), rng.random(200) < 0.4, rng.integers(3, size=200)
    assert metrics.auc_of(scores, labels)(weights) == pytest.approx(
        roc_auc_score(labels, scores, sample_weight=weights)
    )


def test_repeating_an_outfits_questions_does_not_narrow_the_interval():
    credit, outfits = np.random.default_rng(0).integers(2, size=100), np.arange(100)
    once = metrics.with_interval(metrics.mean_of(credit), outfits)
    assert metrics.with_interval(metrics.mean_of(credit.repeat(5)), outfits.repeat(5)) == pytest.approx(once)
    assert once[2] - once[1] == pytest.approx(0.196, abs=0.04)


@pytest.mark.parametrize("k", [3, "all"])
def test_heldout_context_ignores_the_held_out_outfits(catalog, k):
    held_out = catalog.splits[catalog.groups.owners] != TRAIN
    members = np.where(held_out, (catalog.groups.members + 7) % len(catalog), catalog.groups.members)
    changed, asked = (
        replace(catalog, groups=catalog.groups.with_members(members)),
        QuestionSets(catalog, "test", True).fitb("original").sample(50),
    )

    def edges(protocol, k):
        return [batch.context.items[batch.context.edges()].tolist() for batch in protocol.batches(asked, k)]

    assert edges(Heldout(catalog), k) == edges(Heldout(changed), k)
    assert edges(Paper(catalog), 3) != edges(Paper(changed), 3)


def test_only_the_papers_protocol_rewards_blindness(catalog):
    fair = figures(Heldout(catalog), ["all"], blind, popularity)
    for name in ("blind", "popularity"):
        assert fair[name, "fitb", "accuracy"] == pytest.approx(0.25, abs=0.03)
        assert fair[name, "compat", "auc"] == pytest.approx(0.5, abs=0.04)
    assert figures(Paper(catalog), [3], blind)["blind", "fitb", "accuracy"] > 0.5


def test_only_uniform_wrong_links_reward_popularity():
    links = skewed_catalog(3000, 12_000, links=True)
    assert figures(Heldout(links), ["all"], popularity)["popularity", "link", "auc"] == pytest.approx(
        0.5, abs=0.04
    )
    assert figures(Paper(links), ["all"], popularity)["popularity", "link", "auc"] > 0.75
    for matched in (True, False):
        questions = QuestionSets(links, "test", matched).links.questions
        a, b = questions.outfits.members.reshape(-1, 2).T
        assert (Context(links.groups, len(links)).joined(a, b) == questions.labels).all()


@pytest.mark.parametrize("matched", [True, False])
def test_wrong_choices_are_distinct_and_like_the_right_one(catalog, matched):
    questions, kinds = (
        QuestionSets(catalog, "test", matched).fitb("original").questions,
        catalog.codes("category", "season"),
    )
    assert len(questions) > 2000
    for outfit, choices in zip(questions.outfits, questions.choices, strict=True):
        assert len({*outfit, *choices}) == len(outfit) + 4 and len(set(kinds[choices])) == 1


def test_a_category_too_small_for_a_question_gets_none(catalog):
    answer = catalog.split("test").members.max()
    items = catalog.items.assign(
        category=np.where(np.arange(len(catalog)) == answer, "lonely", catalog.items["category"])
    )
    assert answer in QuestionSets(catalog, "test", False).fitb("original").questions.answers
    assert (
        answer
        not in QuestionSets(replace(catalog, items=items), "test", False).fitb("original").questions.answers
    )


def test_the_subset_variant_leaves_the_answer_its_edges_to_dropped_items():
    catalog = skewed_catalog(6000, 100)
    whole = max(catalog.split("test"), key=len).tolist()
    answer, kept, dropped = whole[0], whole[1:3], whole[3:]
    edges = Paper(catalog).edges(kept, [answer], whole[1:], 1000)
    assert all((answer, item) in edges for item in dropped) and not any(
        (answer, item) in edges for item in kept
    )
    assert tuple(kept) in edges and (kept[0], dropped[0]) not in edges


def test_retrieval_ranks_equal_a_plain_loop(catalog):
    evaluator, scorer = Evaluator(Heldout(catalog), {}), popularity(catalog, Heldout(catalog).training)
    queries, answers = evaluator.sets.blanks
    above, level, _ = evaluator.ranks(scorer, queries, answers)
    uses, categories = evaluator.training.popularity, catalog.codes("category")
    for n in range(100):
        pool = uses[np.setdiff1d(np.flatnonzero(categories == categories[answers[n]]), queries[n])]
        assert (above[n], level[n]) == ((pool > uses[answers[n]]).sum(), (pool == uses[answers[n]]).sum())


def test_baselines_on_mango(real_data):
    found = figures(Heldout(catalog_of(real_data / "mango")), ["all"], popularity, cosine, cooccurrence)
    reference = {
        "popularity": (0.258, 0.510, 0.183),
        "cosine": (0.318, 0.560, 0.069),
        "cooccurrence": (0.553, 0.792, 0.456),
    }
    for name, values in reference.items():
        ours = [
            found[name, *key] for key in (("fitb", "accuracy"), ("compat", "auc"), ("retrieval", "recall@10"))
        ]
        assert ours == pytest.approx(values, abs=0.008)


def test_blind_on_polyvore_outfits(real_data, tmp_path):
    (tmp_path / "nondisjoint").mkdir()
    for path in (real_data / "polyvore_outfits/nondisjoint").iterdir():
        (tmp_path / "nondisjoint" / path.name).symlink_to(path)
    (tmp_path / "nondisjoint/train.json").symlink_to(tmp_path / "nondisjoint/valid.json")
    found = figures(Paper(polyvore_outfits.read(tmp_path)), [3], blind)
    assert found["blind", "fitb", "accuracy"] == pytest.approx(0.870, abs=0.001)
    assert found["blind", "compat", "auc"] == pytest.approx(0.999, abs=0.001)
