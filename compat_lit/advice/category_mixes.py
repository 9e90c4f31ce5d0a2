"""The mixes of categories that known outfits have."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from data_prep.groups import Groups

MOST_OUTFITS = 50_000
USUAL = 0.3  # an outfit lacks a category that this share of those like it have
MOST_GUESSED = 8  # categories that an outfit is taken to lack while no outfit is known


class CategoryMixes:
    def __init__(self, outfits: Groups, category_of: np.ndarray) -> None:
        outfits = outfits.take(slice(-MOST_OUTFITS, None))
        # Outfits × categories, counting items.
        self.counts = (
            outfits.with_members(category_of[outfits.members]).incidence(category_of.max() + 1).tocsc()
        )
        self.counts.sum_duplicates()
        self.present = self.counts.sign().tocsr()
        self.by_size = np.argsort(-np.bincount(category_of), kind="stable").tolist()
        self.lacking = lru_cache(4096)(self._lacking)

    def like(self, categories: Sequence[int]) -> np.ndarray:
        """The outfits that have the most of these categories."""
        have = self.present @ np.isin(np.arange(self.present.shape[1]), categories).astype(np.float32)
        return np.flatnonzero(have == have.max())

    def _lacking(self, categories: frozenset[int]) -> list[int]:
        """Categories to add, the most usual first. Each is chosen given the last, so they fit together."""
        have = list(categories)
        if not self.present.shape[0]:
            return [category for category in self.by_size if category not in have][:MOST_GUESSED] or have
        while len(have) < self.present.shape[1]:
            # The small second term gives a full outfit the most common extra.
            shares = self.present[self.like(have)].mean(axis=0) + 1e-6 * self.present.mean(axis=0)
            shares[have] = -1
            if shares.max() < USUAL and len(have) > len(categories):
                break
            have.append(int(shares.argmax()))
        return have[len(categories) :] or have

    def draw(self, categories: Sequence[int], rng: np.random.Generator) -> list[int]:
        """What a random known outfit has beyond these categories. Nothing, if none is known."""
        if not self.counts.shape[0]:
            return []
        counts = self.counts[[rng.choice(self.like(categories))]].toarray()[0]
        extra = np.maximum(counts - np.bincount(np.array(categories, int), minlength=len(counts)), 0)
        return np.repeat(np.arange(len(counts)), extra.astype(int)).tolist()
