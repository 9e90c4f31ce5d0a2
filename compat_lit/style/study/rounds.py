"""A study's rounds: ask, wait for enough accepted batches, refit, and ask again."""

import json
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from filelock import FileLock
from pydantic import TypeAdapter, ValidationError
from sklearn.base import clone

from compat_lit.style.metric.estimator import StyleMetric, standardising
from compat_lit.style.metric.validation import held_out_margins
from compat_lit.style.metric.votes import Votes
from compat_lit.style.run import StyleRun, damaged
from compat_lit.style.study.plan import (
    CONTROLS,
    MAX_BATCHES,
    QUESTIONS,
    Pair,
    Plan,
    Score,
    draw_questions,
    members,
    pair_name,
)
from compat_lit.style.study.store import StudyStore
from data_prep.runtime.errors import InputError


class Study:
    """All state is in the folder, so any number of processes may open it, and any may be killed."""

    def __init__(self, run: StyleRun) -> None:
        self.run, self.store = run, StudyStore(run.folder)
        try:
            self.plan = TypeAdapter(Plan).validate_json(self.store.rows("SELECT settings FROM plan")[0][0])
        except (IndexError, ValidationError):
            raise damaged(run.folder, "its plan cannot be read") from None

    @classmethod
    def create(cls, run: StyleRun, plan: Plan) -> "Study":
        if plan.batches * len(plan.pairs) > MAX_BATCHES:
            raise InputError(
                f"A round may have {MAX_BATCHES:,} batches. Lower study.batches, or name fewer pairs."
            )
        StyleMetric(**plan.metric).check_settings()
        StudyStore.create(run.folder, TypeAdapter(Plan).dump_json(plan).decode())
        study = cls(run)
        study.advance()
        return study

    def advance(self) -> None:
        """Close each round that has its answers, and open the next. Repeating this does no harm."""
        with FileLock(self.run.folder / "study.lock"):
            fewest = dict(self.store.rows("SELECT pair, min(raters) FROM current GROUP BY pair"))
            for pair in range(len(self.plan.pairs)):
                scores = self.scores(pair)
                if pair not in fewest and not scores:
                    self._record(pair, [], self._first_points(pair))
                elif fewest.get(pair, 0) >= self.plan.raters:
                    metric, score = self._learn(pair, len(scores) + 1)
                    metric.save(self.metric_file(pair, len(scores) + 1), overwrite=True)
                    self._record(pair, [*scores, score], metric.transform(self.run.catalog.features))

    @property
    def finished(self) -> bool:
        return not self.store.rows("SELECT 1 FROM rounds WHERE accuracy IS NULL")

    def scores(self, pair: int) -> list[Score]:
        query = "SELECT accuracy, lead FROM rounds WHERE pair = ? AND accuracy NOT NULL ORDER BY round"
        return [Score(*row) for row in self.store.rows(query, pair)]

    def metric_file(self, pair: int, round: int) -> Path:
        return self.run.folder / "metrics" / f"pair{pair}_round{round}.safetensors"

    def best_metrics(self) -> dict[Pair, Path]:
        """For each pair that has finished a round, the metric of its best one."""
        return {
            pair: self.metric_file(number, self.plan.best_round(scores))
            for number, pair in enumerate(self.plan.pairs)
            if (scores := self.scores(number))
        }

    def answers(self) -> pd.DataFrame:
        """The answers that count, without the controls: pair, round, rater, and rows anchor, near, far."""
        query = "SELECT pair, round, rater, questions, key, choices FROM counted ORDER BY arrival"
        rows = [
            (pair, round, rater, anchor, *((left, right) if choice == "L" else (right, left)))
            for pair, round, rater, questions, key, choices in self.store.rows(query)
            for (anchor, left, right), control, choice in zip(
                json.loads(questions), key, choices, strict=True
            )
            if control == "."
        ]
        return pd.DataFrame(rows, columns=["pair", "round", "rater", "anchor", "near", "far"])

    def rounds(self) -> pd.DataFrame:
        """Each round's batches handed in, accepted and still wanted, its rejection rate and its accuracy."""
        table = self.store.table(
            """SELECT pair, round, count(accepted) AS handed_in, count(nullif(accepted, 0)) AS accepted,
                coalesce(wanted, 0) AS wanted, 1 - avg(accepted) AS rejection_rate, accuracy
            FROM rounds JOIN batches USING (pair, round)
            LEFT JOIN (SELECT pair, round, sum(max(0, ? - raters)) AS wanted FROM current GROUP BY pair)
                USING (pair, round)
            LEFT JOIN sheets USING (batch) LEFT JOIN work USING (sheet) GROUP BY pair, round""",
            self.plan.raters,
        ).astype({"rejection_rate": float, "accuracy": float})
        best = set(self.best_metrics().values())
        table["best"] = [self.metric_file(*row) in best for row in table[["pair", "round"]].to_numpy()]
        return table.assign(pair=[pair_name(self.plan.pairs[pair]) for pair in table["pair"]])

    def raters(self) -> pd.DataFrame:
        return self.store.table("SELECT * FROM records").astype({"barred": bool})

    def members(self, pair: int) -> tuple[np.ndarray, np.ndarray]:
        return members(self.run.catalog.items["category"], self.plan.pairs[pair])

    @cached_property
    def plain_points(self) -> np.ndarray:
        """The items under W = I."""
        mean, scale = standardising(self.run.catalog.features)
        return ((self.run.catalog.features - mean) * scale).astype(np.float32)

    def _first_points(self, pair: int) -> np.ndarray:
        if self.plan.start == "identity":
            return self.plain_points
        rng = np.random.default_rng([self.plan.seed, pair])
        return self.plain_points @ rng.normal(size=(self.plain_points.shape[1], 16))

    def _learn(self, pair: int, round: int) -> tuple[StyleMetric, Score]:
        """The round's metric, and the five-fold accuracy of its settings on the same answers."""
        answers = self.answers()
        answers = answers[(answers["pair"] == pair) & ((answers["round"] == round) | self.plan.keep_answers)]
        features, triplets = self.run.catalog.features, answers[["anchor", "near", "far"]].to_numpy()
        metric = StyleMetric(**self.plan.metric).fit(features, triplets)
        fixed = clone(metric).set_params(
            form=metric.form_, strength=metric.strength_, landmarks=len(metric.landmarks_)
        )
        votes, new = Votes.each(triplets, len(features)), (answers["round"] == round).to_numpy()
        credit = votes.credit(held_out_margins(fixed, features, votes))
        if round == 1:
            return metric, Score(credit.mean(), 0)
        before = StyleMetric.load(self.metric_file(pair, round - 1)).transform(features)
        gains = (credit - votes.credit(votes.margins(before)))[new]
        return metric, Score(credit.mean(), gains.sum() / max(1, np.linalg.norm(gains)))  # McNemar's test

    def _record(self, pair: int, scores: list[Score], points: np.ndarray) -> None:
        """Close the round that gave the last of `scores` and open the next, in one step."""
        round, size = len(scores) + 1, QUESTIONS - CONTROLS
        rng = np.random.default_rng([self.plan.seed, pair, round])
        guide = points if self.plan.sampling == "iterative" else None
        questions = draw_questions(guide, *self.members(pair), self.plan.batches * size, rng)
        with self.store.transaction() as database:
            if scores:
                closed = [*scores[-1], pair, round - 1]
                database.execute(
                    "UPDATE rounds SET accuracy = ?, lead = ? WHERE pair = ? AND round = ?", closed
                )
            if not scores or not self.plan.finished(scores):
                database.execute("INSERT INTO rounds VALUES (?, ?, NULL, NULL)", [pair, round])
                batches = [
                    (pair, round, json.dumps(rows)) for rows in questions.reshape(-1, size, 3).tolist()
                ]
                database.executemany("INSERT INTO batches VALUES (NULL, ?, ?, ?)", batches)
