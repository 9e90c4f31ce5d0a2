"""Bring a run in line with its catalogue folder, without training again."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from compat_lit.run import Provenance, Run
from data_prep.catalog import Catalog, item_table
from data_prep.features.mix import Mix
from data_prep.features.supplied import with_supplied_features
from data_prep.groups import Groups
from data_prep.matrix import read_blocks, temporary_matrix
from data_prep.outfits import ADDED, group_keys
from data_prep.readers import merchant, shopify
from data_prep.readers.folder import read_groups, read_items_table, read_listed
from data_prep.readers.items import spelled_like
from data_prep.runtime.errors import InputError
from data_prep.runtime.files import cache_dir
from data_prep.tables import Columns

READERS = {
    "data_prep.readers.shopify.read": shopify.read_products,
    "data_prep.readers.merchant.read": merchant.read_feed,
}


def in_line_with(run: Run, dir: Path, features: Path | None, columns: Columns, skip_bad_photos: bool) -> Run:
    """The run with the folder's items and outfits, and those from `Stylist.add`. Items keep their rows.

    An item that the folder no longer lists is retired: it stays as context, but is not available.
    """
    old = run.catalog
    listed = read_listed(READERS.get(run.settings["dataset"]["_target_"], read_items_table), dir, columns)
    listed = replace(listed, items=spelled_like(listed.items, old.items))
    listed = _with_features_like(run, listed, features, skip_bad_photos)
    ids = old.ids.append(listed.ids[old.ids.get_indexer(listed.ids) < 0])
    sources = listed.ids.get_indexer(ids)
    unlisted = np.flatnonzero(sources < 0)
    sources[unlisted] = len(listed) + np.arange(len(unlisted))
    still_added = np.isin(unlisted, run.provenance.added_items)
    kept = old.items.iloc[unlisted]
    kept = kept.assign(available=kept["available"] & still_added)
    dtype = np.result_type(old.features, listed.features)
    blocks = _feature_blocks(old, listed, sources)
    new = replace(
        old,
        items=item_table(pd.concat([listed.items, kept]).iloc[sources]),
        features=temporary_matrix(cache_dir(), old.features.shape[1], dtype, blocks),
        photo_dir=listed.photo_dir,
        notes=listed.notes,
        rules=listed.rules,
        skus={**old.skus, **listed.skus},
        headers=listed.headers,
        roles={**old.roles, **listed.roles},
        source_columns=listed.source_columns,
    )
    new = read_groups(new, dir, columns, split_seed=None)
    added_groups = np.setdiff1d(run.provenance.added_groups, group_keys(new))
    provenance = replace(run.provenance, added_items=unlisted[still_added], added_groups=added_groups)
    new = _with_old_splits(_with_added_groups(new, old, provenance), old, provenance)
    return replace(run, catalog=new, inputs=run.model.featurize(new), provenance=provenance)


def _with_features_like(run: Run, listed: Catalog, features: Path | None, skip_bad_photos: bool) -> Catalog:
    old = run.catalog
    if old.backbone and features:
        raise InputError("This run embeds photos itself, so supplied features would not fit. Leave them out.")
    if old.backbone:
        return Mix.of(old.backbone, run.model.device.type).with_features(listed, skip_bad_photos, reuse=old)
    if not features:
        raise InputError("This run was trained on supplied features. Name them with dataset.features=FILE.")
    listed = with_supplied_features(listed, features)
    if (width := listed.features.shape[1]) != old.features.shape[1]:
        raise InputError(f"{features} has {width} features an item. The run needs {old.features.shape[1]}.")
    return listed


def _feature_blocks(old: Catalog, listed: Catalog, sources: np.ndarray) -> Iterator[np.ndarray]:
    """Each item's row `sources[item]` of `listed` or, if that is past its end, the item's row of `old`."""
    is_listed = sources < len(listed)
    for rows in np.split(np.arange(len(sources)), np.flatnonzero(np.diff(is_listed)) + 1):
        if is_listed[rows[0]]:
            yield from read_blocks(listed.features, sources[rows])
        else:
            yield from read_blocks(old.features, rows)


def _with_added_groups(new: Catalog, old: Catalog, provenance: Provenance) -> Catalog:
    keys = pd.Index(group_keys(old))
    added = keys.isin(provenance.added_groups) & ~keys.duplicated()
    groups = Groups.join(new.groups, old.groups.take(added))
    return replace(new, groups=groups, group_ids=new.group_ids.append(old.group_ids[added]))


def _with_old_splits(new: Catalog, old: Catalog, provenance: Provenance) -> Catalog:
    """Groups that the training had get their split and place back. The others follow, the newest last."""
    keys = group_keys(new)
    later = pd.unique(np.concatenate([group_keys(old), keys]))
    later = later[~np.isin(later, provenance.split_groups)]
    places = pd.Index(keys).get_indexer(np.concatenate([provenance.split_groups, later]))
    splits = np.concatenate([provenance.splits, np.full(len(later), ADDED, np.int8)])
    order = places[places >= 0]
    return replace(
        new, groups=new.groups.take(order), group_ids=new.group_ids[order], splits=splits[places >= 0]
    )
