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
from compat_lit.evaluation.measurements import Measurement, table_of
from compat_lit.evaluation.protocols import Heldout, Paper
from compat_lit.evaluation.questions import QuestionSets
from compat_lit.evaluation.retrieval import Retrieval
from compat_lit.evaluation.tasks import Evaluator
from compat_lit.graph.context import Context
from compat_lit.models import ease as ease_module
from compat_lit.models.baselines import blind, chance, cooccurrence, cosine, ease, popularity
from data_prep.catalog import Catalog, item_table
from data_prep.groups import Groups
from data_prep.outfits import TRAIN, with_groups
from data_prep.readers import polyvore_outfits
from tests.support import random_groups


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


def figures(protocol, ks, *scorers, slice="all"):
    evaluator = Evaluator(
        protocol, {scorer.__name__: partial(scorer, protocol.catalog) for scorer in scorers}
    )
    rows = table_of(evaluator.measure(ks))
    rows = rows[(rows["detail"] == "") & (rows["slice"] == slice) & (rows["variant"] == "original")]
    return rows.set_index(["model", "task", "metric"])["value"]


@given(st.lists(st.integers(0, 2), min_size=2, max_size=5), st.integers(1, 3))
def test_ties_get_their_mean_credit_over_all_orders(scores, top):
    ranks = np.array(
        [sorted(order, key=lambda i: -scores[i]).index(0) + 1 for order in permutations(range(len(scores)))]
    )
    standing = metrics.standing(np.array([scores]), np.array(scores[:1]))
    assert metrics.hit_within(top, *standing)[0] == pytest.approx(np.mean(ranks <= top))
    assert metrics.ndcg_within(top, *standing)[0] == pytest.approx(
        np.mean((ranks <= top) / np.log2(1 + ranks))
    )
    assert metrics.reciprocal_rank(*standing)[0] == pytest.approx(np.mean(1 / ranks))


def test_auc_equals_scikit_learns():
    rng = np.random.default_rng(0)
    scores, labels, weights = rng.integers(6, size=200), rng.random(200) < 0.4, rng.integers(3, size=200)
    assert metrics.auc_of(scores, labels)(weights) == pytest.approx(
        roc_auc_score(labels, scores, sample_weight=weights)
    )


def test_repeating_an_outfits_questions_does_not_narrow_the_interval():
    credit, outfits = np.random.default_rng(0).integers(2, size=100), np.arange(100)
    (once,) = Measurement({}, {"a": credit}, outfits).rows()
    (repeated,) = Measurement({}, {"a": credit.repeat(5)}, outfits.repeat(5)).rows()
    assert (repeated["low"], repeated["high"]) == pytest.approx((once["low"], once["high"]))
    assert once["high"] - once["low"] == pytest.approx(0.196, abs=0.04)


def test_the_lead_is_paired_by_question():
    credit = np.random.default_rng(0).integers(2, size=100).astype(float)
    _, other = Measurement({}, {"model": credit, "other": credit - 0.01}, np.arange(100)).rows()
    assert (other["lead_low"], other["lead_high"]) == pytest.approx((0.01, 0.01))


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
        questions = QuestionSets(links, "test", matched).compat("original").questions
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
    training, categories = Heldout(catalog).training, catalog.codes("category")
    queries, answers = QuestionSets(catalog, "test", True).blanks
    retrieval, uses = Retrieval(catalog, training, {}, [10]), training.popularity
    found = retrieval.standings(popularity(catalog, training), queries, answers, retrieval.strata)
    for n in range(100):
        pool, own = (
            uses[np.setdiff1d(np.flatnonzero(categories == categories[answers[n]]), queries[n])],
            uses[answers[n]],
        )
        assert [part[n] for part in found[:3]] == [len(pool), (pool > own).sum(), (pool == own).sum()]


def test_questions_with_too_few_candidates_are_left_out_and_counted(catalog):
    is_small = np.isin(np.arange(len(catalog)), np.arange(100, 110))
    small = replace(catalog, items=catalog.items.assign(category=np.where(is_small, "small", "large")))
    evaluator = Evaluator(Heldout(small), {"chance": partial(chance, small)}, [10, 3])
    queries, answers = evaluator.sets.blanks
    rows = (
        table_of(evaluator.retrieval("original", queries))
        .query("slice == 'all'")
        .set_index(["metric", "detail"])
    )
    left_out = rows.loc["recall@10", "left out"]
    assert (
        left_out["value"] * left_out["n"] == pytest.approx(is_small[answers].sum())
        and is_small[answers].any()
    )
    assert rows["n"]["recall@10", ""] == (~is_small[answers]).sum() < rows["n"]["recall@3", ""]
    assert rows["value"]["recall@10", ""] == pytest.approx(10 / 5990, rel=0.01)


