"""A catalogue's rules: those that are given, and for the rest what its outfits and its categories suggest."""

import re
from collections import Counter
from itertools import chain

import numpy as np

from compat_lit.rules.attributes import value_codes
from compat_lit.rules.rules import Rules, require_known
from compat_lit.rules.slots import inferred_slots
from compat_lit.rules.usage import MOST_OUTFITS, SlotUsage
from data_prep.catalog import FREE_TEXT, Catalog
from data_prep.roles import ACCESSORY, BAG, BOTTOM, FOOTWEAR, HOME, ONE_PIECE, TOP, WORN, role_of
from data_prep.runtime.errors import InputError
from data_prep.runtime.limits import MAX_OUTFIT_ITEMS
from data_prep.tables import column_name

PRIOR_OUTFITS = 30  # what a guess from names and photos counts for
OVER_LIMIT = 0.15  # the share of a slot's outfits that may have more of it: stylists show alternatives
NEVER = 0.25  # a lift
NEARLY_ALL = 0.85
FEWEST_FOR_WHOLE_LOOKS = 100
MOST_OPTIONS = 30  # slots, the most used, that may define a kind of whole look
FEW_WORN = 0.1  # items, for each one for the home
EXCLUDED_ROLES = {ONE_PIECE: (TOP, BOTTOM), HOME: WORN}
WHOLE_ROLES = ((TOP, BOTTOM, FOOTWEAR), (ONE_PIECE, FOOTWEAR))
AUDIENCE = re.compile(r"(.*_)?(gender|sex|age|age_group)")
SEASON = re.compile(r"(.*_)?season")
RARELY_MIXED = 0.1  # of how often items drawn at random would differ


def slot_members(slots: dict[str, list[str]], categories: list[str]) -> dict[str, list[str]]:
    """With each further category as a slot of its own."""
    listed = set(chain(*slots.values()))
    return slots | {name: [name] for name in categories if name not in listed}


def slot_numbers(members: dict[str, list[str]], categories: list[str]) -> np.ndarray:
    """Each category's place among the slots."""
    numbers = {name: slot for slot, names in enumerate(members.values()) for name in names}
    return np.array([numbers[name] for name in categories])


def completed(given: Rules, catalog: Catalog, by_category: SlotUsage, source: str) -> Rules:
    """Each part that was given stands, and the others are inferred to suit it. `source` gave them."""
    categories = sorted(catalog.items["category"].unique())
    roles = _roles(catalog)
    # Links and pairs are parts of looks, so what they lack says nothing.
    are_looks = len(by_category) > 0 and np.median(by_category.counts.sum(axis=1)) > 2
    if "slots" in given.model_fields_set:
        slots = _checked_slots(given.slots, categories, source)
    else:
        slots = inferred_slots(
            categories, list(roles.values()), by_category if are_looks else by_category.emptied()
        )
    members = slot_members(slots, categories)
    require_known(source, "slot", given.named_slots, members)
    require_known(source, "attribute", map(column_name, given.keep_to + given.prefer), catalog.attributes)

    names, usage = np.array(list(members), object), by_category.merged(slot_numbers(members, categories))
    slot_roles = np.array([next(filter(None, map(roles.get, own)), "") for own in members.values()])
    looks = usage if are_looks else usage.emptied()
    excluded = _excluded(usage, looks, slot_roles)
    for own in given.whole_looks:
        excluded[np.ix_(np.isin(names, own), np.isin(names, own))] = False
    whole_looks = _whole_looks(looks, slot_roles, excluded)
    limits = {name: limit for name, limit in zip(names, _limits(usage), strict=True) if limit > 1}
    if len(names) == 1 or "" in members:  # its items are of all kinds
        limits["" if "" in members else names[0]] = MAX_OUTFIT_ITEMS
    keep_to = [name for name in catalog.attributes if AUDIENCE.fullmatch(name)]
    inferred = Rules(
        slots=slots,
        limits=limits,
        never_together=_listed_once(excluded, names),
        whole_looks=[list(names[own]) for own in whole_looks],
        keep_to=keep_to,
        prefer=[
            name
            for name in catalog.attributes
            if name not in (*keep_to, *FREE_TEXT) and _is_unmixed(catalog, name)
        ],
    )
    return inferred.model_copy(update=given.model_dump(exclude_unset=True, exclude={"slots"}))


def _roles(catalog: Catalog) -> dict[str, str]:
    """By category, in order. In a shop for the home, the few that seem to be worn were likely misread."""
    sizes = catalog.items["category"].value_counts().sort_index()
    roles = sizes.index.to_series().map(lambda name: role_of(catalog, name))
    if sizes[roles.isin(WORN)].sum() < FEW_WORN * sizes[roles == HOME].sum():
        roles[roles.isin(WORN)] = HOME
    return roles.to_dict()


