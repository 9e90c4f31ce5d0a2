"""Tables of outfits, with a row for each item or for each outfit, and tables of links."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from data_prep.catalog import Catalog
from data_prep.cells import dates_of, ids_of, refuse_rows
from data_prep.groups import Groups
from data_prep.outfits import TEST, TRAIN, VALID, with_groups
from data_prep.runtime.errors import InputError, some
from data_prep.tables import Columns, read_table

SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), TRAIN),
    **dict.fromkeys(("valid", "validation", "val", "dev"), VALID),
    **dict.fromkeys(("test", "testing"), TEST),
}
OTHER_NAMES = {"outfit_id": ("look_id", "outfit", "look", "id"), "item_id": ("sku",)}
NOT_ITEMS = ("outfit_id", "split", "date")
BETWEEN_IDS = r"[;,|\s]+"
AROUND_IDS = "[]'\""
FEWEST_KNOWN = 0.1  # the share of a file's ids that must be among the items
MOSTLY = 0.5
NUMBERING = r"[_-]?\d+$"
PROBED_ROWS = 1000
TIME = r"[ T]\d\d?:\d\d.*"


def read_outfits(catalog: Catalog, path: Path, columns: Columns | None, split_seed: int | None) -> Catalog:
    """With no `split_seed`, splits and dates are not looked at."""
    table = read_table(path, (), columns, OTHER_NAMES)
    catalog = catalog.noting(*table.attrs["notes"])
    is_plain = "item_id" in table and not table.columns.str.fullmatch(f"(item|item_id|sku){NUMBERING}").any()
    names = ["item_id"] if is_plain else _item_columns(catalog, path, table)
    headers = {name: table.attrs["headers"][name] for name in table.columns.intersection(NOT_ITEMS)}
    catalog = catalog.reading(
        path, headers | {"items": ", ".join(table.attrs["headers"][name] for name in names)}
    )
    cells = pd.concat([_listed_ids(catalog, table[name]) for name in names]).sort_index(kind="stable")
    if len(table) and cells.empty:
        raise InputError(
            f"{path} has rows, but its column {table.attrs['headers'][names[0]]} is empty. "
            "Fill in the items, or remove the file to go without outfits."
        )
    if "outfit_id" not in table:
        if len(table) and cells.index.is_unique:
            raise InputError(
                f"{path} has no column outfit_id; its header reads: {some(table.columns, 8)}. "
                "Rename the column, or map it with dataset.columns.outfit_id=NAME."
            )
        table["outfit_id"] = "row " + table.index.astype("str")
    refuse_rows(path, table["outfit_id"], table["outfit_id"] == "", "is empty. Fill it in or remove the row")
    table = table.loc[cells.index, list(table.columns.intersection(NOT_ITEMS))]
    rows, notes = item_rows(catalog, path, cells.rename("item_id"))
    owners, ids = pd.factorize(_outfit_ids(table, notes))

    splits, dates = (None, None) if split_seed is None else (_splits(path, table), _dates(path, table))
    if splits is not None:
        splits, of_row = pd.Series(splits).groupby(owners).first().to_numpy(), splits
        refuse_rows(path, table["outfit_id"], splits[owners] != of_row, "has rows in two splits. Choose one")
    if dates is not None:
        dates = pd.Series(dates).groupby(owners).max().to_numpy()
    groups = Groups.from_owners(owners, rows)
    catalog, groups = replace(catalog, links=False).noting(*notes), groups.keep(groups.members >= 0)
    return with_groups(catalog, groups, ids, path, splits=splits, dates=dates, split_seed=split_seed or 0)


def read_links(catalog: Catalog, path: Path, columns: Columns | None, split_seed: int | None) -> Catalog:
    table = read_table(path, ["item_a", "item_b"], columns)
    rows, notes = item_rows(catalog, path, pd.concat([table["item_a"], table["item_b"]]).rename("the item"))
    pairs = rows.reshape(2, -1).T
    catalog = (
        replace(catalog, links=True)
        .noting(*table.attrs["notes"], *notes)
        .reading(path, table.attrs["headers"])
    )
    pairs, table = pairs[(pairs >= 0).all(axis=1)], table[(pairs >= 0).all(axis=1)]
    splits, dates = (None, None) if split_seed is None else (_splits(path, table), _dates(path, table))
    ids = pd.Index(table["item_a"] + " + " + table["item_b"])
    groups = Groups.from_matrix(pairs)
    return with_groups(catalog, groups, ids, path, splits=splits, dates=dates, split_seed=split_seed or 0)


def item_rows(catalog: Catalog, path: Path, cells: pd.Series) -> tuple[np.ndarray, list[str]]:
    """The row of each id or SKU, or −1 for one that is no longer listed, and a note on those."""
    rows = catalog.rows_of(cells)
    if (rows >= 0).all():
        return rows, []
    cells = ids_of(path, cells)
    rows = np.where(rows < 0, catalog.rows_of(cells), rows)
    unknown = cells[rows < 0]
    known = _loosely(pd.Series([*catalog.ids, *catalog.skus], dtype="str"))
    problem = (
        "is not among the items, but differs from one only in letter case or leading zeros. Write both alike"
    )
    refuse_rows(path, unknown, _loosely(unknown).isin(known).to_numpy(), problem)
    if (rows >= 0).mean() < FEWEST_KNOWN:
        raise InputError(
            f"{path} names items such as {some(unknown.unique(), 3)}, but the catalogue's are "
            f"{some(list(catalog.skus) or catalog.ids, 3)}. Use the same ids in both, or map the columns "
            "with dataset.columns.item_id=[NAME,NAME]."
        )
    note = f"{len(unknown):,} entries of {path.name} name no listed item, and were left out"
    return rows, [f"{note}: {some(unknown.unique(), 3)}."] if len(unknown) else []


def _loosely(ids: pd.Series) -> pd.Series:
    return ids.str.lower().str.lstrip("0")


def _listed_ids(catalog: Catalog, cells: pd.Series) -> pd.Series:
    """One id to a row. A cell that is no id holds several, if any of its parts is one."""
    cells = cells[cells != ""]
    unknown = cells[catalog.rows_of(cells) < 0]
    for pattern in (r"\s*[;,|\n]\s*", BETWEEN_IDS):
        parts = unknown.str.split(pattern, regex=True).explode().astype("str").str.strip(AROUND_IDS)
        parts = parts[parts != ""]
        lists = parts.index[catalog.rows_of(parts) >= 0].unique()
        cells, unknown = pd.concat([cells.drop(lists), parts.loc[lists]]), unknown.drop(lists)
    return cells


def _item_columns(catalog: Catalog, path: Path, table: pd.DataFrame) -> list[str]:
    """Those that hold the catalogue's ids. A column of small numbers can do so by chance."""
    shares = {}
    for name in table.columns.difference(NOT_ITEMS, sort=False):
        if len(cells := _listed_ids(catalog, table[name][table[name] != ""][:PROBED_ROWS])):
            shares[name] = (catalog.rows_of(ids_of(path, cells)) >= 0).mean()
    names = [name for name, share in shares.items() if share >= FEWEST_KNOWN]
    small = [name for name in names if table[name].str.fullmatch(r"\d{0,3}").all()]
    series = {re.sub(NUMBERING, "", name) for name in names if re.search(NUMBERING, name)}
    if series:
        names = [name for name in names if name not in small or re.sub(NUMBERING, "", name) in series]
    has_row_per_item = "outfit_id" in table and table["outfit_id"].duplicated().mean() >= MOSTLY
    has_numbers = bool(small) and small != names and not series
    if len(names) > 1 and (has_row_per_item or has_numbers):
        raise InputError(
            f"{path} could have its items in {some(names)}. Name one with dataset.columns.item_id=NAME, "
            "or call those that hold items item_1, item_2 and so on."
        )
    if not names and len(table):
        raise InputError(
            f"{path} has no column item_id, and none with ids such as {some(catalog.ids, 3)}. Its first row "
            f"reads {some(table.iloc[0].tolist(), 8)}. Use the same ids in both tables."
        )
    return names or list(table.columns[:1])


