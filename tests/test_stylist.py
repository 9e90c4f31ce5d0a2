import json

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from compat_lit import InputError, Stylist
from compat_lit.advice.scene import New
from compat_lit.models.ranker import scorer as ranker_scorer
from tests.support import CATEGORIES, command, train

OUTFIT = ["red-0-3", "red-1-4"]


@pytest.fixture(scope="module")
def stylist(shop_run):
    return Stylist.load(shop_run)


def ids(table):
    return table["item_id"].tolist()


def assert_sellable(stylist, query, suggestions):
    """Available, and no product twice among the query and the suggestions."""
    items = stylist.catalog.items.set_index("item_id")
    assert items.loc[suggestions, "available"].all()
    products = [items.loc[item, "product_id"] or item for item in [*query, *suggestions]]
    assert len(set(products)) == len(products)


def test_complete_offers_each_sellable_product_once(stylist):
    found = stylist.complete(["red-0-0"], "Tops", top=1000)
    assert_sellable(stylist, ["red-0-0"], ids(found))
    assert len(found) == 4 * 6 - 1 and found["score"].is_monotonic_decreasing
    assert ids(stylist.complete(["red-0-0"], "Tops", top=7)) == ids(found)[:7]


def test_filters(stylist):
    assert all(
        int(item[-1]) % 2 for item in ids(stylist.complete(OUTFIT, "Footwear", where={"Season": 2024}))
    )
    assert all(int(item[-1]) % 2 for item in ids(stylist.complete(OUTFIT[:1], "Footwear", match=["season"])))
    assert ids(stylist.complete(OUTFIT, allow=["blue-2-3", "red-2-3", "red-2-2"])) == ["red-2-3", "blue-2-3"]
    best = ids(stylist.complete(OUTFIT, "Footwear", top=1))
    assert best[0] not in ids(stylist.complete(OUTFIT, "Footwear", block=best))
    assert stylist.complete(OUTFIT, allow=[]).empty


def test_with_no_category_it_fills_what_is_lacking(stylist):
    assert sorted(item[:5] for item in ids(stylist.complete(OUTFIT, top=4))) == ["red-2"] * 2 + ["red-3"] * 2
    assert list(stylist.suggest(OUTFIT)) == CATEGORIES[2:]


def test_looks_are_whole_distinct_and_of_one_colour(stylist):
    looks = stylist.looks("green-1-0", count=3)
    assert len(looks) == 3 and looks["score"].min() > 0.5
    for anchor, *rest in looks["items"]:
        assert anchor == "green-1-0" and sorted(item[:7] for item in rest) in (
            ["green-0", "green-2"],
            ["green-0", "green-2", "green-3"],
        )
        assert_sellable(stylist, [anchor], rest)
    assert looks["items"].explode().value_counts().iloc[1] == 1


def test_explain_names_the_odd_one_out(stylist):
    why = stylist.explain([*OUTFIT, "blue-2-3", "red-3-5"], top=3)
    assert why.weakest == "blue-2-3" and all(item.startswith("red-2") for item in ids(why.replacements))
    assert len(why.pairs) == 6 and "blue-2-3" not in why.pairs.head(3).to_numpy()


def test_support_lists_known_outfits_with_the_most_shared_first(stylist, shop):
    *outfit, last = pd.read_csv(shop / "outfits.csv").query("outfit_id == 'o1'")["item_id"]
    support = stylist.support(outfit, last)
    assert support["shared"][0] == len(outfit) and all(last in items for items in support["items"])


def test_own_outfits_move_the_ranking_for_one_call_only(stylist):
    def score(**options):
        return stylist.rank(OUTFIT, ["blue-2-7", "green-2-7"], **options).set_index("item_id")["score"]

    before = score()
    for colour in ("blue", "green"):
        assert (
            score(context=[[*OUTFIT, f"{colour}-2-7", f"red-3-{n}"] for n in range(5)]).idxmax()
            == f"{colour}-2-7"
        )
    pd.testing.assert_series_equal(score(), before)
    assert not score(context=False).equals(before)


