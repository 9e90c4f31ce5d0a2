"""Catalogue folders as shops really have them."""

import csv
import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from data_prep.catalog_files import load_catalog, save_catalog
from data_prep.features.supplied import with_supplied_features
from data_prep.readers import folder
from data_prep.runtime.errors import InputError
from data_prep.tables import read_table, unescape_formulas, write_table

IDS = ["00123", "123", "1e5", "NA", "null", "é, 靴", 'a"b']
ITEMS = [["item_id", "category"], *([item, "Hats, scarves"] for item in IDS)]
OUTFITS = [["outfit_id", "item_id", "split"]] + [
    [f"o{n}", IDS[n + step], split]
    for n, split in enumerate(["train"] * 3 + ["valid", "test"])
    for step in (0, 2)
]


def as_text(rows, **dialect):
    csv.writer(buffer := io.StringIO(), **{"lineterminator": "\n"} | dialect).writerows(rows)
    return buffer.getvalue()


def read(path, items=ITEMS, outfits=OUTFITS, save=as_text, **options):
    for name, rows in (("items", items), ("outfits", outfits)):
        (path / f"{name}.csv").write_text(save(rows), encoding="utf-8", newline="")
    return folder.read(path, **options)


def contents(catalog):
    outfits = {
        name: {frozenset(catalog.ids[g]) for g in catalog.split(name)} for name in ("train", "valid", "test")
    }
    return dict(zip(catalog.ids, catalog.items["category"], strict=True)), outfits


MESSY = {
    "semicolons": lambda rows: as_text(rows, delimiter=";"),
    "tabs": lambda rows: as_text(rows, delimiter="\t"),
    "Excel": lambda rows: "\ufeff" + as_text(rows, lineterminator="\r\n", quoting=csv.QUOTE_ALL),
    "blank rows": lambda rows: as_text([[], ["", ""], rows[0], [], *rows[1:], ["", ""]]),
    "loud headers": lambda rows: as_text(
        [[f" {name.upper().replace('_', ' ')} " for name in rows[0]], *rows[1:]]
    ),
    "loud splits": lambda rows: as_text(rows).replace("train", " Training ").replace("valid", "VAL"),
    "extra columns": lambda rows: as_text([["note", *row, ""] for row in rows]),
    "reversed": lambda rows: as_text([rows[0], *rows[:0:-1]]),
    "a title": lambda rows: "Spring, summer\nby Ann\n\n" + as_text(rows, delimiter=";"),
    "a sep= line": lambda rows: "sep=;\n" + as_text(rows, delimiter=";"),
    "a total": lambda rows: as_text([*rows, ["Total", "1,204.50"]]),
    "other id columns": lambda rows: as_text(rows).replace("item_id,c", "ID,c").replace("item_id", "SKU"),
    "repeated rows": lambda rows: as_text(rows + rows[1:]),
}


@pytest.mark.parametrize("mess", MESSY)
def test_messy_files_read_like_clean_ones(tmp_path, mess):
    clean = contents(read(tmp_path))
    assert list(clean[0]) == IDS and contents(read(tmp_path, save=MESSY[mess])) == clean


def test_parquet_and_a_shops_own_column_names(tmp_path):
    clean = contents(read(tmp_path))
    for name, rows in (("items", ITEMS), ("outfits", OUTFITS)):
        pd.DataFrame(rows[1:], columns=rows[0]).rename(columns={"item_id": "SKU No"}).to_parquet(
            tmp_path / f"{name}.parquet"
        )
        (tmp_path / f"{name}.csv").unlink()
    assert contents(folder.read(tmp_path, columns={"item_id": "sku no"})) == clean


@given(st.lists(st.text("ab=+-@',;\"\n é0", min_size=1).map(str.strip).filter(bool), min_size=1))
def test_text_survives_a_spreadsheet_file_and_is_never_a_formula(tmp_path_factory, texts):
    write_table(pd.DataFrame({"id": texts, "n": -1}), path := tmp_path_factory.getbasetemp() / "table.csv")
    table = read_table(path, ["id"])
    assert not table["id"].str.match(r"[=+\-@]").any() and (table["n"] == "-1").all()
    assert unescape_formulas(table["id"]).tolist() == texts


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"items": [["code"], ["1"]]}, "items.csv has no column item_id"),
        (
            {"items": [*ITEMS, ["123", "Bags"]]},
            "items.csv, row 9: item_id '123' stands above with another category",
        ),
        ({"items": [["item_id", "image"], ["a", "../x.jpg"]]}, "row 2: image '../x.jpg' is outside"),
        ({"items": [["item_id", "available"], ["a", "soon"]]}, "row 2: available 'soon'"),
        (
            {"outfits": [*OUTFITS, ["o1", "0123", "train"]]},
            "outfits.csv, row 12: item_id '0123' is not among",
        ),
        ({"outfits": [*OUTFITS, ["", "123", "train"]]}, "row 12: outfit_id is empty"),
        ({"outfits": [*OUTFITS, ["o1", "NA", "test"]]}, "row 12: outfit_id 'o1' has rows in two splits"),
        ({"outfits": [*OUTFITS, ["o9", "NA", "later"]]}, "row 12: split 'later'"),
        (
            {"outfits": [["outfit_id", "item_id", "date"], ["o", "NA", "01/02/2024"]]},
            "row 2: date.*2024-01-31",
        ),
    ],
)
def test_bad_input_names_the_file_and_the_place(tmp_path, change, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, **change)


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_another_encoding_is_named(tmp_path, encoding):
    (tmp_path / "items.csv").write_text("item_id\né\n", encoding=encoding)
    with pytest.raises(InputError, match="UTF-8"):
        folder.read(tmp_path)


