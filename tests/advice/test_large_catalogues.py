"""What keeps a call's cost apart from the catalogue's size, against the slow and obvious ways."""

import gc
import subprocess
import sys
import weakref
from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
import torch

from compat_lit import Stylist
from compat_lit.advice import encoded, live
from compat_lit.advice.encoded import EncodedCatalog
from compat_lit.graph.context import Context
from compat_lit.models import rows
from compat_lit.models.ranker import network, scorer, walks
from compat_lit.models.rows import take_rows
from compat_lit.run import Run
from data_prep import matrix
from data_prep.groups import Groups
from tests.support import train, write_shop


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Its 2,400 items count as many here, and few of them are in an outfit."""
    shop = write_shop(tmp_path_factory.mktemp("large") / "shop", per_kind=150, outfits=150, photos=False)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(network, "INDEXED_ABOVE", 1000)
        return train(
            shop, shop.parent / "run", "trainer.max_steps=20", "model.width=16", "model.lookalikes=3"
        )


@pytest.fixture
def run(folder, monkeypatch):
    for name, value in (("EXACT_UP_TO", 100), ("INDEXED_SHORTLIST", 128), ("PARTNERS", 64)):
        monkeypatch.setattr(scorer, name, value)
    for name, value in (("EXACT_LIKENESS_UP_TO", 100), ("LIKENESS_SHORTLIST", 48)):
        monkeypatch.setattr(encoded, name, value)
    return Run.load(folder)


def assert_is_as_if_encoded_whole(encoding, model, inputs):
    context = Context(encoding.context.outfits, encoding.context.size)
    with torch.no_grad():
        torch.testing.assert_close(
            take_rows(encoding.vectors, np.arange(context.size)),
            model.encode(inputs, context),
            atol=1e-4,
            rtol=0,
        )


def test_a_stored_encoding_is_the_one_that_would_be_computed(run):
    assert run.encoding.index is not None
    assert_is_as_if_encoded_whole(run.encoding, run.model, run.inputs)


def test_a_plain_call_imports_nothing_that_encodes_or_trains(folder):
    script = (
        f"import sys, compat_lit; compat_lit.Stylist.load({str(folder)!r}).complete('red-0-3');"
        "sys.exit(' '.join({'dgl', 'pytorch_lightning', 'timm'} & set(sys.modules)) or 0)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("at_once", [0, 50_000])
def test_own_outfits_and_new_items_encode_a_neighbourhood_to_the_same_effect(run, monkeypatch, at_once):
    monkeypatch.setattr(rows, "FEW_ROWS", at_once)
    new = np.float32(run.catalog.features[7]) + 0.01
    worn = run.catalog.ids[run.catalog.groups[0][0]]
    encoding = EncodedCatalog(run).request([[new]], [[worn, "blue-1-149", new], ["red-2-9", worn]]).encoding
    assert np.count_nonzero(encoding.vectors.places) < len(run.catalog) / 2
    assert_is_as_if_encoded_whole(encoding, run.model, {k: np.asarray(t) for k, t in encoding.inputs.items()})


@pytest.mark.parametrize("most_unused", [-50_000, 50_000])
def test_approvals_withdrawals_and_additions_equal_starting_afresh(run, monkeypatch, most_unused):
    monkeypatch.setattr(rows, "MOST_UNUSED", most_unused)
    stylist, rng = Stylist(run), np.random.default_rng(0)
    decisions = [stylist.decide("approve", rng.choice(run.catalog.ids, 3, replace=False)) for _ in range(3)]
    stylist.withdraw(decisions[1])
    stylist.decide("approve", [stylist.decisions()["items"][0][0], "yellow-3-9"])
    for _ in range(2):
        live = stylist._encoded.run
        afresh = (
            live.model.featurize(live.catalog, among=None)
            if len(live.catalog) == len(run.catalog)
            else live.inputs
        )
        for name in ("knn_weight", "resemblance"):
            np.testing.assert_allclose(live.inputs[name], afresh[name], atol=1e-4)
        assert_is_as_if_encoded_whole(live.encoding, live.model, afresh)
        name = f"new-{len(live.catalog)}"
        item = {"item_id": name, "features": run.catalog.features[300], "category": "Footwear"}
        stylist.add([item], [[name, "red-0-3"]])
    assert name in stylist.complete("red-0-3", "Footwear", 40)["item_id"].tolist()


@pytest.mark.parametrize(
    "options",
    [
        {"category": "Footwear"},
        {"category": "Tops", "block": [f"red-0-{n}" for n in range(0, 150, 2)]},
        {"where": {"season": "2024"}},
    ],
)
def test_the_index_finds_the_exact_top_ten(run, options):
    indexed, exact, found = Stylist(run), Stylist(replace(run)), []
    assert exact._encoded.run.encoding.index is None
    filters = {name: value for name, value in options.items() if name != "category"}
    for item in run.catalog.ids[150:300:10]:
        for ask in (
            lambda own, i=item: own.complete(i, **options),
            lambda own, i=item: own.similar(i, **filters),
        ):
            ours, right = (ask(own).set_index("item_id")["score"] for own in (indexed, exact))
            found.extend(right.index.isin(ours.index))
            assert len(ours) == 10 and np.allclose(*ours.align(right, "inner"), atol=1e-4)
    assert np.mean(found) >= 0.98


def test_long_answers_and_exports_through_the_index_agree_with_short_ones(run, tmp_path):
    stylist = Stylist(run)
    longest = stylist.complete("red-0-3", "Footwear", 200, rules=False)["item_id"]
    assert longest.is_unique and len(longest) == 200
    assert longest[:10].tolist() == stylist.complete("red-0-3", "Footwear", rules=False)["item_id"].tolist()
    stylist.export(tmp_path / "all.parquet", 5, "Footwear")
    exported = pd.read_parquet(tmp_path / "all.parquet").groupby("item_id")["suggestion"].agg(list)
    for item in run.catalog.ids[::301]:
        assert exported[item] == stylist.complete(item, "Footwear", 5)["item_id"].tolist()


def test_a_partner_that_looks_unlike_the_query_is_still_scored(run):
    anchor, odd = run.catalog.ids.get_indexer(["red-0-3", "blue-2-9"])
    encoding = EncodedCatalog(run).request([], [["red-0-3", "blue-2-9"]]).encoding
    pool = np.flatnonzero(run.catalog.items["category"] == "Footwear")
    for own, is_found in ((run.encoding, False), (encoding, True)):
        candidates, _ = own.scorer.retrieve(Groups.from_lists([[anchor]]), pool, 10, own)
        assert (odd in candidates) == is_found


def test_the_walks_shortlist_has_partners_and_what_looks_like_them(run):
    encoding, query = run.encoding, Groups.from_lists([run.catalog.groups[0][:2]])
    nodes = np.arange(len(run.catalog))
    features = encoding.scorer.pair_features(query, nodes[None])[0][0]
    is_in_pool = ~np.isin(nodes, query.members) & (nodes % 2 == 0)
    marked = (
        features[:, [walks.CHANCE, walks.KNN_CHANCE, walks.MARKS, walks.MARKS + 2]].any(axis=1) & is_in_pool
    )
    others, with_partners = nodes[None, 1::2], encoding.scorer.pair_features.with_partners
    (found,) = with_partners(query, others, nodes[is_in_pool], others.size, encoding)
    assert marked.sum() > 20 and set(nodes[marked]) <= set(found) - set(others[0]) <= set(nodes[is_in_pool])
    (few,) = with_partners(query, others, nodes[is_in_pool], 5, encoding)
    assert np.array_equal(few[:-5], others[0, :-5]) and len(set(few[-5:])) == 5 and marked[few[-5:]].all()
    (again,) = with_partners(query, few[None, ::-1], nodes[is_in_pool], 5, encoding)
    assert sorted(again) == sorted(few)


def test_what_looks_like_an_approved_partner_is_on_the_shortlist(run):
    """The partner was in no outfit, so it was no item's look-alike when the run was loaded."""
    stylist, is_shoe = Stylist(run), (run.catalog.items["category"] == "Footwear").to_numpy()
    stylist.complete("red-0-3", "Footwear")
    anchor = run.catalog.row_of("red-0-3")
    odd = np.flatnonzero(run.catalog.ids.str.startswith("blue") & is_shoe & ~run.inputs["eligible"])[0]
    stylist.decide("approve", run.catalog.ids[[anchor, odd]])
    encoding = stylist._encoded.run.encoding
    look_alikes = np.flatnonzero((encoding.inputs["knn_index"] == odd).any(axis=1))
    candidates, _ = encoding.scorer.retrieve(
        Groups.from_lists([[anchor]]), np.flatnonzero(is_shoe), 10, encoding
    )
    assert len(look_alikes) > 3 and np.isin(look_alikes, candidates).all()


