"""A catalogue folder: items.csv, images/ and, if there are any, outfits.csv or links.csv."""

import posixpath
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import yaml

from data_prep.catalog import RULES_FILE, Catalog, item_table
from data_prep.features.photos import SUFFIXES
from data_prep.groups import Groups
from data_prep.outfits import TEST, TRAIN, VALID, with_groups
from data_prep.readers.question_files import read_compat, read_fitb
from data_prep.runtime.errors import InputError
from data_prep.tables import find_table, read_table, refuse_rows

SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), TRAIN),
    **dict.fromkeys(("valid", "validation", "val", "dev"), VALID),
    **dict.fromkeys(("test", "testing"), TEST),
}
YES_OR_NO = {
    **dict.fromkeys(("", "1", "1.0", "true", "t", "yes", "y", "in stock", "in_stock"), True),
    **dict.fromkeys(("0", "0.0", "false", "f", "no", "n", "out of stock", "out_of_stock"), False),
}


def read(dir: Path, columns: Mapping[str, str] | None = None, split_seed: int = 0) -> Catalog:
    catalog = read_groups(read_folder_items(dir, columns), dir, columns, split_seed)
    if catalog.links:
        return catalog
    files = {(t, s): dir / f"{t}_{s}.jsonl" for t in ("fitb", "compat") for s in ("valid", "test")}
    files = {key: path for key, path in files.items() if path.is_file()}
    return replace(
        catalog,
        fitb={split: read_fitb(path, catalog.ids) for (task, split), path in files.items() if task == "fitb"},
        compat={s: read_compat(path, catalog.ids) for (task, s), path in files.items() if task == "compat"},
    )


def read_folder_items(dir: Path, columns: Mapping[str, str] | None) -> Catalog:
    if not dir.is_dir():
        raise InputError(f"{dir} is not a folder. Point dataset.dir at the one that holds items.csv.")
    catalog = read_items(find_table(dir, "items") or dir / "items.csv", dir / "images", columns)
    return replace(catalog, rules=_read_rules(dir))


def read_groups(
    catalog: Catalog, dir: Path, columns: Mapping[str, str] | None, split_seed: int | None
) -> Catalog:
    """The folder's outfits or links. With no `split_seed`, their splits and dates are not looked at."""
    outfits, links = find_table(dir, "outfits"), find_table(dir, "links")
    if outfits and links:
        raise InputError(f"{dir} has both {outfits.name} and {links.name}. Keep one of them.")
    if links:
        return read_links(catalog, links, columns, split_seed)
    if outfits:
        return read_outfits(catalog, outfits, columns, split_seed)
    none = Catalog(catalog.name, catalog.items)
    catalog = replace(catalog, groups=none.groups, group_ids=none.group_ids, splits=none.splits)
    return catalog.noting(f"{dir} has neither outfits.csv (outfit_id,item_id) nor links.csv (item_a,item_b).")


def read_items(path: Path, photo_dir: Path, columns: Mapping[str, str] | None = None) -> Catalog:
    """A Catalog of the items alone, named after their folder. Rows of one id are merged."""
    table = read_table(path, ["item_id"], columns)
    if table.empty:
        raise InputError(f"{path} lists no items. Add one row for each.")
    items = items_of(path, table, photo_dir)
    catalog = Catalog(
        path.absolute().resolve().parent.name,
        items,
        photo_dir=photo_dir.absolute(),
        source_columns=tuple(table.columns[(table != "").any()]),
    )
    repeats = len(table) - len(items)
    return (
        catalog.noting(f"{repeats:,} further rows of an item were merged into its first.")
        if repeats
        else catalog
    )


def items_of(source: Path | str, table: pd.DataFrame, photo_dir: Path | None) -> pd.DataFrame:
    """A user's table of text as a Catalog's items. Without a `photo_dir`, they have no photos."""
    table = table.drop(columns="digest", errors="ignore")
    if "available" in table:
        available = table["available"].str.casefold().map(YES_OR_NO)
        refuse_rows(source, table["available"], available.isna(), "is neither yes nor no. Write 1 or 0")
        table["available"] = np.where(table["available"] == "", "", np.where(available, "yes", "no"))
    table["image"] = _photo_names(source, table, photo_dir) if photo_dir else ""
    items = _merge_rows(source, table) if table["item_id"].duplicated().any() else table
    if "available" in items:
        items["available"] = items["available"] != "no"
    return item_table(items)


def read_outfits(
    catalog: Catalog, path: Path, columns: Mapping[str, str] | None, split_seed: int | None
) -> Catalog:
    table = read_table(path, ["outfit_id", "item_id"], columns)
    owners, ids = pd.factorize(table["outfit_id"])
    members = _item_rows(catalog, path, table["item_id"])[np.argsort(owners, kind="stable")]
    splits, dates = (None, None) if split_seed is None else (_splits(path, table), _dates(path, table))
    if splits is not None:
        splits, of_row = pd.Series(splits).groupby(owners).first().to_numpy(), splits
        refuse_rows(path, table["outfit_id"], splits[owners] != of_row, "has rows in two splits. Choose one")
    if dates is not None:
        dates = pd.Series(dates).groupby(owners).max().to_numpy()
    groups = Groups.from_sizes(np.bincount(owners), members)
    return with_groups(
        replace(catalog, links=False),
        groups,
        ids,
        path,
        splits=splits,
        dates=dates,
        split_seed=split_seed or 0,
    )


