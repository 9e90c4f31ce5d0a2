"""How well some words describe each item, by its photo and by its columns."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch.nn.functional import normalize

from compat_lit.advice.candidates import CandidateSelector
from compat_lit.advice.catalog_search import MOST_VALUES
from data_prep.cells import stems
from data_prep.features.clip import Clip
from data_prep.matrix import read_blocks
from data_prep.runtime.errors import InputError

LONGEST_TEXT = 1000  # characters
# Beside 1 for a deviation of the photos' cosines with the text:
VALUE_WEIGHT = 10.0  # their mean over the items that share a value, in each column. It works in any language.
WORD_WEIGHT = 8.0  # a word that makes up a whole value. One among many others counts half as much.
PRIOR_ITEMS = 40  # at the overall mean in every value, so that a rare one counts for little


@dataclass
class TextSearch:
    selector: CandidateSelector

    def scores(self, text: str) -> np.ndarray:
        """Without a text-and-image model, minus infinity for an item that has none of the words."""
        if not isinstance(text, str) or not stems(text) or len(text) > LONGEST_TEXT:
            raise InputError(
                f"A search needs some words, such as 'navy dress', in at most {LONGEST_TEXT:,} characters."
            )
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
        total = np.zeros(len(self.selector.items))
        vectorizer, columns = self._words
        asked = vectorizer.transform([text]).indices
        hits = [(codes, words[:, asked], lengths) for codes, words, lengths in columns]
        weights = [(1 + own.sum(axis=1).A1 / lengths) / 2 for _, own, lengths in hits]
        for word in range(len(asked)):
            matches = (
                (own[:, word].toarray()[:, 0] * weight)[codes]
                for (codes, own, _), weight in zip(hits, weights, strict=True)
            )
            total += np.maximum.reduce(list(matches))
        return total

    @property
    def _names(self) -> list[str]:
        return ["category", *self.selector.encoded.catalog.attributes]

    @cached_property
    def _words(self) -> tuple[Any, list[tuple[np.ndarray, Any, np.ndarray]]]:
        """For each column: the items' codes, a values × words matrix, and each value's number of words."""
        from sklearn.feature_extraction.text import HashingVectorizer  # slow to import

        vectorizer, columns = (
            HashingVectorizer(analyzer=stems, binary=True, norm=None, alternate_sign=False),
            [],
        )
        for codes, values in map(self.selector.coded, self._names):
            words = vectorizer.transform(values)
            columns.append((codes, words.tocsc(), np.maximum(words.getnnz(axis=1), 1)))
        return vectorizer, columns

    @cached_property
    def _clip(self) -> tuple[Clip, slice] | None:
        mix = self.selector.encoded.mix
        return mix.clip_in(self.selector.encoded.catalog) if mix else None

    @cached_property
    def _photos(self) -> np.ndarray:
        assert self._clip
        blocks = read_blocks(self.selector.encoded.catalog.features[:, self._clip[1]])
        return torch.cat([normalize(torch.from_numpy(block)) for block in blocks]).numpy()
