"""The weekly update, and how it gets along with `Stylist.add`."""

import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from compat_lit import InputError, Stylist
from compat_lit.run import Run
from data_prep.catalog_files import load_catalog
from data_prep.features.backbones import Backbone
from tests.support import command, edit_features, edit_table, files_of, train

OUTFIT = ["red-0-3", "red-1-4"]


def ids(table):
    return table["item_id"].tolist()


@pytest.fixture
def week2(shop, tmp_path):
    return shutil.copytree(shop, tmp_path / "week2", ignore=shutil.ignore_patterns("images"))


@pytest.fixture
def run(features_run, tmp_path):
    return shutil.copytree(features_run, tmp_path / "run")


def update(run, folder, *words):
    command("compat_lit.update", f"run={run}", f"dataset.dir={folder}", *words)


def sell_out(folder, item):
    edit_table(
        folder / "items.csv", lambda t: t.assign(available=t["available"].mask(t["item_id"] == item, "0"))
    )


def on_offer(run):
    return set(Run.load(run).catalog.items.query("available")["item_id"])


def add_to(stylist, item):
    vector = np.float32(stylist.catalog.features[5])
    return stylist.add([{"item_id": item, "features": vector}], [[item, "red-0-3"]])


def test_update_follows_the_folder_and_embeds_only_new_photos(shop, shop_run, tmp_path, monkeypatch, capsys):
    folder, run = shutil.copytree(shop, tmp_path / "shop"), shutil.copytree(shop_run, tmp_path / "run")
    items = pd.read_csv(folder / "items.csv", dtype=str).set_index("item_id").drop("red-2-3")
    items.loc["red-2-4", "available"], items.loc["red-2-2", "available"], items.loc["red-0-5", "season"] = (
        "0",
        "1",
        "2030",
    )
    items.loc["new"] = items.loc["red-2-5"]
    items.iloc[::-1].to_csv(folder / "items.csv")
    Image.new("RGB", (32, 40), "red").save(folder / "images/new.png")
    Image.new("RGB", (32, 40), "navy").save(folder / "images/blue-0-0.png")
    with (folder / "outfits.csv").open("a") as file:
        file.write("fresh,new\nfresh,red-0-3\n")
    loaded, load = [], Backbone.load
    monkeypatch.setattr(Backbone, "load", lambda self, path: loaded.append(path.name) or load(self, path))
    monkeypatch.setenv("COMPAT_LIT_CACHE", str(tmp_path / "empty cache"))

    command("compat_lit.update", f"run={run}", f"dataset.dir={folder}")
    assert sorted(loaded) == ["blue-0-0.png", "new.png"]
    assert capsys.readouterr().out.splitlines()[:6] == [
        "New items: 1 (new)",
        "New photo or features: 1 (blue-0-0)",
        "Changed details: 1 (red-0-5)",
        "Retired or out of stock: 2 (red-2-3, red-2-4)",
        "Back in stock: 1 (red-2-2)",
        "New outfits: 1 (fresh)",
    ]
    offered = set(ids(Stylist.load(run).complete(OUTFIT, "Footwear", top=100)))
    assert {"new", "red-2-2"} <= offered and not {"red-2-3", "red-2-4"} & offered
    for split in ("train", "valid", "test"):
        assert (
            Run.load(run).catalog.split(split).members.tolist()
            == Run.load(shop_run).catalog.split(split).members.tolist()
        )
    command("compat_lit.update", f"run={run}")
    assert "Nothing has changed" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("outfits.csv", lambda table: table[:7], r"23\d of 23\d outfits would be removed"),
        ("items.csv", lambda table: table[:3], "110 of 112 available items would no longer be offered"),
        ("items.csv", lambda table: table.assign(available="0"), "112 of 112 available items"),
        (
            "items.csv",
            lambda table: table.rename(columns={"available": "lager"}),
            "available is missing.* 16 items",
        ),
        ("items.csv", lambda table: table.assign(category=""), "column category is missing or empty"),
        ("items.csv", lambda table: table.drop(columns="season"), "column season is missing"),
        ("features.npz", lambda matrix: 1000 * matrix, "128 items have features on another scale"),
        ("features.npz", lambda matrix: matrix / 1000, "128 items have features on another scale"),
        ("features.npz", lambda matrix: np.r_[1000 * matrix[:1], matrix[1:]], r"1 items .* scale .*red-0-0"),
        (
            "features.npz",
            lambda matrix: matrix[:, ::-1],
            "128 of 128 items would get features unlike their own",
        ),
        ("features.npz", lambda matrix: matrix[::-1], "128 of 128 items would get features unlike their own"),
    ],
)
def test_a_loss_is_refused_with_its_counts_unless_forced(run, week2, name, change, message):
    (edit_table if name.endswith("csv") else edit_features)(week2 / name, change)
    before = files_of(run)
    with pytest.raises(SystemExit, match=message):
        update(run, week2)
    assert files_of(run) == before
    update(run, week2, "force=true")
    assert files_of(run) != before


