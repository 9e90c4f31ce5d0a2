"""A catalogue folder: its items and, if there are any, its outfits or links, orders, questions and rules."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import yaml

from data_prep.catalog import RULES_FILE, Catalog
from data_prep.readers.items import read_items
from data_prep.readers.orders import with_orders
from data_prep.readers.outfit_files import NOT_ITEMS, read_links, read_outfits
from data_prep.readers.photo_names import PhotoFolder
from data_prep.readers.question_files import read_compat, read_fitb
from data_prep.runtime.errors import InputError, unknown
from data_prep.tables import Columns, alternatives, column_name, find_table

SOURCES = {"shopify": "products_export*", "merchant": "feed.*"}
ItemReader = Callable[[Path, Columns | None], Catalog]


def read(dir: Path, columns: Columns | None = None, split_seed: int = 0) -> Catalog:
    return read_source(read_items_table, dir, columns, split_seed)


def read_items_table(dir: Path, columns: Columns | None) -> Catalog:
    if not (path := find_table(dir, "items")):
        sources = [name for name, stem in SOURCES.items() if any(dir.glob(stem))]
        remedy = f"Use dataset={sources[0]}." if sources else "It should be a table with the column item_id."
        raise InputError(f"{dir / 'items.csv'} does not exist. {remedy}")
    return read_items(path, PhotoFolder(dir / "images"), columns)


def read_source(reader: ItemReader, dir: Path, columns: Columns | None, split_seed: int) -> Catalog:
    catalog = read_groups(read_listed(reader, dir, columns), dir, columns, split_seed)
    if catalog.links:
        return catalog
    files = {(t, s): dir / f"{t}_{s}.jsonl" for t in ("fitb", "compat") for s in ("valid", "test")}
    files = {key: path for key, path in files.items() if path.is_file()}
    return replace(
        catalog,
        fitb={split: read_fitb(path, catalog.ids) for (task, split), path in files.items() if task == "fitb"},
        compat={s: read_compat(path, catalog.ids) for (task, s), path in files.items() if task == "compat"},
    )


def read_listed(reader: ItemReader, dir: Path, columns: Columns | None) -> Catalog:
    """The items, with the shop's rules."""
    if not dir.is_dir():
        raise InputError(f"{dir} is not a folder. Point dataset.dir at the one that holds the catalogue.")
    return replace(reader(dir, columns), rules=_read_rules(dir))


def read_groups(catalog: Catalog, dir: Path, columns: Columns | None, split_seed: int | None) -> Catalog:
    """The folder's outfits or links, and orders. With no `split_seed`, splits and dates are not looked at."""
    outfits, links = find_table(dir, "outfits"), find_table(dir, "links")
    if outfits and links:
        raise InputError(f"{dir} has both {outfits.name} and {links.name}. Keep one of them.")
    if links:
        catalog = read_links(catalog, links, columns, split_seed)
    elif outfits:
        catalog = read_outfits(catalog, outfits, columns, split_seed)
    else:
        none = Catalog(catalog.name, catalog.items)
        catalog = replace(catalog, groups=none.groups, group_ids=none.group_ids, splits=none.splits)
        catalog = catalog.noting(
            f"{dir} has neither outfits.csv (outfit_id,item_id) nor links.csv (item_a,item_b)."
        )
    catalog = with_orders(catalog, dir, columns)
    _refuse_unused(columns or {}, catalog, dir, has_groups=bool(outfits or links))
    return catalog


def _refuse_unused(columns: Columns, catalog: Catalog, dir: Path, has_groups: bool) -> None:
    """A mapping that no table has."""
    headers = [header for own in catalog.headers.values() for header in own.values()]
    for ours, theirs in columns.items():
        if (has_groups or ours not in NOT_ITEMS) and set(map(column_name, headers)).isdisjoint(
            alternatives(theirs)
        ):
            error = unknown("column", ", ".join(alternatives(theirs)), headers)
            raise InputError(f"dataset.columns.{ours} names no column in {dir}. {error}")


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