def read_links(
    catalog: Catalog, path: Path, columns: Mapping[str, str] | None, split_seed: int | None
) -> Catalog:
    table = read_table(path, ["item_a", "item_b"], columns)
    pairs = np.stack([_item_rows(catalog, path, table[end]) for end in ("item_a", "item_b")], axis=1)
    splits, dates = (None, None) if split_seed is None else (_splits(path, table), _dates(path, table))
    return with_groups(
        replace(catalog, links=True),
        Groups.from_matrix(pairs),
        pd.Index(table["item_a"] + " + " + table["item_b"]),
        path,
        splits=splits,
        dates=dates,
        split_seed=split_seed or 0,
    )


def _read_rules(dir: Path) -> dict[str, Any]:
    """With every value as text, so that a category called No or 2024 stays one."""
    paths = [path for path in sorted(dir.iterdir()) if path.name.lower() in (RULES_FILE, "rules.yml")]
    if len(paths) > 1:
        raise InputError(f"{dir} has {paths[0].name} and {paths[1].name}. Keep one of them.")
    try:
        rules = yaml.load(paths[0].read_bytes(), yaml.BaseLoader) if paths else None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(
            f"{paths[0]}, line {line}: {error.problem}. Indent with spaces, and quote names that hold , or :."
        ) from None
    except yaml.YAMLError:
        raise InputError(f"{paths[0]} is not text in the UTF-8 encoding. Save it again as UTF-8.") from None
    if rules and not isinstance(rules, dict):
        raise InputError(f"{paths[0]} should hold lines such as `keep_to: [gender]`. Start from a run's own.")
    return rules or {}


def _photo_names(path: Path | str, table: pd.DataFrame, photo_dir: Path) -> pd.Series:
    """Each row's photos: those that it names, or else the file that is named after its id."""
    files = sorted(photo_dir.iterdir()) if photo_dir.is_dir() else []
    by_id = {file.stem: file.name for file in files if file.suffix.lower() in SUFFIXES}
    named_after_id = table["item_id"].map(by_id).astype("str").fillna("")
    if "image" not in table:
        return named_after_id
    present = {file.name for file in files}

    def tidy(cell: str) -> str:
        if cell in present:
            return cell
        names = (name.strip().replace("\\", "/") for name in cell.replace(";", "|").split("|"))
        return "|".join(posixpath.normpath(name).removeprefix(f"{photo_dir.name}/") for name in names if name)

    names = table["image"].map(tidy)
    outside = names.str.contains(r"(?:^|\|)(?:/|\.\.(?:/|$)|[A-Za-z]:)")
    refuse_rows(path, table["image"], outside, f"is outside {photo_dir}. Move the photo there")
    return names.where(names != "", named_after_id)


def _merge_rows(path: Path | str, table: pd.DataFrame) -> pd.DataFrame:
    given = table.where(table != "")
    items = given.groupby("item_id", sort=False).first()
    for name in items.columns.intersection(["category", "product_id", "available"]):
        clash = given[name].notna() & (given[name] != table["item_id"].map(items[name]))
        refuse_rows(path, table["item_id"], clash, f"stands above with another {name}. Keep one")
    photos = given.dropna(subset="image").groupby("item_id")["image"]
    items["image"] = photos.agg(lambda cells: "|".join(dict.fromkeys("|".join(cells).split("|"))))
    return items.fillna("").reset_index()


def _item_rows(catalog: Catalog, path: Path, cells: pd.Series) -> np.ndarray:
    codes, ids = pd.factorize(cells)
    rows = catalog.ids.get_indexer(ids)[codes]
    refuse_rows(path, cells, rows < 0, "is not among the items. Add it there, or remove the row")
    return rows


def _splits(path: Path, table: pd.DataFrame) -> np.ndarray | None:
    if "split" not in table or (table["split"] == "").all():
        return None
    splits = table["split"].str.casefold().map(SPLIT_NAMES)
    refuse_rows(path, table["split"], splits.isna(), "is not a split. Write train, valid or test")
    return splits.to_numpy(np.int8)


def _dates(path: Path, table: pd.DataFrame) -> np.ndarray | None:
    """Dates as numbers. Rows without one count as the oldest. Given splits need no dates."""
    if "date" not in table or ("split" in table and (table["split"] != "").all()):
        return None
    dates = pd.to_datetime(table["date"], format="ISO8601", utc=True, errors="coerce")
    unreadable = dates.isna() & (table["date"] != "")
    refuse_rows(path, table["date"], unreadable, "is not written year first. Write it as in 2024-01-31")
    return dates.dt.tz_localize(None).to_numpy().view(np.int64)
