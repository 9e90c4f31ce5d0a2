"""The questions of a split: the published ones as they are, and generated ones where there are none."""

from dataclasses import dataclass
from functools import cached_property
from typing import Generic, TypeVar

import numpy as np

from compat_lit.graph.context import Context
from compat_lit.graph.negatives import NegativeSampler
from compat_lit.graph.sampling import non_edges
from data_prep.catalog import SPLITS, Catalog
from data_prep.groups import Groups
from data_prep.questions import Compat, Fitb

CHOICES = 4
SUBSET_SIZE = 3
MOST_QUESTIONS = 10_000  # generated for one task; more would narrow no interval that matters
MOST_LINKS = 100_000
MOST_TO_CALIBRATE = 2000
DRAWS_PER_OUTFIT = 8
Q = TypeVar("Q", Fitb, Compat)


@dataclass(frozen=True)
class Asked(Generic[Q]):
    """Questions as a scorer gets them. `whole` holds their outfits before any were cut to a subset."""

    questions: Q
    whole: Groups

    def sample(self, most: int | None) -> "Asked[Q]":
        which = np.sort(np.random.default_rng(0).permutation(len(self.whole))[:most])
        return Asked(self.questions.take(which), self.whole.take(which))


@dataclass
class QuestionSets:
    """The same questions for every model and seed. Wrong answers are `matched` in popularity, or uniform."""

    catalog: Catalog
    split: str
    matched: bool

    @cached_property
    def groups(self) -> Groups:
        return self.catalog.asked(self.split)

    @cached_property
    def outfits(self) -> Groups:
        most = MOST_LINKS if self.catalog.links else MOST_QUESTIONS
        return self.groups.take(np.sort(self._rng().permutation(len(self.groups))[:most]))

    @cached_property
    def negatives(self) -> NegativeSampler:
        return NegativeSampler(self.catalog, self.split, self.groups, self.matched)

    def fitb(self, variant: str) -> Asked[Fitb]:
        questions = self.catalog.fitb.get(self.split)
        if questions is None or "resampled" in variant:
            queries, answers = self.blanks
            wrong = self.negatives.beside(queries, answers, CHOICES - 1, self._rng())
            choices = Groups.from_matrix(np.column_stack([answers, wrong]))
            questions = Fitb(queries, choices).take(wrong.min(axis=1) >= 0)
        return Asked(Fitb(self._cut(questions.outfits, variant), questions.choices), questions.outfits)

    @cached_property
    def blanks(self) -> tuple[Groups, np.ndarray]:
        """Partial outfits and their missing items."""
        if published := self.catalog.fitb.get(self.split):
            return published.outfits, published.answers
        chosen = np.sort(self._rng().permutation(len(self.outfits.members))[:MOST_QUESTIONS])
        return self.outfits.leave_one_out().take(chosen), self.outfits.members[chosen]

    def single_anchors(self) -> Groups:
        """One item of each of the `blanks`, as on a product page."""
        return self.blanks[0].sample(1, self._rng())

    def compat(self, variant: str) -> Asked[Compat]:
        if self.catalog.links:
            return self._links
        questions = self.catalog.compat.get(self.split)
        if questions is None or "resampled" in variant:
            real = self.outfits if questions is None else questions.outfits.take(questions.labels)
            questions = self.negatives.against(real, self._rng())
        return Asked(Compat(self._cut(questions.outfits, variant), questions.labels), questions.outfits)

    @cached_property
    def _links(self) -> Asked[Compat]:
        questions = (
            self.negatives.against(self.outfits, self._rng()) if self.matched else self._against_any_pair()
        )
        return Asked(questions, questions.outfits)

    def _against_any_pair(self) -> Compat:
        everything = Context(self.catalog.known_at(self.split), len(self.catalog))
        items = self.catalog.id_order
        items = items[
            np.isin(items, self.groups.members) if self.catalog.holdout else everything.popularity[items] > 0
        ]
        wrong = non_edges(everything, items, len(self.outfits), self._rng())
        pairs = Groups.join(self.outfits, Groups.from_matrix(wrong))
        return Compat(pairs, np.arange(len(pairs)) < len(wrong))

    def _cut(self, outfits: Groups, variant: str) -> Groups:
        return outfits.sample(SUBSET_SIZE, self._rng()) if "subset" in variant else outfits

    def _rng(self) -> np.random.Generator:
        return np.random.default_rng(SPLITS.index(self.split))


class CalibrationSets(QuestionSets):
    """Validation questions to fit a calibration on. They hold no item of a new range."""

    @cached_property
    def groups(self) -> Groups:
        return self.catalog.by_id(self.catalog.split("valid"))

    @cached_property
    def outfits(self) -> Groups:
        """Few outfits are used several times over, each time against another shuffled one."""
        count = min(MOST_TO_CALIBRATE, DRAWS_PER_OUTFIT * len(self.groups))
        return self.groups.take(np.resize(self._rng().permutation(len(self.groups)), count))