def test_an_item_with_its_first_outfit_is_scored_until_a_save_indexes_it(run, monkeypatch, tmp_path):
    shoes = np.flatnonzero(run.catalog.items["category"] == "Footwear")
    query, unworn = (
        Groups.from_lists([[run.catalog.row_of("red-0-3")]]),
        shoes[~run.inputs["eligible"][shoes]],
    )
    odd = np.setdiff1d(unworn, run.encoding.scorer.retrieve(query, shoes, 10, run.encoding)[0])[0]
    item = {"item_id": "new", "features": run.catalog.features[0]}
    stylist = Stylist(run).add([item], [["new", run.catalog.ids[odd]]])
    encoding = stylist._encoded.run.encoding
    assert encoding.overlooked.tolist() == [odd, len(run.catalog)]
    assert odd in encoding.scorer.retrieve(query, shoes, 10, encoding)[0]

    monkeypatch.setattr(network, "INDEXED_ABOVE", 1000)
    stylist.save(tmp_path / "saved")
    assert len(Run.load(tmp_path / "saved").encoding.index.parts) == len(run.catalog) + 1


def test_what_was_bought_with_the_query_is_on_the_shortlist(run):
    anchor, odd = run.catalog.ids.get_indexer(["red-0-3", "blue-2-9"])
    catalog = replace(run.catalog, baskets=Groups.from_lists([[anchor, odd], [5, 6]] * 9))
    encoding = run.model.encoding(run.model.featurize(catalog), run.encoding.context)
    pool, queries = (
        np.flatnonzero(catalog.items["category"] == "Footwear"),
        Groups.from_lists([[7, anchor], [7]]),
    )
    candidates, _ = encoding.scorer.retrieve(queries, pool, 10, replace(encoding, index=run.encoding.index))
    assert [odd in row for row in candidates] == [True, False]


