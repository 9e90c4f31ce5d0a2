"""Which categories stand in for one another. Their roles are the first guess, and outfits correct it."""

import numpy as np

from compat_lit.rules.usage import SlotUsage
from data_prep.roles import BAG, BOTTOM, FOOTWEAR, ONE_PIECE, OUTERWEAR, TOP

SHARED_ROLES = (TOP, BOTTOM, ONE_PIECE, OUTERWEAR, FOOTWEAR, BAG)  # a hat does not stand in for a belt
PRIOR_OUTFITS = 20
RARELY_TOGETHER = 0.6  # a lift. Stand-ins do meet, as layers and as a stylist's alternatives.
SAME_COMPANY = 0.04  # the mean squared difference of two slots' lifts with the others
MOST_COMPARED = 100  # slots, the most used


def inferred_slots(categories: list[str], roles: list[str], usage: SlotUsage) -> dict[str, list[str]]:
    """The slots that are named after a role or have several categories. `usage` is by category."""
    keys = [
        role if role in SHARED_ROLES else f" {name}" for name, role in zip(categories, roles, strict=True)
    ]
    slot_of = np.unique(keys, return_inverse=True)[1]
    misfits = _misfits(slot_of, usage)
    slot_of[misfits] = slot_of.max() + 1 + np.arange(len(misfits))
    trusted = np.array(roles, object)
    trusted[misfits] = ""
    while pair := _stand_ins(slot_of, trusted, usage):
        slot_of[slot_of == pair[1]] = pair[0]

    slots = {}
    for slot in dict.fromkeys(slot_of[np.argsort(-usage.outfits, kind="stable")].tolist()):
        members = sorted(np.flatnonzero(slot_of == slot), key=lambda member: -usage.outfits[member])
        names = [categories[member] for member in members]
        role = max(trusted[members])
        if role in SHARED_ROLES and (role in names or role not in categories):
            slots[role] = names
        elif len(names) > 1:
            slots[f"{names[0]} or the like"] = names
    return slots


def _misfits(slot_of: np.ndarray, usage: SlotUsage) -> np.ndarray:
    """Categories that are commonly worn with the more used ones of their own slot."""
    rank = np.argsort(np.argsort(-usage.outfits, kind="stable"))
    peers = (slot_of[:, None] == slot_of) & (rank[:, None] > rank)
    together, expected = (usage.together * peers).sum(axis=1), (usage.expected * peers).sum(axis=1)
    return np.flatnonzero(together / (expected + PRIOR_OUTFITS) > RARELY_TOGETHER)


def _stand_ins(slot_of: np.ndarray, roles: np.ndarray, by_category: SlotUsage) -> tuple[int, int] | None:
    """The two slots that most surely are rarely worn together, yet with the same others. One has no role.

    Trousers and skirts are such a pair. Trousers and dresses are not, since only trousers come with tops.
    """
    usage = by_category.merged(slot_of)
    slots = np.argsort(-usage.outfits, kind="stable")[:MOST_COMPARED]
    usage = SlotUsage(usage.counts[:, slots])
    lift, company = usage.lift(1, PRIOR_OUTFITS), usage.lift(1, 1).clip(max=1)
    weights = usage.outfits / max(usage.outfits.sum(), 1)
    others = 1 - np.eye(len(slots))
    differences = (company[:, None] - company) ** 2 * others[:, None] * others
    has_role = np.isin(slots, slot_of[roles != ""])
    possible = (lift < RARELY_TOGETHER) & (differences @ weights < SAME_COMPANY) & (others > 0)
    possible &= ~(has_role[:, None] & has_role)
    if not possible.any():
        return None
    first, second = np.unravel_index(np.where(possible, lift, np.inf).argmin(), lift.shape)
    return slots[first], slots[second]