def test_added_items_and_outfits_count_and_survive_saving(shop_run, shop, tmp_path):
    stylist = Stylist.load(shop_run).add(
        [{"item_id": "007", "photo": shop / "images/blue-2-7.png", "category": "Footwear"}]
    )
    before = stylist.rank(OUTFIT, ["007"])["score"][0]
    after = stylist.add(outfits=[[*OUTFIT, "007", f"red-3-{n}"] for n in range(5)]).rank(OUTFIT, ["007"])
    assert after["score"][0] > before
    stylist.save(tmp_path / "more")
    pd.testing.assert_frame_equal(Stylist.load(tmp_path / "more").rank(OUTFIT, ["007"]), after)
    with pytest.raises(InputError, match="already exists"):
        stylist.save(tmp_path / "more")
    with pytest.raises(InputError, match="already has an item 007"):
        stylist.add([{"item_id": "007", "photo": shop / "images/blue-2-7.png"}])


def test_a_photo_may_come_in_any_form(stylist, shop):
    path = shop / "images/yellow-0-7.png"
    with path.open("rb") as file:
        found = [
            stylist.complete([photo], "Footwear", 3)
            for photo in (path, str(path), path.read_bytes(), file, Image.open(path))
        ]
    assert all(table.equals(found[0]) for table in found) and all(
        i.startswith("yellow") for i in ids(found[0])
    )


def test_a_run_on_supplied_features_refuses_photos(shop, tmp_path):
    stylist = Stylist.load(train(shop, tmp_path / "run", "trainer.max_steps=1"))
    with pytest.raises(InputError, match="supplied features"):
        stylist.complete([shop / "images/red-0-0.png"])
    with pytest.raises(InputError, match="16 finite numbers"):
        stylist.complete([np.ones(15)])


def test_edge_cases_and_errors(stylist):
    popularity = pd.Series(np.bincount(stylist.catalog.groups.members, minlength=128), stylist.catalog.ids)
    most_used = stylist.complete([], "Tops")
    assert most_used["score"].tolist() == popularity[ids(most_used)].tolist()
    assert stylist.score([]).shape == (0,) and stylist.rank(OUTFIT, OUTFIT).empty
    for call, message in [
        (lambda: stylist.score([["red-0-3", "red-0-3"]]), "two different items"),
        (lambda: stylist.complete(["Red-0-33"]), "Nearest: red-0-3"),
        (lambda: stylist.complete(OUTFIT, "footware"), "Nearest: Footwear"),
        (lambda: stylist.complete(OUTFIT, match=["saison"]), "Nearest: season"),
        (lambda: stylist.complete(OUTFIT, top=0), "1 or more"),
        (lambda: stylist.complete(["gone.jpg"]), "gone.jpg does not exist"),
        (lambda: stylist.score([stylist.catalog.ids]), "limit is 100"),
    ]:
        with pytest.raises(InputError, match=message):
            call()


@pytest.mark.parametrize("name", ["all.csv", "all.parquet"])
def test_an_export_is_complete_for_every_item_and_serves_as_a_baseline(stylist, shop_run, tmp_path, name):
    command("compat_lit.recommend", f"run={shop_run}", f"export={tmp_path / name}", "top=5", "match=[season]")
    table = (pd.read_csv if name.endswith("csv") else pd.read_parquet)(tmp_path / name)
    assert table["item_id"].nunique() == 128
    for (item, category), rows in list(table.groupby(["item_id", "category"]))[::37]:
        assert rows["suggestion"].tolist() == ids(stylist.complete([item], category, 5, match=["season"]))
        assert rows["rank"].tolist() == [1, 2, 3, 4, 5]
    command(
        "compat_lit.evaluate",
        f"run={shop_run}",
        f"baseline={tmp_path / name}",
        f"out={tmp_path}",
        "logger=none",
    )
    assert (
        pd.read_csv(tmp_path / "results.csv").query("model == @name and metric == 'auc'")["value"].item()
        > 0.7
    )


def test_the_command_line_gives_the_same_as_python(stylist, shop_run, capsys):
    command(
        "compat_lit.recommend",
        f"run={shop_run}",
        "outfit=[red-0-3, red-1-4]",
        "category=Wallets & cases",
        "format=json",
    )
    assert [row["item_id"] for row in json.loads(capsys.readouterr().out)] == ids(
        stylist.complete(OUTFIT, CATEGORIES[3])
    )
    for action in ("rank", "score", "explain", "looks", "support"):
        command(
            "compat_lit.recommend",
            f"run={shop_run}",
            "outfit=[red-0-3,red-1-4]",
            "candidates=[red-2-3]" if action in ("rank", "support") else "candidates=[]",
            f"action={action}",
        )
        assert ("shared" if action == "support" else "score") in capsys.readouterr().out


