"""Approved looks as outfits of a Catalog."""

from collections.abc import Sequence
from itertools import compress

import numpy as np
import pandas as pd

from compat_lit.decisions.log import Decision, DecisionLog
from data_prep.catalog import SPLITS, Catalog
from data_prep.groups import Groups
from data_prep.outfits import ADDED, content_keys, keys_of_groups_with

PREFIX = "approved-"  # of such an outfit's id, before that of its decision
OUTFIT_ID = PREFIX + "[0-9a-f]{24}"


def is_approved(catalog: Catalog) -> np.ndarray:
    """For each group, whether it came from a decision."""
    found = np.array(catalog.group_ids.str.startswith(PREFIX), bool)
    if found.any():
        found[found] = catalog.group_ids[found].str.fullmatch(OUTFIT_ID)
    return found


def has_approved(catalog: Catalog, split: str) -> bool:
    return bool(is_approved(catalog)[catalog.splits == SPLITS.index(split)].any())


def rows_of(decisions: Sequence[Decision], catalog: Catalog) -> Groups:
    """With −1 for an item that the catalogue does not have."""
    return Groups.from_lists(list(map(catalog.first_row, own.lasting_names, own.items)) for own in decisions)


def with_approved(catalog: Catalog, log: DecisionLog) -> Catalog:
    """With the approved looks that it lacks, as context, and without those that are no longer approved."""
    if not log.records:
        return catalog
    approved = [decision for decision in log.in_force() if decision.action == "approve"]
    ids = [PREFIX + decision.decision_id for decision in approved]
    rows = np.flatnonzero(is_approved(catalog))
    own_ids, still_approved = catalog.group_ids[rows].tolist(), set(ids)
    stays = np.ones(len(catalog.groups), bool)
    stays[rows] = [own in still_approved or own.removeprefix(PREFIX) not in log.records for own in own_ids]

    looks = rows_of(approved, catalog)
    looks = looks.keep(looks.members >= 0).distinct()
    keys = pd.Index(content_keys(looks, catalog.ids))
    is_known = keys.isin(keys_of_groups_with(looks.members, catalog, stays)) | keys.duplicated()
    joins = (looks.sizes > 1) & ~is_known & ~np.isin(ids, own_ids)
    groups, group_ids = catalog.groups, catalog.group_ids
    if not stays.all():
        groups, group_ids = groups.take(stays), group_ids[stays]
    return catalog.with_groups(
        Groups.join(groups, looks.take(joins)),
        group_ids.append(pd.Index(compress(ids, joins), dtype="str")),
        np.concatenate([catalog.splits[stays], np.full(joins.sum(), ADDED, np.int8)]),
    )