def test_an_ordinary_week_passes(run, week2):
    edit_table(week2 / "items.csv", lambda table: table[:-20].assign(available="1", fabric="wool"))
    edit_table(week2 / "outfits.csv", lambda table: table[:-100])
    edit_features(week2 / "features.npz", lambda matrix: matrix + 0.01)
    update(run, week2)
    assert len(on_offer(run)) == 108


def test_a_dry_run_tells_and_writes_nothing(run, week2, capsys):
    sell_out(week2, "red-0-3")
    before = files_of(run)
    update(run, week2, "dry_run=true")
    assert "Retired or out of stock: 1 (red-0-3)" in capsys.readouterr().out and files_of(run) == before


def test_outfits_that_come_back_give_the_old_results(run, week2, shop, tmp_path):
    edit_table(week2 / "outfits.csv", lambda table: table[:3])
    update(run, week2, "force=true")
    with pytest.raises(SystemExit, match="no outfits in the test split"):
        command("compat_lit.evaluate", f"run={run}", "logger=none")
    update(run, shop)
    command("compat_lit.evaluate", f"run={run}", f"out={tmp_path / 'again'}", "logger=none")
    assert (tmp_path / "again/results.csv").read_text() == (run / "results.csv").read_text()


def test_undo_takes_back_the_last_update_that_changed_anything(run, week2, features_run):
    sell_out(week2, "red-0-3")
    update(run, week2)
    update(run, week2)
    add_to(Stylist.load(run), "mine").save(run, overwrite=True)
    command("compat_lit.update", f"run={run}", "undo=true")
    assert on_offer(run) == on_offer(features_run) | {"mine"}
    assert Run.load(run).settings == Run.load(features_run).settings
    with pytest.raises(SystemExit, match="no update to undo"):
        command("compat_lit.update", f"run={run}", "undo=true")
    with pytest.raises(SystemExit, match="takes neither"):
        update(run, week2, "undo=true")


def test_an_update_and_a_save_keep_each_others_work(run, week2):
    early, late = add_to(Stylist.load(run), "early"), add_to(Stylist.load(run), "late")
    early.save(run, overwrite=True)
    sell_out(week2, "red-1-4")
    update(run, week2)
    late.save(run, overwrite=True)
    assert {"early", "late"} <= on_offer(run) and "red-1-4" not in on_offer(run)
    assert all(len(Stylist.load(run).support(["red-0-3"], item)) == 1 for item in ("early", "late"))


def test_a_save_does_not_take_back_a_new_training(run, shop):
    stylist = add_to(Stylist.load(run), "mine")
    train(shop, run, "overwrite=true", "trainer.max_steps=1", "label=newer")
    stylist.save(run, overwrite=True)
    assert Run.load(run).settings["label"] == "newer" and "mine" in on_offer(run)


def test_two_different_items_cannot_be_saved_under_one_id(run):
    other = Stylist.load(run)
    add_to(Stylist.load(run), "mine").save(run, overwrite=True)
    other.add([{"item_id": "mine", "features": other.catalog.features[9]}])
    with pytest.raises(InputError, match="Another item 'mine' was added"):
        other.save(run, overwrite=True)


def test_another_folder_brings_its_own_features(run, week2, capsys):
    edit_features(week2 / "features.npz", lambda matrix: np.r_[matrix[1:2], matrix[1:]])
    update(run, week2)
    assert "New photo or features: 1 (red-0-0)" in capsys.readouterr().out


def test_a_reader_whose_state_is_replaced_gets_the_next_one(run, monkeypatch):
    writer = add_to(Stylist.load(run), "mine")

    def load_after_a_save(state):
        monkeypatch.undo()
        writer.save(run, overwrite=True)
        return load_catalog(state)

    monkeypatch.setattr("compat_lit.run.load_catalog", load_after_a_save)
    assert "mine" in Stylist.load(run).catalog.ids


def test_undo_keeps_an_added_outfit_that_the_folder_has_taken_over(run, week2):
    sell_out(week2, "red-0-3")
    update(run, week2)
    Stylist.load(run).add(outfits=[["red-0-7", "blue-1-7"]]).save(run, overwrite=True)
    with (week2 / "outfits.csv").open("a") as file:
        file.write("mine,red-0-7\nmine,blue-1-7\n")
    update(run, week2)
    command("compat_lit.update", f"run={run}", "undo=true")
    assert len(Stylist.load(run).support(["red-0-7"], "blue-1-7")) == 1