def test_added_records_are_read_like_rows_of_the_items_table(shop_run, shop):
    photo = shop / "images/blue-2-7.png"
    records = [
        {"Item ID": 7, "Photo": photo, " Category": "Footwear ", "available": "no", "Season": 2024},
        {"item_id": " b ", "photo": photo, "features": None, "available": True, "season": None},
        {"item_id": "c", "photo": photo, "available": np.nan, "season": np.float64(2023)},
    ]
    items = Stylist.load(shop_run).add(records).catalog.items
    assert list(items) == list(Stylist.load(shop_run).catalog.items)
    assert items[["item_id", "available", "season"]][-3:].to_numpy().tolist() == [
        ["7", False, "2024"],
        ["b", True, ""],
        ["c", True, "2023"],
    ]
    assert items["category"].iloc[-3] == "Footwear"


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ({"item_id": None}, "row 1: item_id is empty"),
        ({"item_id": np.nan}, "row 1: item_id is empty"),
        ({"available": "maybe"}, "row 1: available 'maybe' is neither"),
        ({"Colour": "red", "colour": "blue"}, "two keys named colour"),
        ({"colour": ["red", "blue"]}, "colour is a list"),
        ({"photo": "a.jpg"}, "either a photo or features"),
        ({"features": np.full(16, 1000.0)}, "Check its scale"),
    ],
)
def test_a_bad_record_is_refused_and_changes_nothing(features_run, record, message):
    stylist = Stylist.load(features_run)
    with pytest.raises(InputError, match=message):
        stylist.add([{"item_id": "new", "features": stylist.catalog.features[0]} | record])
    assert len(stylist.catalog) == 128


@pytest.mark.parametrize("context", [OUTFIT, [OUTFIT[:1]], "red-0-3", None, 0])
def test_a_context_that_would_not_count_is_refused(stylist, context):
    with pytest.raises(InputError, match="list of outfits"):
        stylist.complete(OUTFIT, context=context)


def test_ids_that_can_be_read_only_once_hold_for_every_category(stylist):
    best = [ids(table)[0] for table in stylist.suggest(OUTFIT).values()]
    assert not any(set(best) & set(ids(t)) for t in stylist.suggest(OUTFIT, block=iter(best)).values())


@pytest.mark.parametrize(
    ("words", "unused"),
    [
        (["export=x.csv", "action=explain"], "action"),
        (["export=x.csv", "outfit=[red-0-3]"], "outfit"),
        (["export=x.csv", "context=false"], "context"),
        (["outfit=[red-0-3]", "action=looks", "category=Tops"], "category"),
        (["outfit=[red-0-3]", "action=rank", "candidates=[red-1-3]", "block=[red-1-3]"], "block"),
        (["outfit=[red-0-3]", "candidates=[red-1-3]"], "candidates"),
    ],
)
def test_a_setting_that_would_not_count_is_refused(shop_run, words, unused):
    with pytest.raises(SystemExit, match=f"does not use {unused}"):
        command("compat_lit.recommend", f"run={shop_run}", *words)


def test_one_photo_is_scored_under_each_category_that_it_is_sent_with(stylist, shop):
    outfits = [["red-0-3", New(shop / "images/red-2-7.png", category=name)] for name in CATEGORIES[1:3]]
    apart = [stylist.score([outfit])[0] for outfit in outfits]
    assert abs(apart[0] - apart[1]) > 1e-3 and stylist.score(outfits) == pytest.approx(apart, abs=1e-4)


@pytest.mark.parametrize("outfit", [[], ["red-0-3"], ["blue-2-5"]])
@pytest.mark.parametrize("category", [None, "Footwear", CATEGORIES[::-1]])
def test_a_shorter_answer_is_the_start_of_a_longer_one(stylist, outfit, category, monkeypatch):
    monkeypatch.setattr(ranker_scorer, "SHORTLIST", 10)
    longest = ids(stylist.complete(outfit, category, top=1000))
    for top in (1, 2, 3, 7, 20):
        assert ids(stylist.complete(outfit, category, top)) == longest[:top]


def test_fewer_looks_are_the_first_of_more(stylist):
    most = stylist.looks("green-1-0", count=7)["items"].tolist()
    for count in (1, 2, 4):
        assert stylist.looks("green-1-0", count)["items"].tolist() == most[:count]
