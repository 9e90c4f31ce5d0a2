import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from data_prep.readers.collection import read, read_triplets
from data_prep.runtime.errors import InputError
from data_prep.tables import write_table

IDS = pd.Index(["007", "7", "NA"])


def written(folder, text, name="table.csv"):
    (folder / name).write_text(text, encoding="utf-8")
    return folder / name


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("anchor,near,far,votes_near,votes_far\n007,7,NA,3,1\n", None),
        ("\ufeff Far ;ANCHOR;Near;Votes Near;votes_far;note\r\n\r\nNA; 007;7;3,0;1;x\r\n", None),
        ("ref\tnear\tfar\tyes\tvotes_far\n007\t7\tNA\t3\t1\n", {"anchor": "Ref", "votes_near": "yes"}),
    ],
)
def test_triplets_as_people_save_them(tmp_path, text, columns):
    rows, votes = read_triplets(written(tmp_path, text), IDS, columns)
    assert (rows.tolist(), votes.tolist()) == ([[0, 1, 2]], [[3, 1]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("anchor,near,far\n07,7,NA", "row 2: anchor '07' is not among"),
        ("anchor,near,far\n007,7,7", "also the near item"),
        ("anchor,near,far,votes_near\n007,7,NA,1", "only one of"),
        ("anchor,near,far,votes_near,votes_far\n007,7,NA,1.000,0", "not a count"),
        ("anchor,near,far\n", "no triplets"),
    ],
)
def test_bad_triplets_are_named(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_triplets(written(tmp_path, text), IDS)


@given(st.lists(st.text("01e=+@',\"é<;", min_size=1, max_size=4), min_size=3, max_size=3, unique=True))
def test_exported_triplets_read_back_the_same(tmp_path_factory, ids):
    path = tmp_path_factory.getbasetemp() / "exported.csv"
    write_table(pd.DataFrame([ids, ids[::-1]], columns=["anchor", "near", "far"]), path)
    assert read_triplets(path, pd.Index(ids))[0].tolist() == [[0, 1, 2], [2, 1, 0]]


def test_a_features_table_alone_is_a_collection(tmp_path):
    text = "ID,Type,name,size,finish,gloss\n007,1,10,1.5,matt,2\n7,2,20,-1e3,oil,3\n7,2,20,-1e3,oil,3\n"
    catalog, names = read({}, features=written(tmp_path, text))
    assert (list(catalog.ids), list(catalog.items["category"])) == (["007", "7"], ["1", "2"])
    assert (names, catalog.features.tolist()) == (["size", "gloss"], [[1.5, 2], [-1000, 3]])
    assert "finish" in catalog.notes[0] and "1 repeated" in catalog.notes[1]


def test_decimal_commas_and_either_spelling_of_accents(tmp_path):
    catalog, _ = read({}, features=written(tmp_path, "id;x\ne\u0301;0,5\nb;1,250\nc;2"))
    assert catalog.features.ravel().tolist() == [0.5, 1.25, 2]
    assert read_triplets(written(tmp_path, "anchor,near,far\nb,é,c"), catalog.ids)[0].tolist() == [[1, 0, 2]]


def test_features_follow_the_order_of_the_items(tmp_path):
    written(tmp_path, "sku\nb\na\n", "items.csv")
    np.savez(tmp_path / "own.npz", item_id=["a", "b"], features=[[1], [2]])
    for features in (written(tmp_path, "sku,x\na,1\nb,2\n"), tmp_path / "own.npz"):
        assert read({}, tmp_path, features, {"item_id": "SKU"})[0].features.tolist() == [[2], [1]]
    assert list(read({}, features=tmp_path / "own.npz")[0].ids) == ["a", "b"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id;x\na;1,500\nb;2", "row 2: x '1,500' is not a plain number"),
        ("id,x\na,1\nb,\nc,2", "row 3: x is not a plain number"),
        ("id,x,y\na,1,1\nb,2,nan\nc,3,nan", "row 3: y 'nan'"),
        ("id,x\na,1\na,2", "other values"),
        ("id,x\na,b", "no column of numbers"),
    ],
)
def test_bad_features_are_named(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read({}, features=written(tmp_path, text))
