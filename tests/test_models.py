"""One suite for every model, on a shop where items go together if they have the same colour."""

import shutil

import numpy as np
import pandas as pd
import pytest

from compat_lit import Stylist
from compat_lit.graph.context import Context
from compat_lit.models import ranker_decoder
from compat_lit.models.baselines import baselines
from compat_lit.run import Run
from tests.support import command, random_groups, train

PAPER = [
    "model=paper",
    "model.hidden=[32,32]",
    "model.dropout=0.1",
    "model.training.lr=0.01",
    "trainer.max_steps=120",
]
MODELS = {
    "ranker": ["trainer.max_steps=40"],
    "ranker, sampled": [
        "trainer.max_steps=40",
        "model.training.sample_neighbours=true",
        "trainer.precision=32",
    ],
    "ranker, no look-alikes": ["trainer.max_steps=40", "model.lookalikes=0"],
    "ranker, no layers": ["trainer.max_steps=40", "model.layers=0"],
    "paper": PAPER,
    "paper, sampled": [*PAPER, "model.training.batch_size=256", "trainer.precision=32"],
    "paper, depth 2": [*PAPER, "model.depth=2"],
    "paper, no context": [*PAPER[1:], "model=paper_no_context"],
    "paper, attention": [*PAPER, "model.layer._target_=tests.attention.Attention", "+model.layer.heat=2"],
    "siamese, frozen": ["model=siamese_frozen", "trainer.max_steps=200"],
    "siamese": ["model=siamese", "trainer.max_steps=100", "model.training.check_triplets=64"],
}


@pytest.fixture(scope="module", params=MODELS)
def run(request, shop, tmp_path_factory):
    return train(
        shop, tmp_path_factory.mktemp("run"), *MODELS[request.param], photos=request.param == "siamese"
    )


@pytest.fixture(scope="module")
def stylist(run):
    return Stylist.load(run)


def test_it_learns_the_obvious(run):
    results = pd.read_csv(run / "results.csv").query("slice == 'all' and variant == 'original'")
    own = results[results["model"] == results["model"].iloc[0]].set_index("metric")["value"]
    assert own["auc"] > 0.9 and own["recall@10"] > 0.9


def test_a_moved_run_gives_the_same_results(run, tmp_path):
    moved = shutil.copytree(run, tmp_path / "elsewhere")
    command("compat_lit.evaluate", f"run={moved}", f"out={tmp_path / 'again'}", "logger=none")
    assert (tmp_path / "again/results.csv").read_text() == (run / "results.csv").read_text()


def test_scores_are_probabilities_that_ignore_order_and_company(stylist):
    good, bad = ["red-0-3", "red-1-4", "red-2-5"], ["red-0-3", "blue-1-4", "green-2-5"]
    scores = stylist.score([good, bad])
    assert 1 >= scores[0] > scores[1] >= 0
    np.testing.assert_allclose(stylist.score([good[::-1]]), scores[:1], atol=1e-5)
    np.testing.assert_allclose(stylist.score([bad[:2], [*bad, bad[0]]])[1], scores[1], atol=1e-5)


def test_complete_is_rank_over_the_catalogue(stylist):
    best = stylist.complete(["blue-0-3", "blue-1-4"], category="Footwear", top=4)
    assert best["item_id"].str.startswith("blue-2").all()
    ranked = stylist.rank(["blue-1-4", "blue-0-3"], best["item_id"][::-1])
    pd.testing.assert_frame_equal(ranked, best, atol=1e-4)


def test_a_new_item_scores_the_same_as_a_guest_and_once_added(stylist, run, shop):
    new = (
        shop / "images/red-2-7.png" if stylist.catalog.backbone else np.float32(stylist.catalog.features[23])
    )
    as_guest = stylist.rank(["red-0-3"], [new, "blue-2-3"])
    assert as_guest["item_id"][1] == "blue-2-3"
    added = Stylist.load(run).add([{"item_id": "new", "photo": new}]).rank(["red-0-3"], ["new", "blue-2-3"])
    np.testing.assert_allclose(as_guest["score"], added["score"], atol=1e-4)


@pytest.mark.parametrize("context", [True, False])
def test_several_guests_score_as_if_added(shop_run, context):
    stylist, rng = Stylist.load(shop_run), np.random.default_rng(0)
    vectors = np.float32(stylist.catalog.features[[23, 23, 24, 70]])
    vectors += 0.01 * rng.standard_normal(vectors.shape, np.float32)  # the first two are look-alikes
    added = Stylist.load(shop_run).add([{"item_id": f"n{n}", "features": v} for n, v in enumerate(vectors)])
    np.testing.assert_allclose(
        stylist.rank([vectors[0], "red-0-3"], [*vectors[1:], "blue-2-3"], context)["score"],
        added.rank(["n0", "red-0-3"], ["n1", "n2", "n3", "blue-2-3"], context)["score"],
        atol=1e-4,
    )


def test_shared_and_separate_candidates_agree(run):
    loaded, rng = Run.load(run), np.random.default_rng(0)
    context, queries = Context(loaded.catalog.groups, len(loaded.catalog)), random_groups(rng, 7, 100)
    scorers = [baseline(loaded.catalog, context) for baseline in baselines(loaded.catalog).values()]
    pool = np.arange(100, 120)
    for scorer in [loaded.model.scorer(loaded.inputs, context), *scorers]:
        np.testing.assert_allclose(
            scorer.search(queries, pool), scorer.score(queries, np.tile(pool, (7, 1))), atol=1e-4
        )


@pytest.mark.parametrize("name", ["ranker", "ranker, sampled", "paper"])
def test_a_seed_decides_the_results(name, shop, tmp_path):
    def weights(folder, seed):
        run = train(shop, tmp_path / folder, *MODELS[name], "trainer.max_steps=8", f"seed={seed}")
        return (run / "state-1/weights.safetensors").read_bytes()

    assert weights("a", 0) == weights("b", 0) != weights("c", 1)


def test_a_shortlist_keeps_the_best(shop_run, monkeypatch):
    stylist = Stylist.load(shop_run)
    full = stylist.complete(["red-0-3"], "Footwear", top=3)
    monkeypatch.setattr(ranker_decoder, "SHORTLIST", 10)
    pd.testing.assert_frame_equal(stylist.complete(["red-0-3"], "Footwear", top=3), full, atol=1e-4)


@pytest.mark.parametrize("links", [False, True])
def test_the_ranker_needs_no_categories_and_takes_links(links, shop, tmp_path):
    folder = shutil.copytree(shop, tmp_path / "shop")
    pd.read_csv(folder / "items.csv")[["item_id"]].to_csv(folder / "items.csv", index=False)
    outfits = pd.read_csv(folder / "outfits.csv")
    if links:
        pairs = outfits.merge(outfits, on="outfit_id").query("item_id_x < item_id_y")
        pairs.set_axis(["outfit", "item_a", "item_b"], axis=1).to_csv(folder / "links.csv", index=False)
        (folder / "outfits.csv").unlink()
    run = train(folder, tmp_path / "run", "trainer.max_steps=40")
    assert (
        pd.read_csv(run / "results.csv").query("model == 'ranker' and metric == 'auc'")["value"].item() > 0.85
    )
    stylist, known = Stylist.load(run), outfits["item_id"][:2].tolist()
    assert stylist.complete(["red-0-3"], top=5)["item_id"].str.startswith("red").all()
    assert stylist.score([known])[0] > 0.5
