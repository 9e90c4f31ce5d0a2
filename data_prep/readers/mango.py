"""MANGO's stylist-made outfits, from the archive of the UPC Datathon 2023."""

from dataclasses import replace
from pathlib import Path

from data_prep.catalog import ITEM_DEFAULTS, Catalog
from data_prep.readers.downloads import Download, obtain
from data_prep.readers.items import read_items
from data_prep.readers.outfit_files import read_outfits
from data_prep.readers.photo_names import PhotoFolder
from data_prep.runtime.errors import InputError, some

ARCHIVE = Download(
    "https://mng-datathon-upc.s3.eu-west-1.amazonaws.com/datathon.zip",
    ["datathon/dataset/product_data.csv", "datathon/dataset/outfit_data.csv"],
)
COLUMNS = {
    "item_id": "cod_modelo_color",
    "outfit_id": "cod_outfit",
    "category": "des_product_family",
    "image": "des_filename",
}
ATTRIBUTES = {
    "colour": "des_agrup_color_eng",
    "gender": "des_sex",
    "age": "des_age",
    "line": "des_line",
    "fabric": "des_fabric",
    "department": "des_product_category",
    "type": "des_product_type",
}
PUBLISHED_PRODUCTS = 9_222


def read(dir: Path, split_seed: int = 0, download: bool = False, mirror: str | None = None) -> Catalog:
    root = dir if (dir / "dataset/product_data.csv").is_file() else dir / "datathon"
    if (dir / "items.csv").is_file() and not (root.exists() or download):
        raise InputError(f"{dir} is a catalogue folder, not MANGO's archive. Use dataset=catalog.")
    if root != dir:
        obtain(dir, [ARCHIVE], download, mirror, "(with the photos).")
    products = root / "dataset/product_data.csv"
    catalog = read_items(products, PhotoFolder(root / "images", searches=False), COLUMNS | ATTRIBUTES)
    if missing := [COLUMNS[name] for name in ("category", "image") if (catalog.items[name] == "").all()]:
        raise InputError(f"{products} has no {some(missing)}. Use the file from MANGO's archive.")
    photos = catalog.items["image"].str.replace(r"[^|]*/", "", regex=True)
    items = catalog.items.filter([*ITEM_DEFAULTS, *ATTRIBUTES]).assign(
        image=photos,
        product_id=catalog.items["item_id"].str.replace(r"[-_][^-_]*$", "", regex=True),
        season=photos.str.extract(r"^(\d{4})_", expand=False).fillna(""),
    )
    catalog = replace(catalog, name="mango", items=items)
    if len(catalog) != PUBLISHED_PRODUCTS:
        catalog = replace(catalog, origin="stand-in").noting(
            f"This copy has {len(catalog):,} products, not the published {PUBLISHED_PRODUCTS:,}, "
            "so results are marked as stand-in."
        )
    return read_outfits(catalog, root / "dataset/outfit_data.csv", COLUMNS, split_seed)