def test_what_a_call_or_a_reload_leaves_is_freed_without_the_garbage_collector(folder):
    gc.disable()
    try:
        stylist = Stylist.load(folder)
        stylist.complete("red-0-3")
        request = stylist._encoded.request([], [["red-0-3", "blue-2-9"]])
        left = [weakref.ref(own) for own in (request.context, stylist._encoded.run.encoding, stylist.catalog)]
        del request, stylist
        assert [reference() for reference in left] == [None] * 3
    finally:
        gc.enable()


def test_an_add_that_is_interrupted_leaves_the_bans_and_the_stock_in_force(run, monkeypatch):
    stylist = Stylist(run)
    banned, sold_out = stylist.complete("red-0-3", "Footwear", 2)["item_id"]
    stylist.decide("ban", ["red-0-3", banned])
    stylist.set_stock({sold_out: False})
    before = stylist.complete("red-0-3", "Footwear")
    monkeypatch.setattr(live, "with_approved", Mock(side_effect=KeyboardInterrupt))
    with pytest.raises(KeyboardInterrupt):
        stylist.add([{"item_id": "new", "features": run.catalog.features[0]}])
    assert stylist.complete("red-0-3", "Footwear").equals(before) and stylist.catalog is run.catalog


def test_an_added_column_brings_its_rules(run):
    kinds = {"his": ("Tops", "male"), "hers": ("Footwear", "female")}
    stylist = Stylist(run).add(
        {"item_id": name, "features": run.catalog.features[0], "category": category, "gender": gender}
        for name, (category, gender) in kinds.items()
    )
    assert stylist.rules.keep_to == ["gender"] and stylist.complete("his", allow=["hers"]).empty


def test_added_items_copy_none_of_the_large_tables(run):
    own, stylist = run.catalog.features, Stylist(run)
    for row in (3, 4):
        stylist.add([{"item_id": f"new-{row}", "features": own[row]}])
    features = stylist.catalog.features
    assert matrix.stored_part(features) is own and np.array_equal(features, np.vstack([own, own[3:5]]))
    assert matrix.stored_part(stylist._encoded.run.inputs["visual"]) is run.inputs["visual"]


@pytest.mark.parametrize(
    "key",
    [
        2,
        6,
        -1,
        [],
        slice(3, None),
        slice(None, 0),
        [6, 0, 5],
        np.array([[1, 6], [5, 5]]),
        np.arange(7) % 2 == 0,
    ],
)
def test_a_stacked_matrix_reads_like_the_joined_one(key):
    known, new = np.arange(15, dtype=np.float16).reshape(5, 3), np.full((2, 3), [[0.1], [0.2]], np.float32)
    stacked, joined = matrix.with_more_rows(known, new), np.vstack([known, new])
    np.testing.assert_array_equal(stacked[key], joined[key], strict=True)
    np.testing.assert_array_equal(stacked[key, 1:], joined[key, 1:], strict=True)
    np.testing.assert_array_equal(matrix.with_more_rows(known[:, 0], new[:, 0])[key], joined[:, 0][key])


@pytest.mark.parametrize("key", [7, -8, np.ones(6, bool)])
def test_a_stacked_matrix_refuses_rows_that_it_lacks(key):
    with pytest.raises(IndexError):
        matrix.with_more_rows(np.zeros((5, 3)), np.ones((2, 3)))[key]
