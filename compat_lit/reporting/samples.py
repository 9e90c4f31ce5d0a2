"""A few questions with a model's answers, for the report."""

from contextlib import suppress
from functools import partial

import numpy as np

from compat_lit.evaluation.evaluation import EvaluationResult
from compat_lit.reporting.report import Sample, Tile
from data_prep.catalog import Catalog
from data_prep.features.photos import thumbnail
from data_prep.runtime.errors import InputError


def item_tile(catalog: Catalog, row: int, score: float | None = None, right: bool = False) -> Tile:
    with suppress(InputError, IndexError):  # a run outlives its photos
        return Tile(catalog.ids[row], thumbnail(catalog.photos(row)[0], 200), score, right)
    return Tile(catalog.ids[row], None, score, right)


def sample_questions(result: EvaluationResult) -> list[Sample]:
    questions, scores, tile = result.samples, result.sample_scores, partial(item_tile, result.catalog)
    return [
        Sample(
            [tile(row) for row in outfit],
            [tile(choices[c], row[c], c == 0) for c in np.argsort(-row)[: len(choices)]],
        )
        for outfit, choices, row in zip(questions.outfits, questions.choices, scores, strict=True)
    ]
