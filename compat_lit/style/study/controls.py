"""Control questions: those with a clear answer, which the study's owner gives."""

from collections.abc import Iterable, Sequence

import numpy as np

from compat_lit.style.study.plan import CONTROLS, WHOLE
from compat_lit.style.study.rounds import Study
from data_prep.runtime.cli import command_line
from data_prep.runtime.errors import InputError


def suggest_control(study: Study, rng: np.random.Generator) -> list[int]:
    """An anchor, with one of the nearest choices and one of the farthest on random sides."""
    anchors, choices = study.members(int(rng.integers(len(study.plan.pairs))))
    anchor = rng.choice(anchors)
    choices = rng.permutation(choices[choices != anchor])[:200]
    ranked = choices[
        np.linalg.norm(study.plain_points[choices] - study.plain_points[anchor], axis=1).argsort()
    ]
    near, far = rng.choice(ranked[: 1 + len(ranked) // 8]), rng.choice(ranked[(len(ranked) + 1) // 2 :])
    return [int(anchor), *rng.permutation([near, far]).tolist()]


def set_controls(study: Study, triplets: Iterable[Sequence[int]], keep: bool = True) -> None:
    """Store (anchor, near, far) rows in place of earlier answers. `keep=False` only drops those."""
    categories, pairs = study.run.catalog.items["category"], study.plan.pairs
    with study.store.transaction() as database:
        for anchor, near, far in triplets:
            if len({anchor, near, far} & set(categories.index)) < 3:
                raise InputError("A control question needs three different items of the study.")
            own = (categories[anchor], categories[near])
            pair = next((number for number, pair in enumerate(pairs) if pair in (own, WHOLE)), None)
            same = "anchor = :a AND near IN (:n, :f) AND far IN (:n, :f)"
            database.execute(f"DELETE FROM controls WHERE {same}", {"a": anchor, "n": near, "f": far})
            if keep:
                database.execute("INSERT INTO controls VALUES (?, ?, ?, ?)", [pair, anchor, near, far])


def count_controls(study: Study) -> int:
    return study.store.rows("SELECT count(*) FROM controls")[0][0]


def require_controls(study: Study) -> None:
    if (count := count_controls(study)) < CONTROLS:
        command = command_line("compat_lit.style", "controls", run=study.run.folder)
        raise InputError(f"The study has {count} of {CONTROLS} control questions. Set more with\n{command}")
