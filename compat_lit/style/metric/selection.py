"""Choose a form and a strength by cross-validation inside the training votes."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar

from compat_lit.style.metric.solver import Form, Solver, log_loss
from compat_lit.style.metric.votes import Votes

FOLDS = 5
ENOUGH_HELD_OUT = 3000  # questions; further folds would cost time and change no choice
# The loss is flat where W stays Euclidean and where it overfits, so a search needs starts far apart.
STARTS = {"diagonal": (1 / 256, 1 / 16, 1), "full": (1 / 16, 1, 16), "low_rank": (1 / 16, 1, 16)}


class Choice(NamedTuple):
    form: Form
    landmarks: int
    strength: float
    loss: float = np.nan


def compare(
    solvers: Mapping[tuple[Form, int], Solver], strength: float | None, rank: int, rng: np.random.Generator
) -> list[Choice]:
    """Each candidate (form, landmarks) at the given strength or at its best, the best candidate first."""
    (form, landmarks), solver = next(iter(solvers.items()))
    masks = held_out_masks(solver.votes, rng) if len(solvers) > 1 or strength is None else []
    if not masks:
        return [Choice(form, landmarks, 1.0 if strength is None else strength)]
    choices: list[Choice] = []
    least_gain = max(1e-3, 1 / sum(solver.votes.counts[mask].sum() for mask in masks))  # less is chance
    for (form, landmarks), solver in solvers.items():
        loss = partial(held_out_loss, solver, form, rank=rank, masks=masks)
        # The two forms with an L need much the same strength.
        alike = [choice.strength for choice in choices if "diagonal" not in (form, choice.form)][-1:]
        best = (
            descend(loss, alike or STARTS[form], least_gain)
            if strength is None
            else (strength, loss(strength))
        )
        choices.append(Choice(form, landmarks, *best))
    return sorted(choices, key=lambda choice: choice.loss)


def held_out_masks(votes: Votes, rng: np.random.Generator) -> list[np.ndarray]:
    folds = votes.folds(FOLDS, rng)
    needed = min(folds.max() + 1, int(np.ceil(FOLDS * ENOUGH_HELD_OUT / len(votes))))
    return [folds == fold for fold in range(needed)] if folds.any() else []


def held_out_loss(solver: Solver, form: Form, strength: float, rank: int, masks: list[np.ndarray]) -> float:
    """Log loss per held-out vote, with the margins at their best scale.

    Only the order of distances matters to a search, and this follows accuracy with far less noise.
    """
    margins = np.concatenate([solver.fit(form, strength, rank, ~mask).margins[mask] for mask in masks])
    counts = np.concatenate([solver.votes.counts[mask] for mask in masks])
    margins /= margins.std() + 1e-12
    best = minimize_scalar(lambda scale: log_loss(scale * margins, counts), bounds=(0, 50))
    return float(best.fun / counts.sum())


def descend(
    loss: Callable[[float], float], starts: Sequence[float], least_gain: float
) -> tuple[float, float]:
    """From the best of `starts`, change the strength fourfold while that pays. Returns (strength, loss)."""
    loss = cache(loss)
    strength = max(start for start in starts if loss(start) < min(map(loss, starts)) + least_gain)
    while loss(better := min(strength * 4, strength / 4, key=loss)) < loss(strength) - least_gain:
        strength = better
    return strength, loss(strength)