def test_a_huge_outfit_is_refused(tmp_path):
    ids = [[str(n)] for n in range(50_000)]
    with pytest.raises(InputError, match="'all' has 50,000 items"):
        read(tmp_path, [["item_id"], *ids], [["outfit_id", "item_id"], *(["all", *item] for item in ids)])


def test_whatever_is_merged_or_dropped_is_counted(tmp_path):
    copies = [
        [name, item, split]
        for name, split in (("again", "train"), ("leak", "test"))
        for item in ("00123", "1e5")
    ]
    messy = read(tmp_path, outfits=[*OUTFITS, *copies, ["o0", "1e5", "train"], ["lone", "NA", "test"]])
    assert contents(messy) == contents(read(tmp_path))
    assert [note[:9] for note in messy.notes] == ["1 repeats", "1 outfits", "1 duplica", "1 outfits"]


def test_splits_follow_dates_or_the_split_seed_and_not_the_row_order(tmp_path):
    items = [["item_id"], *([n] for n in range(41))]
    rows = [[n, n + step, f"20{n + 10}-01-01"] for n in range(40) for step in (0, 1)]
    dated = read(tmp_path, items, [["outfit_id", "item_id", "date"], *rows])
    assert dated.group_ids[dated.splits == 2].tolist() == ["36", "37", "38", "39"]

    def drawn(rows, seed):
        return contents(read(tmp_path, items, [["outfit_id", "item_id", "x"], *rows], split_seed=seed))[1]

    assert drawn(rows, 0) == drawn(rows[::-1], 0) != drawn(rows, 1)


def test_questions_are_read_and_survive_saving(tmp_path):
    (tmp_path / "fitb_test.jsonl").write_text(
        '\ufeff{"outfit": ["NA"], "choices": ["1e5", 123], "answer": 123}\r\n\n', "utf-8"
    )
    (tmp_path / "saved").mkdir()
    save_catalog(read(tmp_path), tmp_path / "saved")
    assert load_catalog(tmp_path / "saved").fitb["test"].choices[0].tolist() == [1, 2]
    (tmp_path / "compat_test.jsonl").write_text('\n{"outfit": ["NA", "x"], "label": 1}')
    with pytest.raises(InputError, match=r"compat_test.jsonl, line 2: 'x' is not among"):
        folder.read(tmp_path)


@pytest.mark.parametrize("order", "CF")
def test_supplied_features_follow_their_ids(tmp_path, order):
    matrix = np.arange(24.0).reshape(8, 3).copy(order)
    np.savez_compressed(tmp_path / "f.npz", item_id=["spare", *IDS[::-1]], features=matrix)
    np.testing.assert_array_equal(
        with_supplied_features(read(tmp_path), tmp_path / "f.npz").features, matrix[:0:-1]
    )


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"item_id": IDS, "features": np.diag([1, 1, 1, np.nan, 1, 1, 1])}, "item 'NA' has NaN"),
        ({"item_id": IDS[1:], "features": np.eye(6)}, "no features for 00123"),
        ({"item_id": IDS, "features": np.eye(6)}, "a row of numbers for 7 ids"),
        ({"item_id": np.array(IDS, object), "features": np.eye(7)}, "dtype=str"),
        ({"ids": IDS}, "item_id"),
    ],
)
def test_bad_features_are_named(tmp_path, arrays, message):
    np.savez(tmp_path / "f.npz", **arrays)
    with pytest.raises(InputError, match=message):
        with_supplied_features(read(tmp_path), tmp_path / "f.npz")


def test_outfits_whose_items_are_all_missing_are_refused(tmp_path):
    (tmp_path / "items.csv").write_text("item_id,category\na,Tops\nb,Bags\n")
    (tmp_path / "outfits.csv").write_text("outfit_id,SKU\n1,\n1,\n")
    with pytest.raises(InputError, match=r"outfits\.csv has rows, but its column SKU is empty"):
        folder.read(tmp_path)