@pytest.mark.parametrize("links", [False, True])
def test_no_calibration_is_fitted_on_the_questions_that_it_is_scored_on(links):
    """With 60 noise scores for each member, a fit on the questions themselves would be nearly perfect."""

    def noise(catalog, context):
        scorer, rng = chance(catalog, context), np.random.default_rng(0)
        scorer.member_scores = lambda outfits: list(rng.random((60, len(outfits.members))))
        return scorer

    found = figures(Heldout(skewed_catalog(600, 1000, links), "valid"), [0], noise)
    assert found["noise", "link" if links else "compat", "auc"] < 0.65


def test_every_scorer_gets_the_same_calibration(catalog):
    """Upside down, a scorer says as much as before; a plain mean would rank its outfits in reverse."""
    pairs = Context(catalog.groups, len(catalog))

    def knowing(catalog, context):
        return cooccurrence(catalog, pairs)

    def upside_down(catalog, context):
        scorer = knowing(catalog, context)
        return replace(scorer, left=lambda nodes: -scorer.left(nodes))

    found = figures(Heldout(catalog), ["all"], knowing, upside_down)
    assert min(found["knowing", "compat", "auc"], found["upside_down", "compat", "auc"]) > 0.95


@pytest.mark.parametrize("blocks", ["one", "many"])
def test_ease_equals_its_closed_form(blocks, monkeypatch):
    rng = np.random.default_rng(0)
    parts = [random_groups(rng, 12, size, most=3) for size in (20, 4, 5, 9)]
    outfits = Groups.join(*(part.with_members(part.members * 4 + n) for n, part in enumerate(parts)))
    monkeypatch.setattr(ease_module, "SMALL_BLOCK", 1000 if blocks == "one" else 6)
    x = outfits.incidence(90).toarray()
    p = np.linalg.inv(x.T @ x + ease_module.REGULARISER * np.eye(90))
    found = ease_module.ease_weights(Context(outfits, 90)).toarray()
    np.testing.assert_allclose(found, np.eye(90) - p / np.diag(p), atol=1e-5)


def test_ease_keeps_the_most_used_items_of_a_large_component(catalog, monkeypatch):
    monkeypatch.setattr(ease_module, "LARGEST_BLOCK", 500)
    context = Heldout(catalog).training
    kept = ease_module.ease_weights(context).count_nonzero(axis=1)
    assert kept.max() == ease_module.WEIGHTS_PER_ITEM and (kept > 5).sum() == 500
    assert context.popularity[kept > 5].min() >= context.popularity[kept == 0].max()


def test_baselines_on_mango(real_data):
    found = figures(Heldout(catalog_of(real_data / "mango")), ["all"], popularity, cosine, cooccurrence, ease)
    reference = {
        "popularity": (0.258, 0.515, 0.183),
        "cosine": (0.318, 0.586, 0.069),
        "cooccurrence": (0.553, 0.804, 0.456),
        "ease": (0.539, 0.804, 0.479),
    }
    for name, (fitb, auc, recall) in reference.items():
        assert found[name, "fitb", "accuracy"] == pytest.approx(fitb, abs=0.008)
        assert found[name, "retrieval", "recall@10"] == pytest.approx(recall, abs=0.008)
        assert found[name, "compat", "auc"] == pytest.approx(auc, abs=0.003)


def test_blind_on_polyvore_outfits(real_data, tmp_path):
    (tmp_path / "nondisjoint").mkdir()
    for path in (real_data / "polyvore_outfits/nondisjoint").iterdir():
        (tmp_path / "nondisjoint" / path.name).symlink_to(path)
    (tmp_path / "nondisjoint/train.json").symlink_to(tmp_path / "nondisjoint/valid.json")
    found = figures(Paper(polyvore_outfits.read(tmp_path)), [3], blind)
    assert found["blind", "fitb", "accuracy"] == pytest.approx(0.870, abs=0.001)
    assert found["blind", "compat", "auc"] == pytest.approx(0.999, abs=0.001)
