"""How well some words describe each item, by its photo and by its columns."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import count as counter

import numpy as np
import scipy.sparse as sp

from compat_lit.advice.candidates import CandidateSelector
from compat_lit.advice.photo_search import PhotoSearch
from compat_lit.advice.top_n import Scores
from compat_lit.models.scorer import Scored
from data_prep.cells import stems
from data_prep.groups import Groups
from data_prep.runtime.errors import InputError

MOST_WORDS = 50
# Beside 1 for a deviation of the photos' cosines with the text:
WORD_WEIGHT = 8.0  # a word that makes up a whole value. One among many others counts half as much.


@dataclass
class TextSearch:
    selector: CandidateSelector
    is_in_use: bool = False

    def scores(self, text: str) -> Scores:
        """Without a text-and-image model, minus infinity for an item that has none of the words."""
        if not isinstance(text, str) or not 0 < len(stems(text)) <= MOST_WORDS:
            raise InputError(f"A search needs some words, such as 'navy dress', and at most {MOST_WORDS}.")
        by_words = self._by_words(text)
        match = self._photos and self._photos.match(text, by_words)
        self.is_in_use = True

        def scored(queries: Groups, pool: np.ndarray, count: int) -> Scored:
            if match:
                rows = match.shortlist(pool, count)
                return rows[None], match.scores(rows)[None]
            rows = pool[_first_best(by_words[pool], count)]
            return rows[None], np.where(by_words[rows] > 0, by_words[rows], -np.inf)[None]

        return scored

    def _by_words(self, text: str) -> np.ndarray:
        """Each word counts in the column where it matches best. Only the items that have one are visited."""
        vocabulary, columns = self._words
        asked = sorted({vocabulary[word] for word in stems(text) if word in vocabulary})
        matches = []
        for words, lengths in columns:
            hits = words[:, asked]
            coverage = np.bincount(hits.indices)[hits.indices] / lengths[hits.indices]
            hits.data = np.float32((1 + coverage) / 2)
            matches.append(hits)
        return reduce(sp.csc_array.maximum, matches) @ np.full(len(asked), WORD_WEIGHT, np.float32)

    @property
    def _columns(self) -> list[tuple[np.ndarray, dict[str, int]]]:
        return [self.selector.coded(name) for name in ("category", *self.selector.encoded.catalog.attributes)]

    @cached_property
    def _words(self) -> tuple[dict[str, int], list[tuple[sp.csc_array, np.ndarray]]]:
        """A number for each word. For each column, an items × words matrix and each item's count of words."""
        vocabulary: dict[str, int] = defaultdict(counter().__next__)
        bags = [
            (codes, Groups.from_lists([vocabulary[word] for word in stems(v)] for v in values).distinct())
            for codes, values in self._columns
        ]
        columns = [(bag.incidence(len(vocabulary))[codes].tocsc(), bag.sizes[codes]) for codes, bag in bags]
        return dict(vocabulary), columns

    @cached_property
    def _photos(self) -> PhotoSearch | None:
        catalog, mix = self.selector.encoded.catalog, self.selector.encoded.mix
        clip = mix and mix.clip_in(catalog)
        return PhotoSearch(catalog, *clip, self._columns) if clip else None


def _first_best(scores: np.ndarray, count: int) -> np.ndarray:
    """Rising places that hold the `count` best. Most scores are zero, and ties go to the earliest."""
    matched = np.flatnonzero(scores > 0)
    best = matched[np.argsort(-scores[matched], kind="stable")[:count]]
    return np.union1d(best, np.arange(min(count, len(scores))))
