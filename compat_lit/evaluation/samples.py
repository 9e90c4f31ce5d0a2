"""A few questions with a model's answers, for the report."""

from contextlib import suppress

import numpy as np

from compat_lit.evaluation.report import Sample, Tile
from compat_lit.evaluation.tasks import Examiner, choice_scores
from data_prep.errors import InputError
from data_prep.photos import thumbnail

SAMPLES = 6


def sample_questions(examiner: Examiner, model: str) -> list[Sample]:
    catalog, questions = examiner.catalog, examiner.sets.fitb("original").questions
    if not len(questions := questions.take(np.random.default_rng(0).permutation(len(questions))[:SAMPLES])):
        return []
    scores = choice_scores(examiner.scorer(model, examiner.training), questions.outfits, questions.choices)

    def tile(row: int, score: float | None = None, right: bool = False) -> Tile:
        with suppress(InputError, IndexError):  # a run outlives its photos
            return Tile(catalog.ids[row], thumbnail(catalog.photos(row)[0], 200), score, right)
        return Tile(catalog.ids[row], None, score, right)

    return [
        Sample(
            [tile(row) for row in outfit],
            [tile(choices[c], row[c], c == 0) for c in np.argsort(-row)[: len(choices)]],
        )
        for outfit, choices, row in zip(questions.outfits, questions.choices, scores, strict=True)
    ]
