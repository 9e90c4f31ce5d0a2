"""Maryland Polyvore (Han et al. 2017), the data set of the paper's Table 1."""

from pathlib import Path
from typing import Annotated

import pandas as pd
from pydantic import Field

from data_prep.catalog import Catalog, item_table
from data_prep.readers import polyvore_files as shared
from data_prep.readers.downloads import Download, obtain
from data_prep.runtime.errors import InputError

OUTFIT_FILES = {split: f"{split}_no_dup.json" for split in ("train", "valid", "test")}
FITB, COMPAT = "fill_in_blank_test.json", "fashion_compatibility_prediction.txt"
ARCHIVE = Download(
    "https://github.com/xthan/polyvore-dataset/raw/master/polyvore.tar.gz",
    [*OUTFIT_FILES.values(), FITB, COMPAT],
)
PHOTOS = "The photos, images/<set_id>/<index>.jpg, are on Kaggle as dnepozitek/maryland-polyvore-images."
PUBLISHED_SIZES = (17_316, 1_497, 3_076)


class Entry(shared.Entry):
    image: Annotated[str, Field(pattern=r"[?&]tid=\w")]
    categoryid: str
    name: str = ""

    @property
    def product(self) -> str:
        return self.image.rpartition("tid=")[2].partition("&")[0]


def read(dir: Path, download: bool = False, mirror: str | None = None) -> Catalog:
    other = any((dir / name).exists() for name in ("disjoint", "nondisjoint", "compatibility_test.txt"))
    if other and not (dir / OUTFIT_FILES["test"]).exists():
        raise InputError(
            f"{dir} holds Polyvore Outfits (Vasileva et al.), not Maryland Polyvore. "
            "Use dataset=polyvore_outfits."
        )
    obtain(dir, [ARCHIVE], download, mirror, f"(no photos). {PHOTOS}")
    outfits = {
        s: shared.read_json(dir / name, list[shared.Outfit[Entry]]) for s, name in OUTFIT_FILES.items()
    }
    items = _items(dir, [outfit for part in outfits.values() for outfit in part])
    catalog = Catalog("polyvore", items, photo_dir=(dir / "images").absolute())
    if not (dir / "images").is_dir():
        catalog = catalog.noting(f"{dir} has no photos. {PHOTOS}")
    catalog = shared.with_outfits(catalog, outfits, PUBLISHED_SIZES, dir)
    slots = shared.slot_rows(outfits["test"], catalog.ids)
    catalog = shared.with_fitb(catalog, "test", dir / FITB, slots, right=lambda question: question.answers[0])
    return shared.with_compat(catalog, "test", dir / COMPAT, slots)


def _items(dir: Path, outfits: list[shared.Outfit[Entry]]) -> pd.DataFrame:
    """One row per product. Each outfit has its own copy of the photo; the first that exists is used."""
    names = _category_names(dir / "category_id.txt")
    entries = pd.DataFrame(
        [
            (
                each.product,
                names.get(each.categoryid, each.categoryid),
                f"{set_id}/{each.index}.jpg",
                each.name,
            )
            for set_id, entries in ((outfit.set_id, outfit.items) for outfit in outfits)
            for each in entries
        ],
        columns=["item_id", "category", "image", "title"],
    )
    photos = {f"{path.parent.name}/{path.name}" for path in dir.glob("images/*/*.jpg")}
    with_photo_first = entries.iloc[(~entries["image"].isin(photos)).argsort(kind="stable")]
    return item_table(with_photo_first.drop_duplicates("item_id").sort_values("item_id"))


def _category_names(path: Path) -> dict[str, str]:
    lines = (line.strip().split(maxsplit=1) for line in shared.read_lines(path)) if path.is_file() else ()
    return {words[0]: words[1] for words in lines if len(words) == 2}