def _outfit_ids(table: pd.DataFrame, notes: list[str]) -> pd.Series:
    """An id that has two or more items on each of several days stands for several outfits."""
    ids = table["outfit_id"].reset_index(drop=True)
    if "date" not in table:
        return ids
    days = table["date"].reset_index(drop=True).str.replace(TIME, "", regex=True)
    sizes = ids.groupby([ids, days]).transform("size")
    is_reused = (days.groupby(ids).transform("nunique") > 1) & (sizes.groupby(ids).transform("median") > 1)
    is_reused &= (days != "").groupby(ids).transform("all")
    if is_reused.any():
        notes.append(
            f"{ids[is_reused].nunique():,} outfit ids repeat across dates, and stand for one outfit a day."
        )
    return ids.mask(is_reused, ids + " on " + days)


def _splits(path: Path, table: pd.DataFrame) -> np.ndarray | None:
    if "split" not in table or (table["split"] == "").all():
        return None
    splits = table["split"].str.casefold().map(SPLIT_NAMES)
    refuse_rows(path, table["split"], splits.isna().to_numpy(), "is not a split. Write train, valid or test")
    return splits.to_numpy(np.int8)


def _dates(path: Path, table: pd.DataFrame) -> np.ndarray | None:
    """Given splits need no dates."""
    if "date" not in table or ("split" in table and (table["split"] != "").all()):
        return None
    distinct = table["date"].drop_duplicates()
    return dates_of(path, distinct)[pd.Index(distinct).get_indexer(table["date"])]