def _checked_slots(slots: dict[str, list[str]], categories: list[str], source: str) -> dict[str, list[str]]:
    listed = Counter(chain(*slots.values()))
    require_known(source, "category", listed, categories)
    if twice := [name for name, count in listed.items() if count > 1]:
        raise InputError(f"{source}, slots: {twice[0]} is listed twice. Keep it in one slot.")
    if empty := [name for name, own in slots.items() if not own]:
        raise InputError(f"{source}, slots: {empty[0]} has no category. Give it one, or remove it.")
    if taken := [name for name in slots if name in categories and name not in listed]:
        raise InputError(f"{source}, slots: {taken[0]} is also a category. List it, or rename the slot.")
    return slots


def _limits(usage: SlotUsage) -> list[int]:
    limits = np.ones(len(usage.outfits), int)
    for count in range(1, int(usage.counts.data.max(initial=0))):
        limits += (usage.counts > count).sum(axis=0) > OVER_LIMIT * (usage.outfits + PRIOR_OUTFITS)
    return limits.tolist()


def _excluded(usage: SlotUsage, looks: SlotUsage, roles: np.ndarray) -> np.ndarray:
    """(slots, slots). In a shop for clothes, what has no known role is taken to be worn."""
    if np.isin(roles, WORN).sum() > np.sum(roles == HOME):
        roles = np.where(roles == "", ACCESSORY, roles)
    guessed = np.zeros((len(roles), len(roles)), bool)
    for role, others in EXCLUDED_ROLES.items():
        guessed |= np.outer(roles == role, np.isin(roles, others))
    guessed |= guessed.T
    # Either guess gives way once about PRIOR_OUTFITS outfits speak against it.
    lifts = np.where(guessed, usage.lift(0, PRIOR_OUTFITS / NEVER), looks.lift(1, PRIOR_OUTFITS * NEVER))
    excluded = lifts < NEVER
    np.fill_diagonal(excluded, False)
    return excluded


def _listed_once(excluded: np.ndarray, names: np.ndarray) -> dict[str, list[str]]:
    """Each pair under the slot that has more of them, which keeps the lists few."""
    excluded, lists = excluded.copy(), {}
    while excluded.any():
        slot = excluded.sum(axis=1).argmax()
        lists[names[slot]] = list(names[excluded[slot]])
        excluded[slot] = excluded[:, slot] = False
    return lists


def _whole_looks(usage: SlotUsage, roles: np.ndarray, excluded: np.ndarray) -> list[list[int]]:
    """However usual a bag is, a look is whole without one."""
    learned = _learned_whole_looks(usage, excluded) if len(usage) >= FEWEST_FOR_WHOLE_LOOKS else []
    learned = [[slot for slot in slots if roles[slot] not in (BAG, ACCESSORY)] for slots in learned]
    if any(learned):
        order = {role: place for place, role in enumerate(WORN)}
        return [sorted(slots, key=lambda slot: order.get(roles[slot], 0)) for slots in learned if slots]
    first_slot = {role: slot for slot, role in reversed(list(enumerate(roles)))}
    guessed = [[first_slot[role] for role in own if role in first_slot] for own in WHOLE_ROLES]
    return [slots for slots in guessed if set(roles[slots]) - {FOOTWEAR}]


def _learned_whole_looks(usage: SlotUsage, excluded: np.ndarray) -> list[list[int]]:
    """What nearly always joins each of a few slots that exclude each other and cover nearly all outfits."""
    most_used = np.argsort(-usage.outfits, kind="stable")[:MOST_OPTIONS]
    by_use = most_used[usage.outfits[most_used] >= PRIOR_OUTFITS]
    common = np.flatnonzero(usage.outfits >= NEARLY_ALL * len(usage))
    for first in by_use:
        options = [first]
        for slot in by_use:
            if excluded[slot, options].all() and usage.outfits[options].sum() < NEARLY_ALL * len(usage):
                options.append(slot)
        if len(options) > 1 and usage.outfits[options].sum() >= NEARLY_ALL * len(usage):
            return [
                np.flatnonzero(usage.together[o] >= NEARLY_ALL * usage.outfits[o]).tolist() for o in options
            ]
    return [common.tolist()] if len(common) else []


def _is_unmixed(catalog: Catalog, name: str) -> bool:
    """Whether outfits almost never have two of its values. Until they tell, that holds for a season only."""
    outfits = catalog.groups.take(slice(-MOST_OUTFITS, None))
    codes = value_codes(catalog.items[name].iloc[outfits.members])
    values, neighbours = codes[codes >= 0], np.diff(outfits.owners[codes >= 0]) == 0
    mixed = (np.diff(values) != 0)[neighbours].sum()
    expected = neighbours.sum() * (1 - ((np.bincount(values) / max(len(values), 1)) ** 2).sum())
    prior = 0 if SEASON.fullmatch(name) else 1
    prior_pairs = PRIOR_OUTFITS * RARELY_MIXED
    return bool((mixed + prior * prior_pairs) / (expected + prior_pairs) < RARELY_MIXED)
