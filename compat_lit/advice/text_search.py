"""How well some words describe each item, by its photo and by its columns."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp
import torch
from torch.nn.functional import normalize

from compat_lit.advice.candidates import CandidateSelector
from compat_lit.advice.catalog_search import MOST_VALUES
from compat_lit.advice.top_n import Scores
from data_prep.cells import stems
from data_prep.features.clip import Clip
from data_prep.matrix import read_blocks
from data_prep.runtime.errors import InputError

MOST_WORDS = 50
# Beside 1 for a deviation of the photos' cosines with the text:
VALUE_WEIGHT = 10.0  # their mean over the items that share a value, in each column. It works in any language.
WORD_WEIGHT = 8.0  # a word that makes up a whole value. One among many others counts half as much.
PRIOR_ITEMS = 40  # at the overall mean in every value, so that a rare one counts for little


@dataclass
class TextSearch:
    selector: CandidateSelector

    def scores(self, text: str) -> Scores:
        of_all = self._of_all(text)
        return lambda _, rows, count: (rows[None], of_all[None, rows])

    def _of_all(self, text: str) -> np.ndarray:
        """Without a text-and-image model, minus infinity for an item that has none of the words."""
        if not isinstance(text, str) or not 0 < len(stems(text)) <= MOST_WORDS:
            raise InputError(f"A search needs some words, such as 'navy dress', and at most {MOST_WORDS}.")
        by_words = WORD_WEIGHT * self._word_matches(text)
        if self._clip is None:
            return np.where(by_words > 0, by_words, -np.inf)
        cosines = self._photos @ self._clip[0].embed_descriptions([text])[0]
        by_photo = (cosines - cosines.mean()) / (cosines.std() or 1)
        return by_words + by_photo + VALUE_WEIGHT * self._value_means(by_photo)

    def _value_means(self, by_photo: np.ndarray) -> np.ndarray:
        """Each column explains what those before it left, so two that say the same do not count twice."""
        left = by_photo.astype(float)
        for codes, values in map(self.selector.coded, self._names):
            if len(values) <= MOST_VALUES:
                left -= (np.bincount(codes, left) / (np.bincount(codes) + PRIOR_ITEMS))[codes]
        return by_photo - left

    def _word_matches(self, text: str) -> np.ndarray:
        """Each word counts in the column where it matches best."""
        asked = _bags_of_words([text]).nonzero()[1]
        best = np.zeros((len(self.selector.items), len(asked)), np.float32)
        for codes, words, lengths in self._columns:
            hits = words[:, asked].toarray()
            coverage = hits.sum(axis=1, keepdims=True) / lengths[:, None]
            np.maximum(best, (hits * (1 + coverage) / 2)[codes], out=best)
        return best.sum(axis=1)

    @property
    def _names(self) -> list[str]:
        return ["category", *self.selector.encoded.catalog.attributes]

    @cached_property
    def _columns(self) -> list[tuple[np.ndarray, sp.csc_array, np.ndarray]]:
        """For each: the items' codes, a values × words matrix, and each value's number of words."""
        columns = []
        for codes, values in map(self.selector.coded, self._names):
            words = _bags_of_words(values)
            columns.append((codes, words, np.maximum(words.sum(axis=1), 1)))
        return columns

    @cached_property
    def _clip(self) -> tuple[Clip, slice] | None:
        mix = self.selector.encoded.mix
        return mix.clip_in(self.selector.encoded.catalog) if mix else None

    @cached_property
    def _photos(self) -> np.ndarray:
        assert self._clip
        blocks = read_blocks(self.selector.encoded.catalog.features[:, self._clip[1]])
        return torch.cat([normalize(torch.from_numpy(block)) for block in blocks]).numpy()


def _bags_of_words(texts: Iterable[str]) -> sp.csc_array:
    from sklearn.feature_extraction.text import HashingVectorizer  # slow to import

    vectorizer = HashingVectorizer(analyzer=stems, binary=True, norm=None, alternate_sign=False)
    return sp.csc_array(vectorizer.transform(texts))
