"""The default model with no outfits, with a few, and with a new season."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from fastapi.testclient import TestClient

from compat_lit import Stylist
from compat_lit.web.api import stylist_app
from tests.support import COLOURS, command, edit_features, edit_table, train


def with_outfits(shop, folder, outfits):
    """A copy of the shop with these outfits, or with no such file."""
    shutil.copytree(shop, folder, ignore=shutil.ignore_patterns("outfits.csv"))
    if outfits is not None:
        rows = [(number, item) for number, outfit in enumerate(outfits) for item in outfit]
        pd.DataFrame(rows, columns=["outfit_id", "item_id"]).to_csv(folder / "outfits.csv", index=False)
    return folder


def train_on_colours(folder, out):
    settings = ["dataset=catalog", f"dataset.dir={folder}", f"out={out}", "logger=none", "backbone=colour"]
    command("compat_lit.train", *settings)
    return out


def colours(ranking):
    return set(ranking["item_id"].str.partition("-")[0])


THREE = [["red-0-3", "blue-2-3"], ["red-0-4", "blue-2-4"], ["green-0-3", "green-2-3", "green-1-3"]]


@pytest.fixture(scope="module", params=[None, [], THREE], ids=["no file", "only a header", "three"])
def run(request, shop, tmp_path_factory):
    folder = with_outfits(shop, tmp_path_factory.mktemp("few") / "shop", request.param)
    return train_on_colours(folder, folder / "run")


def test_it_suggests_what_looks_alike(run):
    stylist = Stylist.load(run)
    assert colours(stylist.complete("yellow-0-3", "Footwear", top=4)) == {"yellow"}
    assert colours(stylist.complete("yellow-0-3", top=4)) == {"yellow"}
    assert stylist.explain(["yellow-0-3", "yellow-1-3", "green-3-4"]).weakest == "green-3-4"
    assert stylist.explain(["green-3-4", "yellow-0-3", "yellow-1-3"]).pairs["item_a"][0] == "yellow-0-3"


def test_it_gives_no_figure_and_no_probability_and_says_why(run, capsys):
    stylist, outfit = Stylist.load(run), ["red-0-3", "red-1-3"]
    assert np.isnan(stylist.score([outfit])).all()
    assert pd.read_csv(run / "results.csv").empty
    assert "nothing was measured" in (run / "report.html").read_text()

    client = TestClient(stylist_app(stylist))
    assert client.post("/score", json={"outfits": [outfit]}).json() == {"scores": [None]}
    assert client.post("/explain", json={"outfit": outfit}).json()["score"] is None
    assert "how alike the items' photos are" in client.get("/catalogue").json()["basis"]

    command("compat_lit.recommend", f"run={run}", "outfit=[red-0-3,red-1-3]", "action=score", "format=json")
    printed = capsys.readouterr()
    assert json.loads(printed.out) == [{"score": None}] and stylist.basis in printed.err


@pytest.mark.parametrize(
    "words", [["compat_lit.evaluate"], ["compat_lit.evaluate", "folds=4"], ["compat_lit.curve"]]
)
def test_measuring_it_is_refused_in_short(run, words):
    with pytest.raises(SystemExit, match=r"Error: .*outfits"):
        command(*words, f"run={run}")


def test_a_look_votes_for_the_items_that_resemble_its_members(shop, tmp_path):
    """Red tops were worn with blue shoes, but neither the query nor the candidates were."""
    stylist = Stylist.load(train_on_colours(with_outfits(shop, tmp_path / "shop", None), tmp_path / "run"))

    def lead():
        scores = stylist.rank("red-0-5", ["blue-2-5", "green-2-5"]).set_index("item_id")["score"]
        return scores["blue-2-5"] - scores["green-2-5"]

    before = lead()
    stylist.add(outfits=THREE)
    assert abs(before) < 1 and lead() > before + 1


def test_an_update_brings_the_first_looks_and_cannot_lose_them_unasked(shop, tmp_path):
    run = train(with_outfits(shop, tmp_path / "none", None), tmp_path / "run")
    command("compat_lit.update", f"run={run}", f"dataset.dir={with_outfits(shop, tmp_path / 'three', THREE)}")
    assert "3 known outfits" in Stylist.load(run).basis
    with pytest.raises(SystemExit, match="3 of 3 outfits would be removed"):
        command("compat_lit.update", f"run={run}", f"dataset.dir={tmp_path / 'none'}")


def test_another_model_still_needs_outfits(shop, tmp_path):
    with pytest.raises(SystemExit, match="use the default model"):
        train(with_outfits(shop, tmp_path / "shop", THREE), tmp_path / "run", "model=paper")


def test_what_a_category_or_a_season_has_in_common_does_not_count(shop, tmp_path):
    folder = with_outfits(shop, tmp_path / "shop", None)
    edit_table(folder / "items.csv", lambda items: items.assign(product_id=""))
    is_2024 = pd.read_csv(folder / "items.csv")["season"].to_numpy() == 2024
    edit_features(folder / "features.npz", lambda features: features + np.outer(is_2024, np.arange(16) >= 8))
    ranked = {
        centre: Stylist.load(train(folder, tmp_path / centre, f"model.centre={centre}")).rank(
            "red-0-3", ["red-2-4", "blue-2-3", "blue-0-4"]
        )["item_id"][0]
        for centre in ("true", "false")
    }
    assert ranked == {"true": "red-2-4", "false": "blue-2-3"}


def test_the_photo_style_of_a_season_that_an_update_adds_does_not_count(shop, tmp_path):
    whole = shutil.copytree(shop, tmp_path / "whole")
    is_2024 = pd.read_csv(whole / "items.csv")["season"].to_numpy() == 2024
    style = np.outer(is_2024, np.arange(16) >= 8)
    edit_features(whole / "features.npz", lambda features: features + style)
    old = shutil.copytree(whole, tmp_path / "old")
    for name in ("items.csv", "outfits.csv"):
        edit_table(old / name, lambda table: table[table["item_id"].str[-1].astype(int) % 2 == 0])
    run = train(old, tmp_path / "run", "trainer.max_steps=10", "k=0")
    shutil.copy(old / "outfits.csv", whole)
    command("compat_lit.update", f"run={run}", f"dataset.dir={whole}")
    stylist = Stylist.load(run)
    for colour in COLOURS:
        others = [f"{other}-2-3" for other in COLOURS if other != colour]
        assert stylist.rank(f"{colour}-0-3", [*others, f"{colour}-2-4"])["item_id"][0] == f"{colour}-2-4"


def test_the_logger_copes_with_no_results(shop, tmp_path, capsys):
    train(with_outfits(shop, tmp_path / "shop", None), tmp_path / "run", "logger=csv")
    assert "logger failed" not in "".join(capsys.readouterr())
