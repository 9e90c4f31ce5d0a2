"""Polyvore Outfits (Vasileva et al. 2018), from the original archive or the Hugging Face copy."""

from pathlib import Path
from typing import Literal
from urllib.parse import quote

import pyarrow as pa
import pyarrow.parquet as pq
from tqdm import tqdm

from data_prep.catalog import Catalog, item_table
from data_prep.readers import polyvore_files as shared
from data_prep.readers.downloads import require
from data_prep.runtime.errors import InputError
from data_prep.runtime.files import cached_folder, fingerprint, remembered_digest

METADATA = "polyvore_item_metadata.json"
SOURCE = (
    "The data set is on Hugging Face as mvasil/polyvore-outfits, behind a login. "
    "Its photos are images/<item_id>.jpg or data/<split>/*.parquet."
)
PUBLISHED_SIZES = {"nondisjoint": (53_306, 5_000, 10_000), "disjoint": (16_995, 3_000, 15_145)}


class Entry(shared.Entry):
    item_id: shared.Id

    @property
    def product(self) -> str:
        return self.item_id


class Facts(shared.Record):
    semantic_category: str | None = None
    category_id: str | None = None
    url_name: str | None = None


def read(dir: Path, split: Literal["nondisjoint", "disjoint"] = "nondisjoint") -> Catalog:
    folder = dir / split
    if any(dir.glob("*_no_dup.json")) and not folder.exists():
        raise InputError(
            f"{dir} holds Maryland Polyvore (Han et al.), not Polyvore Outfits. Use dataset=polyvore."
        )
    files = {part: f"{part}.json" for part in ("train", "valid", "test")}
    needed = (*files.values(), "fill_in_blank_test.json", "compatibility_test.txt")
    require(dir, [f"{split}/{name}" for name in needed], SOURCE)
    outfits = {p: shared.read_json(folder / name, list[shared.Outfit[Entry]]) for p, name in files.items()}
    ids = sorted({entry.item_id for part in outfits.values() for outfit in part for entry in outfit.items})
    catalog = shared.with_outfits(_items(dir, split, ids), outfits, PUBLISHED_SIZES[split], folder)
    for part in ("valid", "test"):
        slots = shared.slot_rows(outfits[part], catalog.ids)
        if (path := folder / f"fill_in_blank_{part}.json").is_file():
            catalog = shared.with_fitb(catalog, part, path, slots, _right_answer)
        if (path := folder / f"compatibility_{part}.txt").is_file():
            catalog = shared.with_compat(catalog, part, path, slots)
    return catalog


def _right_answer(question: shared.Question) -> str:
    return f"{question.question[0].rpartition('_')[0]}_{question.blank_position}"


def _items(dir: Path, split: str, ids: list[str]) -> Catalog:
    known = shared.read_json(dir / METADATA, dict[str, Facts]) if (dir / METADATA).is_file() else {}
    facts = [known.get(item) or Facts() for item in ids]
    columns = {
        "item_id": ids,
        "category": [each.semantic_category for each in facts],
        "image": [_photo_name(item) for item in ids],
        "category_id": [each.category_id for each in facts],
        "title": [each.url_name for each in facts],
    }
    photo_dir = _photo_dir(dir, split)
    catalog = Catalog(f"polyvore_outfits_{split}", item_table(columns), photo_dir=photo_dir)
    if uncategorised := sum(not each.semantic_category for each in facts):
        catalog = catalog.noting(f"{uncategorised:,} items have no category, which {METADATA} would give.")
    return catalog if photo_dir.is_dir() else catalog.noting(f"{dir} has no photos. {SOURCE}")


def _photo_name(item: str) -> str:
    return f"{quote(item, safe='')}.jpg"


def _photo_dir(dir: Path, split: str) -> Path:
    tables = sorted((dir / "data" / split).glob("*.parquet"))
    if (dir / "images").is_dir() or not tables:
        return (dir / "images").absolute()

    def build(folder: Path) -> None:
        for table in tables:
            _unpack(table, folder)

    return cached_folder("photos", fingerprint([remembered_digest(table) for table in tables]), build)


def _unpack(path: Path, folder: Path) -> None:
    try:
        with path.open("rb") as file:
            table = pq.ParquetFile(file, buffer_size=2**20, pre_buffer=False)
            rows = (
                row
                for batch in table.iter_batches(256, columns=["item_id", "image"])
                for row in batch.to_pylist()
            )
            for row in tqdm(rows, desc=path.name, total=table.metadata.num_rows, unit="photo"):
                if photo := row["image"] and row["image"]["bytes"]:
                    (folder / _photo_name(str(row["item_id"]))).write_bytes(photo)
    except (pa.ArrowException, KeyError, TypeError) as error:
        raise InputError(
            f"{path} is not a Parquet table of item_id and image ({error}). "
            "Download it again; a Git checkout needs `git lfs pull`."
        ) from None
