import json
import shutil

import numpy as np
import pytest

from data_prep.readers import polyvore, polyvore_outfits
from data_prep.runtime.errors import InputError
from tests.readers import raw_files
from tests.readers.raw_files import ITEMS, put, write_polyvore, write_polyvore_outfits

BY_ID = {item.id: item for item in ITEMS}
SOURCES = {
    "maryland": (write_polyvore, polyvore.read),
    "outfits": (write_polyvore_outfits, polyvore_outfits.read),
    "parquet": (lambda folder: write_polyvore_outfits(folder, parquet=True), polyvore_outfits.read),
}


def edit(path, change):
    content = json.loads(path.read_text())
    change(content)
    put(path, content)


@pytest.mark.parametrize(("write", "read"), SOURCES.values(), ids=SOURCES)
def test_outfits_questions_and_photos_are_those_written(tmp_path, write, read):
    catalog = read(write(tmp_path))
    written = [frozenset(item.id for item in outfit) for outfit in raw_files.outfits()]
    for split, numbers in raw_files.SPLITS.items():
        assert {frozenset(catalog.ids[g]) for g in catalog.split(split)} == {written[n] for n in numbers}
    fitb, compat = catalog.fitb["test"], catalog.compat["test"]
    completed = [
        {*catalog.ids[[*rest, right]]} for rest, right in zip(fitb.outfits, fitb.answers, strict=True)
    ]
    assert completed == written[125:]
    assert set(fitb.choices.sizes) == {4}
    assert (
        compat.labels.tolist() == [{*catalog.ids[g]} in written for g in compat.outfits] == [True, False] * 25
    )
    for row, item in enumerate(catalog.ids):
        assert catalog.photos(row)[0].read_bytes() == raw_files.jpeg(BY_ID[item])
        assert catalog.items["category"][row] == raw_files.CATEGORIES[BY_ID[item].category]


def test_only_a_copy_of_the_published_size_is_real(tmp_path, monkeypatch):
    assert polyvore.read(write_polyvore(tmp_path)).origin == "stand-in"
    monkeypatch.setattr(polyvore, "PUBLISHED_SIZES", (100, 25, 25))
    assert polyvore.read(tmp_path).origin == "real"
    put(tmp_path / polyvore.FITB, [])
    catalog = polyvore.read(tmp_path)
    assert (catalog.origin, catalog.fitb) == ("stand-in", {})


def test_questions_that_do_not_resolve_are_counted(tmp_path):
    edit(write_polyvore(tmp_path) / polyvore.FITB, lambda questions: questions[3]["answers"].append("999_1"))
    catalog = polyvore.read(tmp_path)
    assert len(catalog.fitb["test"]) == 24
    assert "1 of 25 questions in fill_in_blank_test.json" in catalog.summary()


def test_a_missing_photo_is_taken_from_another_outfit(tmp_path):
    before = polyvore.read(write_polyvore(tmp_path))
    row = np.bincount(before.groups.members).argmax()
    before.photos(row)[0].unlink()
    assert polyvore.read(tmp_path).photos(row)[0].read_bytes() == raw_files.jpeg(BY_ID[before.ids[row]])


def test_each_reader_names_the_other_polyvore(tmp_path):
    with pytest.raises(InputError, match=r"Use dataset=polyvore_outfits\."):
        polyvore.read(write_polyvore_outfits(tmp_path / "outfits"))
    with pytest.raises(InputError, match=r"Use dataset=polyvore\."):
        polyvore_outfits.read(write_polyvore(tmp_path / "maryland"))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("test.json", b'[{"items": [', "Invalid JSON"),
        ("test.json", b"[" * 100_000, "recursion limit"),
        ("test.json", [{"set_id": 1, "items": [{"item_id": "../x", "index": 1}]}], "at 0/items/0/item_id"),
        ("test.json", [{"set_id": 1, "items": [{"item_id": n, "index": n} for n in range(101)]}], "limit"),
        ("compatibility_test.txt", b"1 1_1 1_2\n<html>", "line 2"),
    ],
    ids=["cut off", "nested", "path", "long outfit", "label"],
)
def test_a_bad_file_is_named(tmp_path, name, content, message):
    put(write_polyvore_outfits(tmp_path, "disjoint") / "disjoint" / name, content)
    with pytest.raises(InputError, match=f"disjoint.*{message}"):
        polyvore_outfits.read(tmp_path, "disjoint")


def test_a_pointer_in_place_of_parquet_is_named(tmp_path):
    put(write_polyvore_outfits(tmp_path, parquet=True) / "data/nondisjoint/test.parquet", b"version https:")
    with pytest.raises(InputError, match=r"test\.parquet is not a Parquet table"):
        polyvore_outfits.read(tmp_path)


def test_real_polyvore_outfits_keeps_every_question_without_metadata(real_data, tmp_path):
    (folder := tmp_path / "nondisjoint").mkdir()
    for path in (real_data / "polyvore_outfits/nondisjoint").iterdir():
        (folder / path.name).symlink_to(path)
    put(folder / "train.json", json.loads((folder / "valid.json").read_text())[:100])
    catalog = polyvore_outfits.read(tmp_path)
    fitb = catalog.fitb["test"]
    assert (len(fitb), len(catalog.compat["test"]), len(catalog.compat["valid"])) == (9_990, 20_000, 10_000)
    outfits = set(map(frozenset, catalog.split("test")))
    assert all({*rest, right} in outfits for rest, right in zip(fitb.outfits, fitb.answers, strict=True))


def test_real_maryland_sample(real_data, tmp_path):
    for path in (real_data / "polyvore").iterdir():
        (tmp_path / path.name).symlink_to(path)
    shutil.copyfile(tmp_path / "valid_no_dup.json", tmp_path / "train_no_dup.json")
    catalog = polyvore.read(tmp_path)
    assert (len(catalog.split("test")), len(catalog.fitb["test"])) == (500, 6)
    assert "3,070 of 3,076 questions" in catalog.summary()
    assert "Day Dresses" in set(catalog.items["category"])
