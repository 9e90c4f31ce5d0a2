"""A table of items, with a row for each item or for each of its sizes."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import pandas as pd

from data_prep.catalog import FREE_TEXT, ITEM_DEFAULTS, Catalog, item_table
from data_prep.cells import Source, ids_of, refuse_rows, respelled, stock_of, whole_numbers
from data_prep.readers.photo_names import PhotoFolder
from data_prep.runtime.errors import InputError, some
from data_prep.tables import Columns, read_table

STOCK_NAMES = (
    "availability",
    "is_available",
    "in_stock",
    "instock",
    "stock_status",
    "stock",
    "stock_quantity",
    "inventory",
    "inventory_quantity",
    "quantity",
    "qty",
)
OTHER_NAMES = {"item_id": ("id", "sku"), "available": STOCK_NAMES}
NO_PRODUCT = r"(?i)#?n/?a|none|null|nan|unknown|[-–?.]+"


def read_items(path: Path, photos: PhotoFolder, columns: Columns | None = None) -> Catalog:
    """A Catalog of the items alone, named after their folder."""
    table = read_table(path, ["item_id"], columns, OTHER_NAMES)
    return catalog_of(path, table, photos).noting(*table.attrs["notes"]).reading(path, table.attrs["headers"])


def catalog_of(path: Path, table: pd.DataFrame, photos: PhotoFolder) -> Catalog:
    if table.empty:
        raise InputError(f"{path} lists no items. Add one row for each.")
    items, notes = items_of(path, table, photos)
    return Catalog(
        path.absolute().resolve().parent.name,
        items,
        photo_dir=photos.folder.absolute(),
        source_columns=tuple(table.columns[(table != "").any()]),
        skus=skus_of(path, table),
        notes=tuple(notes),
    )


def items_of(
    source: Source, table: pd.DataFrame, photos: PhotoFolder | None
) -> tuple[pd.DataFrame, list[str]]:
    """A user's table of text as a Catalog's items, and notes on what was merged."""
    table, notes = table.drop(columns="digest", errors="ignore"), []
    table["item_id"] = ids_of(source, table["item_id"])
    for name in named_columns(table):
        cells = respelled(whole_numbers(table[name]))
        if len(changed := table[name][cells != table[name]].unique()):
            notes.append(f"Other spellings of a {name} were merged: {some(changed, 3)}.")
        table[name] = cells
    if "product_id" in table:
        products = product_ids(source, table["product_id"], table.get("category", table["item_id"]))
        if len(blanks := table["product_id"][products == ""].replace("", None).dropna().unique()):
            notes.append(f"A product_id of {some(blanks)} was read as none.")
        table["product_id"] = products
    table["available"] = stock_of(source, table["available"]) if "available" in table else float("nan")
    table["image"] = photos.names(source, table) if photos else ""
    items = _merge_rows(source, table) if table["item_id"].duplicated().any() else table
    if repeats := len(table) - len(items):
        notes.append(f"{repeats:,} further rows of an item, such as its sizes, were merged into its first.")
    return item_table(items.assign(available=items["available"] != 0)), notes


def named_columns(names: Iterable[str]) -> list[str]:
    """Those whose values are names, so that their spelling must not matter."""
    return [name for name in names if name == "category" or name not in (*ITEM_DEFAULTS, *FREE_TEXT)]


def spelled_like(items: pd.DataFrame, known: pd.DataFrame) -> pd.DataFrame:
    names = named_columns(items.columns.intersection(known.columns))
    return items.assign(**{name: respelled(items[name], known[name].value_counts().index) for name in names})


def product_ids(source: Source, cells: pd.Series, categories: pd.Series) -> pd.Series:
    """Without the values that only say that there is none."""
    products = ids_of(source, cells)
    is_blank = products.str.fullmatch(NO_PRODUCT)
    for value in {"0", *products[:1]}:
        has_it = products == value
        signs = [value == "0", has_it.all(), categories[has_it].nunique() > 1]
        is_blank |= has_it & (sum(signs) > 1)
    return products.mask(is_blank, "")


def _merge_rows(source: Source, table: pd.DataFrame) -> pd.DataFrame:
    """An item is available if any of its rows is."""
    given = table.where(table != "")
    by_item = given.groupby("item_id", sort=False)
    items = by_item.first()
    for name in items.columns.intersection(["category", "product_id"]):
        clash = given[name].notna() & (given[name] != table["item_id"].map(items[name]))
        refuse_rows(source, table["item_id"], clash, f"stands above with another {name}. Keep one")
    photos = given.dropna(subset="image").drop_duplicates(["item_id", "image"])
    if len(several := photos[photos["item_id"].duplicated(keep=False)]):
        joined = several.groupby("item_id")["image"].agg(
            lambda own: "|".join(dict.fromkeys("|".join(own).split("|")))
        )
        items.loc[joined.index, "image"] = joined
    return items.assign(available=by_item["available"].max().fillna(1)).fillna("").reset_index()


def skus_of(source: Source, table: pd.DataFrame) -> Mapping[str, str]:
    """Each SKU's item. One that several items have stands for none."""
    if "sku" not in table:
        return {}
    pairs = pd.DataFrame({name: ids_of(source, table[name]) for name in ("sku", "item_id")}).drop_duplicates()
    pairs = pairs[(pairs["sku"] != "") & ~pairs["sku"].duplicated(keep=False)]
    return dict(zip(pairs["sku"], pairs["item_id"], strict=True))
