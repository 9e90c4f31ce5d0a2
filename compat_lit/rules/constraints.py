"""A catalogue's rules as arrays: which slots an outfit may take or lacks, and how far it breaks them."""

from collections.abc import Mapping
from copy import copy
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from compat_lit.rules.attributes import KeptAttributes
from compat_lit.rules.inference import completed, slot_members, slot_numbers
from compat_lit.rules.rules import Rules
from compat_lit.rules.usage import SlotUsage
from data_prep.catalog import RULES_FILE, Catalog
from data_prep.groups import Groups
from data_prep.runtime.limits import MAX_OUTFIT_ITEMS

USUAL = 0.3  # an outfit lacks a slot that this share of those like it have
PRIOR_OUTFITS = 3  # in which a slot is as usual as its share of the catalogue suggests
PRIOR_PIECES, MOST_PRIOR_SHARE = 5, 0.5
SURPLUS_COST, CLASH_COST = 9.0, 2.5  # in log-odds: of an outfit all in one slot, and of one pair
FEWEST_PIECES = 4  # of a look that has no set of `whole_looks` to go by
MOST_ADDED = 6  # extras


class Faults(NamedTuple):
    """For each member of some outfits."""

    surplus: np.ndarray  # its part in what its slot has too many: a half for each of two pairs of shoes
    clashes: np.ndarray  # the members that it may not be with. Those of another season count as one at most.


class Constraints:
    """`overrides` replace parts of the shop's rules. With False there are no rules at all."""

    def __init__(self, catalog: Catalog, overrides: Mapping[str, Any] | bool = True) -> None:
        by_category, self.rules = SlotUsage.of_categories(catalog), Rules()
        if overrides is not False:
            own = {} if overrides is True else overrides
            source = "rules" if own else RULES_FILE
            self.rules = completed(
                Rules.parse({**catalog.rules, **own}, source), catalog, by_category, source
            )
        rules, categories = self.rules, sorted(catalog.items["category"].unique())
        members = slot_members(rules.slots, categories)
        number = {name: slot for slot, name in enumerate(members)}
        self.slot_of_category = slot_numbers(members, categories)
        self.usage = by_category.merged(self.slot_of_category)

        usual_limit = MAX_OUTFIT_ITEMS if overrides is False else 1
        self.limits = np.array([rules.limits.get(name, usual_limit) for name in members])
        self.excluded = np.zeros((len(members), len(members)), bool)
        for name, others in rules.never_together.items():
            self.excluded[number[name], [number[other] for other in others if other != name]] = True
        self.excluded |= self.excluded.T
        whole_looks = (list(dict.fromkeys(number[name] for name in own)) for own in rules.whole_looks)
        self.whole_looks = [own for own in whole_looks if not self.excluded[np.ix_(own, own)].any()]
        self._attributes = catalog.attributes
        self._place_items(catalog, catalog.codes("category"))

    def with_items(self, catalog: Catalog, categories: np.ndarray) -> "Constraints":
        """For further items, by their codes of `categories`. A new category or column may bring new rules."""
        if categories.max() + 1 > len(self.slot_of_category) or catalog.attributes != self._attributes:
            return Constraints(catalog)
        changed = copy(self)
        changed._place_items(catalog, categories)
        return changed

    def _place_items(self, catalog: Catalog, categories: np.ndarray) -> None:
        self.slot_of_item = self.slot_of_category[categories]
        self.rows = Groups.from_owners(self.slot_of_item)
        self.kept = KeptAttributes.of(catalog, self.rules.keep_to)
        self.preferred = KeptAttributes.of(catalog, self.rules.prefer)
        self._shares = lru_cache(1024)(self._shares_beside)

    def open_slots(self, slots: np.ndarray) -> np.ndarray:
        """A mask of those in which an outfit with these slots may take a further item."""
        has_room = np.bincount(slots, minlength=len(self.limits)) < self.limits
        return has_room & ~self.excluded[slots].any(axis=0)

    def ways_to_complete(self, slots: np.ndarray) -> list[list[int]]:
        """What is missing of each set of `whole_looks` that is within reach and has most of these slots."""
        have, is_open = set(slots.tolist()), self.open_slots(slots)
        reachable = [own for own in self.whole_looks if is_open[list(set(own) - have)].all()]
        most = max((len(have.intersection(own)) for own in reachable), default=0)
        best = [own for own in reachable if len(have.intersection(own)) == most]
        return [[slot for slot in own if slot not in have] for own in best] or [[]]

    def extras(self, slots: list[int], usual: float = USUAL) -> list[int]:
        """Further slots that at least this share of outfits like this one have, the most usual first."""
        shares, chosen = self._shares(frozenset(slots)), list(slots)
        has_whole_look = any(set(own) <= set(slots) for own in self.whole_looks)
        fewest = 0 if has_whole_look else FEWEST_PIECES
        for slot in np.argsort(-shares, kind="stable").tolist():
            if len(chosen) == len(slots) + MOST_ADDED or (shares[slot] < usual and len(chosen) >= fewest):
                break
            if slot not in chosen and not self.excluded[slot, chosen].any():
                chosen.append(slot)
        while len(chosen) < fewest and (is_open := self.open_slots(np.array(chosen, int))).any():
            chosen.append(int(np.argmax(shares * is_open)))  # a shop with few slots fills one again
        return chosen[len(slots) :]

    def lacking(self, slots: np.ndarray) -> list[int]:
        """Slots to add that go together, the needed ones first. A full outfit gets the most usual extra."""
        needed = self.ways_to_complete(slots)[0]
        have = [*slots.tolist(), *needed]
        lacking = needed + self.extras(have) or self.extras(have, 0)[:1]
        return list(dict.fromkeys(lacking or np.flatnonzero(self.open_slots(slots)).tolist()))

    def faults(self, outfits: Groups, slots: np.ndarray | None = None) -> Faults:
        """`slots` has that of each member, which new items need."""
        slots = self.slot_of_item[outfits.members] if slots is None else slots
        places = outfits.with_members(np.arange(len(slots))).leave_one_out()
        own, other = places.owners, places.members
        in_slot = places.sum(slots[own] == slots[other]) + 1
        nodes = outfits.members[own], outfits.members[other]
        barred = self.excluded[slots[own], slots[other]] | self.kept.clash(*nodes)
        clashes = places.sum(barred) + places.mean(self.preferred.clash(*nodes))
        return Faults((1 - self.limits[slots] / in_slot).clip(min=0), clashes)

    def allows(self, outfits: Groups) -> np.ndarray:
        return outfits.sum(np.add(*self.faults(outfits))) == 0

    def penalty(self, outfits: Groups, slots: np.ndarray | None = None) -> np.ndarray:
        """What its faults take off each outfit's log-odds.

        Stylists often show a second pair of shoes, so a surplus counts by its share of the outfit.
        """
        surplus, clashes = self.faults(outfits, slots)
        share = outfits.sum(surplus) / (outfits.sizes - 1)
        return SURPLUS_COST * share**3 + CLASH_COST * outfits.sum(clashes) / 2

    def _shares_beside(self, slots: frozenset[int]) -> np.ndarray:
        """Each slot's share of the outfits that have the most of these."""
        present = self.usage.present
        have = present @ np.isin(np.arange(len(self.limits)), list(slots)).astype(np.float32)
        like = (have == have.max(initial=min(len(slots), 1))).astype(np.float32)
        prior = np.minimum(PRIOR_PIECES * self.rows.sizes / len(self.slot_of_item), MOST_PRIOR_SHARE)
        return (like @ present + PRIOR_OUTFITS * prior) / (like.sum() + PRIOR_OUTFITS)
