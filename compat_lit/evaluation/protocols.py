"""A protocol chooses the context of each question, and how generated wrong answers are drawn."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np

from compat_lit.evaluation.options import K
from compat_lit.evaluation.questions import Asked
from compat_lit.graph.context import Context
from compat_lit.graph.search import Edge, edges_around, side_by_side
from compat_lit.models.scorer import chunks
from data_prep.catalog import Catalog
from data_prep.groups import Groups
from data_prep.questions import Fitb

NODES_AT_ONCE = 30_000


@dataclass
class Batch:
    """Consecutive questions, as nodes of their context. Outfits to be judged whole have no choices."""

    context: Context
    outfits: Groups
    choices: Groups


@dataclass
class Protocol(ABC):
    catalog: Catalog
    split: str = "test"
    name = ""
    matched = False  # whether generated wrong answers are as popular as the right ones

    @cached_property
    def training(self) -> Context:
        return self.context_of("train")

    @abstractmethod
    def default_ks(self) -> list[K]: ...

    @abstractmethod
    def edges(self, outfit: list[int], choices: list[int], whole: list[int], k: int) -> set[Edge]:
        """The context of one question."""

    def on(self, split: str) -> "Protocol":
        other = type(self)(self.catalog, split)
        other.training = self.training
        return other

    def context_of(self, *splits: str) -> Context:
        return Context(self.catalog.split(*splits), len(self.catalog))

    def batches(self, asked: Asked, k: K) -> Iterator[Batch]:
        outfits = asked.questions.outfits
        no_choices = Groups.from_matrix(np.zeros((len(outfits), 0)))
        choices = asked.questions.choices if isinstance(asked.questions, Fitb) else no_choices
        if k == "all":
            yield Batch(self.training, outfits, choices)
            return
        for part in chunks(len(outfits), NODES_AT_ONCE // (4 * k + 8)):
            parts = [groups.take(part) for groups in (outfits, choices, asked.whole)]
            edges = [
                self.edges(o.tolist(), c.tolist(), w.tolist(), k) for o, c, w in zip(*parts, strict=True)
            ]
            context, nodes = side_by_side(edges, len(self.catalog), *parts[:2])
            yield Batch(context, *nodes)


class Heldout(Protocol):
    """Context comes from the training outfits alone, with no edge added for a question and none removed."""

    name, matched = "heldout", True

    @cached_property
    def neighbours(self) -> Groups:
        return self.catalog.by_id(self.training.neighbours)

    def default_ks(self) -> list[K]:
        return ["all"]

    def edges(self, outfit: list[int], choices: list[int], whole: list[int], k: int) -> set[Edge]:
        return edges_around(self.neighbours, outfit + choices, k)


class Paper(Protocol):
    """Context comes from the test outfits, less the edges asked about. That gives the answer away."""

    name = "paper"

    @cached_property
    def searched(self) -> Context:
        if not self.catalog.links:
            return Context(self.catalog.asked(self.split), len(self.catalog))
        return self.context_of("train", "valid") if self.split == "test" else self.training

    def default_ks(self) -> list[K]:
        return [0, 3, 10, "all"] if self.catalog.links else [0, 3, 15]

    def edges(self, outfit: list[int], choices: list[int], whole: list[int], k: int) -> set[Edge]:
        inside, shown, offered = set(whole), set(outfit), set(choices)

        def barred(a: int, b: int) -> bool:
            return (
                (a in inside and b in inside)
                or (a in shown and b in offered)
                or (b in shown and a in offered)
            )

        found = edges_around(self.searched.neighbours, choices or outfit, k, barred)
        return found.union(combinations(sorted(shown), 2)) if choices else found

    def batches(self, asked: Asked, k: K) -> Iterator[Batch]:
        if self.catalog.links:
            pairs, context = asked.questions.outfits, self.searched
            if k != "all":
                edges = edges_around(context.neighbours, np.unique(pairs.members).tolist(), k)
                context = Context(Groups.from_lists(sorted(edges)), context.size)
            yield Batch(context, pairs, Groups.from_lists([]))
        else:
            yield from super().batches(asked, k)


PROTOCOLS: dict[str, type[Heldout | Paper]] = {"heldout": Heldout, "paper": Paper}
