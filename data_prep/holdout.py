"""Hold out whole items, to test a model on a range of which it has seen no outfit."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from data_prep.catalog import Catalog
from data_prep.runtime.errors import InputError, unknown
from data_prep.tables import column_name, conditions_of

RANDOM_SHARE = 0.3  # of an outfit of five, two or more items are then held out half of the time


def with_holdout(catalog: Catalog, holdout: Sequence[str], seed: int) -> Catalog:
    """`holdout` is conditions such as season=2023, or `random`, or a share to draw at random."""
    if not holdout:
        return catalog
    name = ",".join(holdout)
    mask = _matching(catalog, holdout) if "=" in name else _drawn(catalog, name, seed)
    held = replace(catalog, held_out=np.flatnonzero(mask), holdout=name, fitb={}, compat={})
    if not len(held.asked("test")) or not len(held.split("train")):
        raise InputError(
            f"dataset.holdout=[{name}] takes {mask.sum():,} of {len(mask):,} items, which leaves no "
            f"{catalog.group_word} to train on or none to test on. Choose another range."
        )
    return held.noting(
        f"{mask.sum():,} items ({name}) are held out as a new range, and only they are tested on."
    )


def _matching(catalog: Catalog, conditions: Sequence[str]) -> np.ndarray:
    mask = np.ones(len(catalog), bool)
    for header, values in conditions_of("dataset.holdout", conditions).items():
        name, names = column_name(header), ["category", *catalog.attributes]
        if name not in names:
            raise unknown("attribute", name, names)
        known = set(catalog.items[name])
        if absent := set(values) - known:
            raise unknown(name, absent.pop(), known)
        mask &= catalog.items[name].isin(values).to_numpy()
    return mask


def _drawn(catalog: Catalog, name: str, seed: int) -> np.ndarray:
    """By a hash of the product, so that its variants go together and the order of the rows plays no part."""
    share = RANDOM_SHARE if name == "random" else pd.to_numeric(name, errors="coerce")
    if not 0 < share < 1:
        raise InputError(
            f"dataset.holdout={name} is unclear. Write [season=2023], random, or a share such as 0.3."
        )
    products = catalog.items["product_id"].where(catalog.items["product_id"] != "", catalog.items["item_id"])
    return pd.util.hash_array((f"{seed}:" + products).to_numpy(object)) / 2**64 < share
