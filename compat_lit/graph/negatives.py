"""Wrong answers that nothing but compatibility tells from the right one."""

import numpy as np

from compat_lit.graph.context import Context
from data_prep.catalog import Catalog
from data_prep.groups import Groups
from data_prep.questions import Compat

TRIES = 8
FEWEST_PEERS = 3
BANDS_PER_DOUBLING = (3, 1, 0.4, 0)  # of popularity. The last two are the relaxed ones.
MOST_BANDS = 128


def any_of_category(
    catalog: Catalog, categories: np.ndarray, items: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    """(items, count), drawn evenly from each item's category, apart from a held-out range."""
    pool = np.flatnonzero(~catalog.is_held_out)
    pool = pool[np.argsort(categories[pool], kind="stable")]
    first, end = (np.searchsorted(categories[pool], categories[items], side) for side in ("left", "right"))
    return pool[rng.integers(first[:, None], end[:, None], (len(items), count))]


class NegativeSampler:
    """Draws stand-ins for the items of `outfits`, of the same category and `catalog.match` attributes.

    If `matched`, they are also as popular in training, and come from `outfits` where they can, so
    that they follow the same distribution as the right answers. An item without such peers gets no
    stand-in, since popularity would give it away. Only if most lack them are first the popularity
    and then the attributes relaxed. The category never is, nor whether an item is new.
    """

    def __init__(self, catalog: Catalog, split: str, outfits: Groups, matched: bool) -> None:
        self.size, everything = len(catalog), catalog.id_order
        self.known_links = Context(catalog.known_at(split), self.size) if catalog.links else None
        popularity = np.bincount(catalog.split("train").members, minlength=self.size)
        is_new = catalog.is_held_out.astype(int) + (matched & (popularity == 0))
        strata = catalog.codes("category", *catalog.match) * 3 + is_new
        if matched:
            doublings = np.log2(1 + popularity)
            bands = [
                strata * MOST_BANDS + np.ceil(doublings * steps).astype(int) for steps in BANDS_PER_DOUBLING
            ]
            tiers = [(band, pool) for band in bands for pool in (outfits.members, everything)]
            close, loose = tiers[:4], tiers[4:]
        else:
            used = everything[np.isin(everything, outfits.members)]
            close, loose = [(strata, used), (strata, everything)], []
        cells = close[-1][0]
        enough_peers = np.mean(np.bincount(cells)[cells[outfits.members]] > FEWEST_PEERS) >= 0.5
        any_attributes = catalog.codes("category") * 3 + is_new, everything
        tiers = close if enough_peers else [*close, *loose, any_attributes]
        self.tiers = [(cells, pool[np.argsort(cells[pool], kind="stable")]) for cells, pool in tiers]

    def beside(
        self, queries: Groups, answers: np.ndarray, count: int, rng: np.random.Generator
    ) -> np.ndarray:
        """`count` distinct stand-ins for each answer, none in its query; -1 where there are too few."""
        taken = [queries.owners * self.size + queries.members, np.arange(len(answers)) * self.size + answers]
        partners = queries.members[queries.offsets[:-1]]
        columns = []
        for _ in range(count):
            columns.append(self._draw(answers, np.arange(len(answers)), np.concatenate(taken), partners, rng))
            taken.append((np.arange(len(answers)) * self.size + columns[-1])[columns[-1] >= 0])
        return np.column_stack(columns)

    def against(self, real: Groups, rng: np.random.Generator) -> Compat:
        """Each real outfit and a shuffled one, with every item replaced. A link keeps one of its ends."""
        members = real.members.copy()
        if self.known_links is not None:
            ends = real.offsets[:-1] + rng.integers(2, size=len(real))
            members[ends] = self.beside(real.leave_one_out().take(ends), members[ends], 1, rng)[:, 0]
        else:
            taken = real.owners * self.size + real.members
            for place in range(real.sizes.max(initial=0)):
                owners = np.flatnonzero(real.sizes > place)
                spots = real.offsets[owners] + place
                drawn = self._draw(members[spots], owners, taken, owners, rng)
                # An item without a stand-in stays, so that it does not rule out all its outfits.
                members[spots] = np.where(drawn < 0, members[spots], drawn)
                taken = np.concatenate([taken, owners * self.size + members[spots]])
        usable = (real.sum(members < 0) == 0) & (real.sum(members != real.members) > 0)
        outfits = Groups.join(real.take(usable), real.with_members(members).take(usable))
        return Compat(outfits, np.arange(len(outfits)) < usable.sum())

    def _draw(
        self,
        items: np.ndarray,
        owners: np.ndarray,
        taken: np.ndarray,
        partners: np.ndarray,
        rng: np.random.Generator,
    ) -> np.ndarray:
        """One stand-in per item. `taken` holds owner · size + item for those that an owner may not get."""
        drawn, taken = np.full(len(items), -1), np.append(np.sort(taken), -1)
        for tier, (cells, pool) in enumerate(self.tiers, 1):
            pool_cells = cells[pool]
            for _ in range(TRIES if tier < len(self.tiers) else 8 * TRIES):
                if not len(waiting := np.flatnonzero(drawn < 0)):
                    return drawn
                low, high = (
                    np.searchsorted(pool_cells, cells[items[waiting]], side) for side in ("left", "right")
                )
                waiting, low, high = waiting[low < high], low[low < high], high[low < high]
                picks = pool[rng.integers(low, high)]
                keys = owners[waiting] * self.size + picks
                free = taken[np.searchsorted(taken[:-1], keys)] != keys
                if self.known_links is not None:
                    free &= ~self.known_links.joined(partners[waiting], picks)
                drawn[waiting[free]] = picks[free]
        return drawn
