"""One suite for every model, on a shop where items go together if their ids name the same colour."""

import shutil

import numpy as np
import pandas as pd
import pytest

from compat_lit import Stylist
from compat_lit.graph.context import Context
from compat_lit.models.baselines import baselines
from compat_lit.models.ranker import scorer as ranker_scorer
from compat_lit.run import Run
from tests.support import COLOURS, command, random_groups, train, write_contrast_shop

PAPER = [
    "model=paper",
    "model.hidden=[32,32]",
    "model.dropout=0.1",
    "model.training.lr=0.01",
    "trainer.max_steps=120",
]
LAYERS = {
    "attention": ["model.layer._target_=tests.attention.Attention", "+model.layer.heat=2"],
    "GATConv": ["model.layer._target_=dgl.nn.GATConv", "+model.layer.num_heads=2"],
    "SAGEConv": ["model.layer._target_=dgl.nn.SAGEConv"],
    "GraphConv": ["model.layer._target_=dgl.nn.GraphConv"],
}
MODELS = {
    "ranker": ["trainer.max_steps=40"],
    "ranker, sampled": [
        "trainer.max_steps=40",
        "model.training.sample_neighbours=true",
        "trainer.precision=32",
    ],
    "ranker, no look-alikes": ["trainer.max_steps=40", "model.lookalikes=0"],
    "ranker, no layers": ["trainer.max_steps=40", "model.layers=0"],
    **{f"ranker, {name}": ["trainer.max_steps=40", *words] for name, words in LAYERS.items()},
    **{f"paper, {name}": [*PAPER, *words] for name, words in LAYERS.items()},
    "paper": PAPER,
    "paper, sampled": [*PAPER, "model.training.batch_size=256", "trainer.precision=32"],
    "paper, depth 2": [*PAPER, "model.depth=2"],
    "paper, no context": [*PAPER[1:], "model=paper_no_context", "trainer.max_steps=400"],
    "transformer": [
        "model=transformer",
        "model.width=32",
        "model.training.batch_size=256",
        "model.training.lr=0.01",
        "trainer.max_steps=250",
    ],
    "siamese, frozen": ["model=siamese_frozen", "trainer.max_steps=400", "model.training.lr=0.1"],
    "siamese": ["model=siamese", "trainer.max_steps=100", "model.training.check_triplets=64"],
}


@pytest.fixture(scope="module")
def contrast_shop(tmp_path_factory):
    return write_contrast_shop(tmp_path_factory.mktemp("data") / "shop")


@pytest.fixture(scope="module", params=MODELS)
def name(request):
    return request.param


@pytest.fixture(scope="module")
def folder(name, shop, contrast_shop):
    """The tiny backbone has no pretrained weights, and would need thousands of steps for the contrasts."""
    return shop if name == "siamese" else contrast_shop


@pytest.fixture(scope="module")
def run(name, folder, tmp_path_factory):
    return train(folder, tmp_path_factory.mktemp("run"), *MODELS[name], photos=name == "siamese")


@pytest.fixture(scope="module")
def stylist(run):
    return Stylist.load(run)


def style_precision(score):
    """Of the eight shoes that `score(top, shoes)` ranks first for a top, the share in its style."""
    tops, shoes = ([f"{style}-{category}-{n}" for style in COLOURS for n in range(8)] for category in (0, 2))
    found = [(top, item) for top in tops for item in score(top, shoes)["item_id"][:8]]
    return np.mean([top.split("-")[0] == item.split("-")[0] for top, item in found])


def test_it_learns_what_goes_together_though_it_looks_different(stylist):
    assert style_precision(stylist.rank) > 0.75


@pytest.mark.parametrize("model", ["ranker", "paper", "siamese, frozen"])
def test_neither_an_untrained_model_nor_the_cosine_does(model, contrast_shop, tmp_path):
    run = train(contrast_shop, tmp_path, *MODELS[model], "trainer.max_steps=0", "k=0")
    assert style_precision(Stylist.load(run).rank) < 0.5
    cosine = pd.read_csv(run / "results.csv").query("model == 'cosine' and task == 'fitb' and slice == 'all'")
    assert cosine["value"].item() < 0.25


def test_embeddings_are_by_id_and_follow_the_known_outfits(name, run):
    stylist = Stylist.load(run)
    before = stylist.embeddings()
    assert before.index.name == "item_id" and list(before.index) == list(stylist.catalog.ids)
    moved = (stylist.add(outfits=[["red-0-7", "blue-1-7"]]).embeddings() - before).abs().max(axis="columns")
    has_context = not any(word in name for word in ("siamese", "transformer", "no context"))
    assert (moved[["red-0-7", "blue-1-7"]].min() > max(1e-3, moved.median())) == has_context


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
    best = stylist.complete(
        ["blue-0-3", "blue-1-4"], category="Footwear", top=4, block=[f"{c}-2-7" for c in COLOURS]
    )
    assert best["item_id"].str.startswith("blue-2").all()
    ranked = stylist.rank(["blue-1-4", "blue-0-3"], best["item_id"][::-1])
    pd.testing.assert_frame_equal(ranked, best, atol=1e-4)


def test_a_new_item_scores_the_same_in_one_call_and_once_added(stylist, run, folder):
    new = (
        folder / "images/red-2-7.png"
        if stylist.catalog.backbone
        else np.float32(stylist.catalog.features[23])
    )
    as_new = stylist.rank(["red-0-3"], [new, "blue-2-3"])
    assert as_new["item_id"][1] == "blue-2-3"
    added = Stylist.load(run).add([{"item_id": "new", "photo": new}]).rank(["red-0-3"], ["new", "blue-2-3"])
    np.testing.assert_allclose(as_new["score"], added["score"], atol=1e-4)


@pytest.mark.parametrize("context", [True, False])
def test_several_new_items_score_as_if_added(shop_run, context):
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
    scorers = [baseline(context) for baseline in baselines(loaded.catalog).values()]
    pool = np.arange(100, 120)
    for scorer in [loaded.model.scorer(loaded.inputs, context), *scorers]:
        np.testing.assert_allclose(
            scorer.search(queries, pool), scorer.score(queries, np.tile(pool, (7, 1))), atol=1e-4
        )


@pytest.mark.parametrize("model", ["ranker", "ranker, sampled", "paper"])
def test_a_seed_decides_the_results(model, shop, tmp_path):
    def weights(folder, seed):
        run = train(shop, tmp_path / folder, *MODELS[model], "trainer.max_steps=8", f"seed={seed}")
        return (run / "state-1/weights.safetensors").read_bytes()

    assert weights("a", 0) == weights("b", 0) != weights("c", 1)


def test_a_shortlist_keeps_the_best(shop_run, monkeypatch):
    stylist = Stylist.load(shop_run)
    full = stylist.complete(["red-0-3"], "Footwear", top=3)
    monkeypatch.setattr(ranker_scorer, "SHORTLIST", 10)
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
