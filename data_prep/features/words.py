"""Titles and descriptions as vectors. They need no model and no vocabulary, so any language works."""

import numpy as np
import pandas as pd

WIDTH = 2048
GRAM = 4  # characters, so that "sandal" and "sandals" share most of theirs
# A description is mostly sales talk and care instructions, and must not drown the title.
COLUMN_WEIGHTS = {"title": 1.0, "name": 1.0, "description": 0.5, "tags": 0.5}
LONGEST_TEXT = 2000  # characters
MARKUP = r"<[^<>]*>|&#?\w+;"


def has_words(items: pd.DataFrame) -> bool:
    return any(items[name].str.strip().ne("").any() for name in COLUMN_WEIGHTS if name in items)


def word_features(items: pd.DataFrame) -> np.ndarray:
    """(items, WIDTH) hashed character n-grams. An item without words gets zeros."""
    from sklearn.feature_extraction.text import HashingVectorizer  # slow to import

    vectorizer = HashingVectorizer(
        analyzer="char_wb", ngram_range=(GRAM, GRAM), n_features=WIDTH, strip_accents="unicode"
    )
    features = np.zeros((len(items), WIDTH), np.float32)
    for name in items.columns.intersection(list(COLUMN_WEIGHTS)):
        texts = items[name].str.replace(MARKUP, " ", regex=True).str[:LONGEST_TEXT]
        features += COLUMN_WEIGHTS[name] * vectorizer.transform(texts).toarray()
    return features
