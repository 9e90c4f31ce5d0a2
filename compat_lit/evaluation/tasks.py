"""Put the questions to each scorer, and measure the answers."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch

from compat_lit.evaluation import metrics
from compat_lit.evaluation.options import K
from compat_lit.evaluation.protocols import Batch, Protocol
from compat_lit.evaluation.questions import Asked, QuestionSets
from compat_lit.graph.context import Context
from compat_lit.models.calibration import fit_calibration, probabilities
from compat_lit.models.scorer import Scorer, search_categories
from data_prep.groups import Groups
from data_prep.outfits import content_keys
from data_prep.questions import Compat, Fitb

ScorerFactory = Callable[[Context], Scorer]
Row = dict[str, Any]


@dataclass
class Evaluator:
    """Runs the tasks under one protocol. Each task yields rows of results."""

    protocol: Protocol
    factories: Mapping[str, ScorerFactory]
    _on_training: dict[str, Scorer] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.catalog, self.training = self.protocol.catalog, self.protocol.training
        self.sets = QuestionSets(self.catalog, self.protocol.split, self.protocol.matched)

    @cached_property
    def valid_links(self) -> Asked[Compat]:
        return QuestionSets(self.catalog, "valid", self.protocol.matched).links

    def results(self, ks: list[K]) -> pd.DataFrame:
        rows: list[Row] = []
        for k in ks:
            tasks = [self.link(k)] if self.catalog.links else []
            for variant in () if self.catalog.links else self.catalog.variants:
                tasks += [self.fitb(variant, k), self.compat(variant, k)]
            if k == "all" and self.protocol.matched:
                tasks.append(self.retrieval("original", self.sets.blanks[0]))
                if not self.catalog.links:
                    tasks.append(self.retrieval("single_anchor", self.sets.single_anchors()))
            rows += [row | {"protocol": self.protocol.name, "k": str(k)} for task in tasks for row in task]
        return pd.DataFrame(rows)

    def curve(self, ks: list[K], most: int) -> pd.DataFrame:
        """The main task at each k, on at most `most` questions."""
        tasks = {k: self.link(k, most) if self.catalog.links else self.fitb("original", k, most) for k in ks}
        return pd.DataFrame(
            row | {"protocol": self.protocol.name, "k": str(k)} for k in ks for row in tasks[k]
        )

    def samples(self, name: str, count: int) -> tuple[Fitb, np.ndarray]:
        """A few questions, and a scorer's scores of their choices with all training context."""
        questions = self.sets.fitb("original").sample(count).questions
        if not len(questions):
            return questions, np.zeros((0, 0))
        return questions, choice_scores(
            self.scorer(name, self.training), questions.outfits, questions.choices
        )

    def scorer(self, name: str, context: Context) -> Scorer:
        if context is not self.training:
            return self.factories[name](context)
        if name not in self._on_training:
            self._on_training[name] = self.factories[name](context)
        return self._on_training[name]

    def answers(
        self, asked: Asked, k: K, ask: Callable[[Scorer, Batch], np.ndarray], protocol: Protocol | None = None
    ) -> dict[str, np.ndarray]:
        parts: dict[str, list[np.ndarray]] = {name: [] for name in self.factories if len(asked.questions)}
        for batch in (protocol or self.protocol).batches(asked, k) if parts else ():
            for name, found in parts.items():
                found.append(ask(self.scorer(name, batch.context), batch))
        return {name: np.concatenate(found) for name, found in parts.items()}

    def fitb(self, variant: str, k: K, most: int | None = None) -> Iterator[Row]:
        asked = self.sets.fitb(variant).sample(most)
        questions = asked.questions
        slices = self.slices(questions.outfits, questions.answers)
        outfits = self.outfit_of(asked.whole, questions.answers)
        for name, credit in self.answers(asked, k, fitb_credit).items():
            for label, mask in slices.items():
                row = {
                    "model": name,
                    "task": "fitb",
                    "variant": variant,
                    "slice": label,
                    "metric": "accuracy",
                }
                yield row | measured(metrics.mean_of(credit[mask]), outfits[mask])

    def compat(self, variant: str, k: K) -> Iterator[Row]:
        asked = self.sets.compat(variant)
        questions = asked.questions
        for name, scores in self.answers(
            asked, k, lambda scorer, batch: scorer.outfits(batch.outfits)
        ).items():
            row = {"model": name, "task": "compat", "variant": variant, "slice": "all", "metric": "auc"}
            yield row | measured(metrics.auc_of(scores, questions.labels), np.arange(len(scores)))

    def link(self, k: K, most: int | None = None) -> Iterator[Row]:
        """A scorer that is no probability by definition is calibrated on the validation links first."""

        def evidence(scorer: Scorer, batch: Batch) -> np.ndarray:
            return scorer.outfits(batch.outfits) if scorer.decides else scorer.outfit_features(batch.outfits)

        asked, practised = self.sets.links.sample(most), self.valid_links.sample(most)
        test, valid = asked.questions, practised.questions
        practice = self.answers(practised, k, evidence, self.protocol.on("valid"))
        for name, scores in self.answers(asked, k, evidence).items() if practice else ():
            if scores.ndim > 1:
                scores = probabilities(scores, fit_calibration(practice[name], valid.labels))
            credit = np.where(scores == 0.5, 0.5, (scores > 0.5) == test.labels)
            row = {"model": name, "task": "link", "variant": "original", "slice": "all"}
            for metric, statistic in (
                ("accuracy", metrics.mean_of(credit)),
                ("auc", metrics.auc_of(scores, test.labels)),
            ):
                yield row | {"metric": metric} | measured(statistic, np.arange(len(scores)))

    def retrieval(self, variant: str, queries: Groups) -> Iterator[Row]:
        """Rank the answer's category, less the query's own items and, for links, its known partners."""
        whole, answers = self.sets.blanks
        categories = self.catalog.items["category"].to_numpy()[answers]
        slices, outfits = self.slices(queries, answers), self.outfit_of(whole, answers)
        for name in self.factories:
            above, level, shown = self.ranks(self.scorer(name, self.training), queries, answers)
            row = {"model": name, "task": "retrieval", "variant": variant}
            hits = metrics.hit_within(metrics.TOP, above, level)
            for metric, values in (("recall@10", hits), ("mrr", metrics.reciprocal_rank(above, level))):
                for label, mask in slices.items():
                    yield (
                        row
                        | {"slice": label, "metric": metric}
                        | measured(metrics.mean_of(values[mask]), outfits[mask])
                    )
            yield row | {"slice": "all", "metric": "coverage", "value": shown.mean(), "n": len(answers)}
            for category, values in pd.Series(hits).groupby(categories):
                result = {"value": values.mean(), "n": len(values), "detail": f"category: {category}"}
                yield from [row | {"slice": "all", "metric": "recall@10"} | result] if category else ()

    def ranks(
        self, scorer: Scorer, queries: Groups, answers: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each answer's standing in its category, and which items any query had among its first ten."""
        categories = self.catalog.codes("category")
        barred = queries.incidence(len(self.catalog))
        barred = barred + barred @ self.training.cooccurrence if self.catalog.links else barred
        above, level = np.zeros((2, len(answers)), np.int64)
        shown = np.zeros(len(self.catalog), bool)
        for which, pool, scores in search_categories(scorer, queries, answers, categories, barred):
            right = scores[np.arange(len(which)), np.searchsorted(pool, answers[which])]
            above[which], level[which] = metrics.standing(scores, right)
            best, places = torch.from_numpy(scores).topk(min(metrics.TOP, len(pool)))
            shown[pool[places[best > -np.inf].numpy()]] = True
        return above, level, shown

    def slices(self, queries: Groups, answers: np.ndarray) -> dict[str, np.ndarray]:
        cold = self.training.popularity[answers] == 0
        novel = queries.sum(self.training.joined(queries.members, answers[queries.owners])) == 0
        masks = {"all": np.ones(len(answers), bool), "warm": ~cold, "cold": cold, "novel": novel}
        return {name: mask for name, mask in masks.items() if mask.any()}

    def outfit_of(self, queries: Groups, answers: np.ndarray) -> np.ndarray:
        """A key that is the same for all questions cut from one outfit."""
        ids = self.catalog.ids
        return content_keys(queries, ids) + content_keys(Groups.from_matrix(answers[:, None]), ids)


def choice_scores(scorer: Scorer, outfits: Groups, choices: Groups) -> np.ndarray:
    """(questions, most choices), with minus infinity where a question has fewer."""
    places = np.arange(choices.sizes.max())
    present = places < choices.sizes[:, None]
    padded = choices.members[choices.offsets[:-1, None] + places * present]
    return np.where(present, scorer.score(outfits, padded), -np.inf)


def fitb_credit(scorer: Scorer, batch: Batch) -> np.ndarray:
    scores = choice_scores(scorer, batch.outfits, batch.choices)
    return metrics.hit_within(1, *metrics.standing(scores, scores[:, 0]))


def measured(statistic: metrics.Statistic, clusters: np.ndarray) -> Row:
    value, low, high = metrics.with_interval(statistic, clusters)
    return {"value": value, "n": len(clusters), "low": low, "high": high}
