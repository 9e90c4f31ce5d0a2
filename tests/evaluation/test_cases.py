"""The test's shortcuts are closed, and it covers a new range and few looks."""

import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from compat_lit import Stylist
from compat_lit.evaluation.evaluation import Evaluation
from compat_lit.run import Run
from compat_lit.training import resampling
from tests.support import command, edit_table, train

QUICK = ["trainer.max_steps=2", "model.width=8"]


def results(folder, query):
    rows = pd.read_csv(folder / "results.csv").query("variant == 'original'").query(query)
    return rows.set_index("model")["value"]


@pytest.fixture(scope="module")
def noise_run(tmp_path_factory):
    """Every item is in one outfit, and its features are noise. Nothing can be learned."""
    folder, ids = tmp_path_factory.mktemp("noise"), np.arange(6000)
    pd.DataFrame({"item_id": ids, "category": ids % 4}).to_csv(folder / "items.csv", index=False)
    pd.DataFrame({"outfit_id": ids // 4, "item_id": ids}).to_csv(folder / "outfits.csv", index=False)
    np.savez(folder / "features.npz", item_id=ids, features=np.random.default_rng(0).normal(size=(6000, 16)))
    words = ["model.width=16", "model.training.batch_size=512", "trainer.max_steps=60", "k=[all]"]
    return train(folder, folder / "run", *words)


@pytest.mark.parametrize(("metric", "noise"), [("recall@10", 0.025), ("accuracy", 0.06)])
def test_being_new_earns_nothing_on_the_cold_slice(noise_run, metric, noise):
    found = results(noise_run, f"slice == 'cold' and metric == '{metric}'")
    assert found["chance"] == pytest.approx(10 / 300 if metric == "recall@10" else 0.25)
    assert found["blind"] == found["chance"] == pytest.approx(found["ranker"], abs=noise)


def test_the_ranker_does_not_fill_its_suggestions_with_new_items(noise_run):
    stylist, rng = Stylist.load(noise_run), np.random.default_rng(0)
    new = [{"item_id": f"new-{n}", "category": 0, "features": rng.normal(size=16)} for n in range(375)]
    stylist.add(
        [*new, *({"item_id": f"q{n}", "category": 1, "features": rng.normal(size=16)} for n in range(20))]
    )
    for queries in ([[f"q{n}"] for n in range(20)], [[4 * n + 1, 4 * n + 2] for n in range(20)]):
        found = pd.concat(stylist.complete(query, "0") for query in queries)
        assert found["item_id"].str.startswith("new").mean() < 0.4  # they are a fifth of the category


def test_the_order_of_the_rows_changes_no_question(shop, tmp_path):
    folder = shutil.copytree(shop, tmp_path / "shop")
    for name in ("items.csv", "outfits.csv"):
        edit_table(folder / name, lambda table: table.sample(frac=1, random_state=0))
    runs = [
        train(data, tmp_path / name, *QUICK, "k=[3,all]", "label=a")
        for data, name in ((shop, "a"), (folder, "b"))
    ]
    a, b = (
        pd.read_csv(run / "results.csv").query("model != 'ranker' and metric != 'coverage'") for run in runs
    )
    pd.testing.assert_frame_equal(a, b, atol=2e-3)


def test_a_shared_backdrop_is_found_out(shop, features_run, tmp_path):
    folder = shutil.copytree(shop, tmp_path / "shop")
    for path in folder.glob("images/*"):
        photo = Image.open(path)
        photo.paste("white", (0, 0, 32, 8))
        photo.paste("white", (0, 32, 32, 40))
        photo.save(path)
    query = "slice == 'all' and metric == 'accuracy'"
    assert results(features_run, query)["backdrop"] > 0.35
    assert results(train(folder, tmp_path / "white", *QUICK, "k=0"), query)["backdrop"] == 0.25
    shutil.rmtree(folder / "images")
    assert "backdrop" not in results(train(folder, tmp_path / "none", *QUICK, "k=0"), query)


@pytest.mark.parametrize("holdout", ["[season=2024]", "random", "0.4"])
def test_no_item_of_a_new_range_is_learned_from(shop, tmp_path, holdout, capsys):
    run = train(
        shop, tmp_path, *QUICK, f"dataset.holdout={holdout}", "dataset.match=[season]", "cutoffs=[2,3]"
    )
    catalog = Run.load(run).catalog
    known, held = set(catalog.split("train", "valid").members), catalog.items.iloc[catalog.held_out]
    for split in ("valid", "test"):
        assert len(catalog.asked(split)) and not known & set(catalog.asked(split).members)
    if "season" in holdout:
        assert set(held["season"]) == {"2024"} and len(held) == 64
        assert results(run, "slice == 'new_range' and metric == 'recall@2'")["chance"] == 2 / 16
    else:
        assert set(held.query("product_id != ''").groupby("product_id").size()) == {2}
    rows = pd.read_csv(run / "results.csv")
    assert set(rows["slice"]) == {"all", "new_range"} and {"recall@3", "ndcg@2", "ndcg@3"} <= set(
        rows["metric"]
    )
    assert "On a new range" in capsys.readouterr().out
    command("compat_lit.update", f"run={run}")
    assert "Nothing has changed" in capsys.readouterr().out


def test_candidates_of_a_new_range_keep_to_the_matched_attributes(shop, tmp_path):
    def chance(match):
        run = train(
            shop,
            tmp_path / f"run {match}",
            *QUICK,
            "dataset.holdout=0.5",
            f"dataset.match=[{match}]",
            "cutoffs=2",
        )
        return results(run, "slice == 'all' and metric == 'recall@2'")["chance"]

    assert chance("season") > 1.5 * chance("")


@pytest.mark.parametrize(
    ("holdout", "message"),
    [
        ("[saison=2024]", "Nearest: season"),
        ("[season=2025]", "Nearest: 2024"),
        ("2", "unclear"),
        ("[category=Tops]", "none to test"),
    ],
)
def test_an_unusable_range_is_refused(shop, tmp_path, holdout, message):
    with pytest.raises(SystemExit, match=message):
        train(shop, tmp_path, f"dataset.holdout={holdout}")


@pytest.fixture
def trainings(monkeypatch):
    """The outfits of each split in every training that follows."""
    seen, fit = [], resampling.fit

    def watched(catalog, *rest):
        seen.append({name: set(map(tuple, catalog.split(name))) for name in ("train", "valid", "test")})
        return fit(catalog, *rest)

    monkeypatch.setattr(resampling, "fit", watched)
    return seen


def test_cross_validation_tests_every_outfit_once(features_run, tmp_path, trainings, capsys):
    command("compat_lit.evaluate", f"run={features_run}", "folds=3", f"out={tmp_path}", "logger=none")
    outfits = list(map(tuple, Run.load(features_run).catalog.groups))
    assert sorted(outfit for fold in trainings for outfit in fold["test"]) == sorted(outfits)
    assert all(len(fold["train"] | fold["valid"] | fold["test"]) == len(outfits) for fold in trainings)
    pooled, single = (
        pd.read_csv(folder / "details.csv").query("task == 'fitb' and slice == 'all'").iloc[0]
        for folder in (tmp_path, features_run)
    )
    assert pooled["split"] == "3-fold" and pooled["outfits"] == len(outfits)
    assert pooled["high"] - pooled["low"] < (single["high"] - single["low"]) / 2
    assert "To test on every" not in capsys.readouterr().out


def test_tuning_by_cross_validation_or_curve_leaves_the_test_outfits_alone(features_run, trainings):
    run, evaluation = Run.load(features_run), Evaluation(ks=[0], split="valid")
    resampling.cross_validate(run, evaluation, 2)
    resampling.learning_curve(run, evaluation, [30])
    test = set(map(tuple, run.catalog.split("test")))
    assert len(trainings) == 3 and not any(test & outfits for each in trainings for outfits in each.values())


def test_the_learning_curve_trains_on_more_and_more_looks(features_run, tmp_path, trainings, capsys):
    command("compat_lit.curve", f"run={features_run}", f"out={tmp_path}")
    known = [each["train"] | each["valid"] for each in trainings]
    assert known[0] < known[1] < known[2] < known[3] and trainings[0]["test"] == trainings[3]["test"]
    curve = pd.read_csv(tmp_path / "curve.csv").query("model == 'cooccurrence' and metric == 'recall@10'")
    curve = curve.query("slice == 'all' and variant == 'original'")
    assert list(curve["looks"]) == list(map(len, known)) == [0, 10, 30, 100, 212]
    assert curve["value"].iloc[-1] > curve["value"].iloc[0] + 0.2
    assert (
        "With 212 known looks" in capsys.readouterr().out and "<img" in (tmp_path / "curve.html").read_text()
    )


def test_other_data_is_not_tested_on_what_the_run_has_learned_from(shop, features_run, tmp_path):
    def evaluate(*words):
        data = ["dataset=catalog", f"dataset.dir={shop}", f"dataset.features={shop}/features.npz", *words]
        command("compat_lit.evaluate", f"run={features_run}", f"out={tmp_path}", "logger=none", "k=0", *data)

    with pytest.raises(SystemExit, match="not new to it"):
        evaluate("dataset.holdout=[season=2024]")
    with pytest.raises(SystemExit, match="cutoffs= is for retrieval"):
        evaluate("cutoffs=5")
    evaluate("dataset.split_seed=1")
    assert pd.read_csv(tmp_path / "details.csv")["outfits"].max() < 10  # of 24, by chance unseen
