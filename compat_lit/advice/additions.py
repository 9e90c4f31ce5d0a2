"""Items and outfits that join a run without being in its catalogue folder."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from compat_lit.advice.encoded import EncodedCatalog
from compat_lit.advice.scene import Outfit, as_list
from compat_lit.run import ADDED_PREFIX, Provenance, Run
from data_prep.catalog import Catalog
from data_prep.cells import refuse_rows
from data_prep.groups import Groups
from data_prep.outfits import ADDED, content_keys, group_keys, keys_of_groups_with
from data_prep.readers.items import OTHER_NAMES, items_of, skus_of, spelled_like
from data_prep.readers.photo_names import PhotoFolder
from data_prep.runtime.errors import InputError, some
from data_prep.runtime.limits import MAX_OUTFIT_ITEMS
from data_prep.tables import column_name, read_records

RECORDS = "items"  # what messages call them
SOURCES = ("photo", "features")


def with_items(encoded: EncodedCatalog, records: Sequence[Mapping[str, Any]]) -> Run:
    """Each record is a row of items.csv, with a `photo` or `features` besides."""
    run, catalog = encoded.run, encoded.catalog
    rows, sources = zip(
        *(_split_record(n, record, encoded.needs_photos) for n, record in enumerate(records, 1)), strict=True
    )
    table = read_records(
        RECORDS, rows, ["item_id"], run.settings["dataset"].get("columns") or {}, OTHER_NAMES
    )
    ids = table["item_id"]
    refuse_rows(RECORDS, ids, ids.duplicated(), "stands twice. Give each new item an id of its own")
    photos = PhotoFolder(catalog.photo_dir) if catalog.photo_dir and "image" in table else None
    items = spelled_like(items_of(RECORDS, table, photos)[0], catalog.items)
    ids = items["item_id"]
    if len(known := ids[catalog.rows_of(ids) >= 0]):
        raise InputError(f"The run already has an item {some(known)}. Give each new item an id of its own.")
    new = replace(encoded.with_features(items, sources), skus=skus_of(RECORDS, table))
    return _marked_as_added(_with_more_items(run, new), pd.Index(ids))


def with_outfits(encoded: EncodedCatalog, outfits: Sequence[Outfit]) -> Run:
    rows = [sorted({encoded.row(item) for item in as_list(outfit)}) for outfit in outfits]
    if not all(2 <= len(outfit) <= MAX_OUTFIT_ITEMS for outfit in rows):
        raise InputError(
            f"An added outfit needs at least two different items, and at most {MAX_OUTFIT_ITEMS}. "
            "Give a list of outfits, as in outfits=[['a', 'b']]."
        )
    return _with_more_groups(encoded.run, Groups.from_lists(rows))


def with_additions(target: Run, source: Run, since: Provenance) -> Run:
    """`target` with what was added to `source` since its provenance was `since`.

    An item that only an added outfit needs comes along as context, and is not available.
    """
    catalog = source.catalog
    rows = np.setdiff1d(source.provenance.added_items, since.added_items)
    keys = np.setdiff1d(source.provenance.added_groups, since.added_groups)
    groups = catalog.groups.take(np.isin(group_keys(catalog), keys))
    _refuse_clashes(target, catalog, rows)

    needed = np.union1d(rows, groups.members)
    absent = needed[~catalog.ids[needed].isin(target.catalog.ids)]
    if len(absent):
        items = catalog.items.iloc[absent].reset_index(drop=True)
        items["available"] &= np.isin(absent, rows)
        new = Catalog(catalog.name, items, features=catalog.features[absent], skus=catalog.skus)
        if (catalog.backbone, new.features.shape[1]) != _feature_kind(target.catalog):
            raise InputError(
                f"The run was trained again on other features, so {some(new.ids)} cannot join it. "
                "Load it again and add them, or save to another folder."
            )
        target = _with_more_items(target, new)
    members = target.catalog.ids.get_indexer(catalog.ids[groups.members])
    return _with_more_groups(_marked_as_added(target, catalog.ids[rows]), groups.with_members(members))


def _split_record(number: int, record: Mapping[str, Any], needs_photo: bool) -> tuple[dict[str, Any], Any]:
    """Its columns, and its photo or features."""
    if not isinstance(record, Mapping):
        raise InputError(
            f"{RECORDS}, row {number} is no dict. Give items=[{{'item_id': ..., 'photo': ...}}]."
        )
    keys = [key for key in record if column_name(str(key)) in SOURCES]
    given = [record[key] for key in keys if pd.isna(record[key]) is not True]
    if len(given) > 1 or (needs_photo and not given):
        raise InputError(f"{RECORDS}, row {number} needs either a photo or features. Give one of them.")
    return {key: value for key, value in record.items() if key not in keys}, given[0] if given else None


def _feature_kind(catalog: Catalog) -> tuple[object, int]:
    return catalog.backbone, catalog.features.shape[1]


def _refuse_clashes(target: Run, catalog: Catalog, rows: np.ndarray) -> None:
    """The folder's version of an item stands, but neither of two that were both added may give way."""
    places = target.catalog.ids.get_indexer(catalog.ids[rows])
    for row, place in zip(rows, places, strict=True):
        if place not in target.provenance.added_items:
            continue
        if not np.array_equal(catalog.features[row], target.catalog.features[place]):
            raise InputError(
                f"Another item {catalog.ids[row]!r} was added to the run since it was loaded. "
                "Load it again and choose another id, or save to another folder."
            )


def _with_more_items(run: Run, new: Catalog) -> Run:
    return run.with_catalog(run.catalog.with_items(new), run.inputs_with(new))


def _marked_as_added(run: Run, ids: pd.Index) -> Run:
    return run.with_provenance(added_items=np.union1d(run.provenance.added_items, run.catalog.rows_of(ids)))


def _with_more_groups(run: Run, groups: Groups) -> Run:
    old = run.catalog
    keys = pd.Index(content_keys(groups, old.ids))
    fresh = ~keys.duplicated() & ~keys.isin(keys_of_groups_with(groups.members, old))
    earlier = np.isin(run.provenance.split_groups, keys)
    splits = (
        pd.Series(run.provenance.splits[earlier], run.provenance.split_groups[earlier])
        .groupby(level=0)
        .first()
    )
    catalog = old.with_groups(
        Groups.join(old.groups, groups.sorted().take(fresh)),
        old.group_ids.append(pd.Index([f"{ADDED_PREFIX}{k:x}" for k in keys[fresh]], dtype="str")),
        np.concatenate([old.splits, splits.reindex(keys[fresh], fill_value=ADDED).to_numpy(np.int8)]),
    )
    added = np.union1d(run.provenance.added_groups, keys)
    return run.with_catalog(catalog, run.inputs).with_provenance(added_groups=added)
