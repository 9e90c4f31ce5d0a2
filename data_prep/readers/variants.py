"""From a shop system's rows, one for each size and colour, to one item for each colour."""

from dataclasses import replace
from functools import reduce
from pathlib import Path

import pandas as pd

from data_prep.catalog import Catalog
from data_prep.cells import numbers_of, refuse_rows, stock_of
from data_prep.readers.items import catalog_of
from data_prep.readers.photo_names import PhotoFolder
from data_prep.roles import kind_in
from data_prep.runtime.errors import some

OTHER = "Other"


def catalog_of_variants(path: Path, variants: pd.DataFrame, colours: pd.Series) -> Catalog:
    """`variants` has product_id, sku, category, title, image, available, price and any attributes.

    An item is called PRODUCT:COLOUR. It has its sizes' first photo, and the least price of those in stock.
    """
    colours = colours.str.casefold().str.replace(r"[^\w]+", "-", regex=True).str.strip("-")
    ids = variants["product_id"] + (":" + colours).where(colours != "", "")
    prices = pd.Series(numbers_of(variants["price"]), variants.index)
    refuse_rows(
        path,
        variants["price"],
        (prices.isna() & (variants["price"] != "")).to_numpy(),
        "is no price. Write it as in 29.99",
    )
    in_stock = stock_of(path, variants["available"]) != 0
    prices = prices.where(in_stock).groupby(ids).transform("min").fillna(prices.groupby(ids).transform("min"))

    def first(name: str) -> pd.Series:
        return variants[name].where(variants[name] != "").groupby(ids).transform("first").fillna("")

    categories = first("category")
    is_guessed = categories == ""
    guesses = first("title")[is_guessed].map(lambda title: kind_in(title).capitalize() or OTHER)
    table = variants.assign(
        item_id=ids,
        category=categories.mask(is_guessed, guesses),
        image=first("image"),
        price=prices.map("{:.2f}".format, na_action="ignore").astype("str").fillna(""),
    )
    catalog = catalog_of(path, table.loc[:, (table != "").any()], PhotoFolder(path.with_name("images")))
    only_colours = catalog.items.drop_duplicates("product_id", keep=False)
    catalog = replace(
        catalog,
        items=catalog.items.drop(columns="sku", errors="ignore"),
        skus=dict(zip(only_colours["product_id"], only_colours["item_id"], strict=True)) | dict(catalog.skus),
        source_columns=("item_id",),  # the format's own columns may well be empty one week
    )
    if len(guessed := ids[is_guessed].unique()):
        catalog = catalog.noting(
            f"{len(guessed):,} items have no type, and got a category from their titles: {some(guessed, 3)}."
        )
    has_photo = (catalog.items["image"] != "").to_numpy()
    if len(alike := catalog.ids[catalog.items.duplicated(["product_id", "image"]) & has_photo]):
        catalog = catalog.noting(f"{len(alike):,} items have another colour's photo: {some(alike, 3)}.")
    if has_photo.all() or not has_photo.any():
        return catalog
    return catalog.noting(f"These items have no photo: {some(catalog.ids[~has_photo], 3)}.").keep_items(
        has_photo
    )


def first_given(*columns: pd.Series) -> pd.Series:
    return reduce(lambda given, other: given.mask(given == "", other), columns)


def last_level(paths: pd.Series) -> pd.Series:
    """Of a category such as Apparel > Clothing > Dresses."""
    return paths.str.replace(r"^.*>\s*", "", regex=True)
