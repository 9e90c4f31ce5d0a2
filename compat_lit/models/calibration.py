"""From a scorer's outfit features to the probability that an outfit is real."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from scipy.special import expit, logsumexp
from torch import Tensor

from compat_lit.graph.negatives import NegativeSampler
from compat_lit.rules.constraints import CLASH_COST, Constraints
from data_prep.catalog import Catalog
from data_prep.groups import Groups

LARGEST_CALIBRATED = 10  # larger outfits are too rare to fit on
OUTFITS = 4000  # more than these few weights need
CUTS_PER_OUTFIT = 8  # more would only repeat themselves
# The kinds of false outfits, with their parts in the mix.
KINDS = {"shuffled": 3, "swapped": 1, "added": 1, "random": 1}
FEWEST_EXAMPLES = 20
KEPT_WHOLE = 0.4  # the others are cut to a random length


def outfit_features(outfits: Groups, member_scores: list[np.ndarray]) -> np.ndarray:
    """A one, and the mean and the least of each of the scores, all with three slopes in the outfit's size."""
    summaries = [np.ones(len(outfits))]
    for scores in member_scores:
        summaries += [outfits.mean(scores), np.minimum.reduceat(scores, outfits.offsets[:-1]).astype(float)]
    sizes = outfits.sizes.clip(max=LARGEST_CALIBRATED)
    return np.column_stack(
        [summary * slope for summary in summaries for slope in (1, 1 / sizes, np.log(sizes))]
    )


def fit_calibration(
    features: np.ndarray, labels: np.ndarray, weights: np.ndarray | None = None
) -> np.ndarray:
    """Logistic weights, with the intercept last. With one class only, they say 0.5 to all.

    `weights` are what the rows count for: by default about 1, at even odds. The less they count in all, the
    nearer to 0.5 the result stays.
    """
    from sklearn.linear_model import LogisticRegression  # slow to import, and not needed for serving

    if len(np.unique(labels)) < 2:
        return np.zeros(features.shape[1] + 1)
    mean, deviation = features.mean(0), np.where(np.ptp(features, axis=0) > 0, features.std(0), np.inf)
    fitted = LogisticRegression(class_weight="balanced" if weights is None else None, max_iter=1000)
    fitted.fit((features - mean) / deviation, labels, weights)
    slopes = fitted.coef_[0] / deviation
    return np.append(slopes, fitted.intercept_[0] - mean @ slopes)


def probabilities(features: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return expit(features @ weights[:-1] + weights[-1])


def empty_calibration(features: int) -> Tensor:
    """For each kind of false outfit, the weights and the intercept of the log-odds against it."""
    return torch.zeros(len(KINDS), features + 1)


def outfit_probabilities(features: np.ndarray, calibration: Tensor) -> np.ndarray:
    """1 / (1 + the mean odds of the fitted kinds). Not numbers, if no kind could be fitted."""
    weights = calibration.cpu().numpy()
    parts = np.array(list(KINDS.values())) * weights.any(axis=1)
    if not parts.any():
        return np.full(len(features), np.nan)
    log_odds = features @ weights[:, :-1].T + weights[:, -1]
    return expit(-logsumexp(-log_odds, axis=1, b=parts / parts.sum()))


def calibrate(
    calibration: Tensor, features: Callable[[Groups], np.ndarray], catalog: Catalog, rng: np.random.Generator
) -> None:
    """Fit it on the validation outfits, whole and cut to every length.

    Outfits that the rules penalise heavily are left out, since that already tells them apart.
    """
    valid, constraints = catalog.split("valid"), Constraints(catalog)
    real = valid.take(np.resize(rng.permutation(len(valid)), min(OUTFITS, CUTS_PER_OUTFIT * len(valid))))
    is_whole = rng.random(len(real)) < KEPT_WHOLE
    real = real.sample(np.where(is_whole, LARGEST_CALIBRATED, rng.integers(2, real.sizes + 1)), rng)

    def examples(outfits: Groups) -> tuple[np.ndarray, np.ndarray]:
        """Features and weights. However often they are repeated, they count as the validation outfits."""
        is_allowed = constraints.penalty(outfits) < CLASH_COST
        kept = outfits.take(is_allowed) if is_allowed.sum() >= FEWEST_EXAMPLES else outfits
        return features(kept), np.full(len(kept), len(valid) / len(outfits))

    real_examples = examples(real)
    calibration.zero_()
    for kind, false in false_outfits(catalog, constraints, "valid", real, rng).items():
        if len(false):
            rows, weights = map(np.concatenate, zip(real_examples, examples(false), strict=True))
            labels = np.arange(len(rows)) < len(real_examples[0])
            calibration[list(KINDS).index(kind)] = torch.from_numpy(
                fit_calibration(rows, labels, weights)
            ).to(calibration)


def false_outfits(
    catalog: Catalog, constraints: Constraints, split: str, real: Groups, rng: np.random.Generator
) -> dict[str, Groups]:
    """Up to one of each kind for each real outfit. Links are only shuffled.

    False pieces are as popular as real ones, or a new item would count against its outfit. Shuffled ones keep
    to their items' season and the like, or most would be too easy.
    """
    asked = catalog.split(split)
    match = tuple(sorted({*catalog.match, *constraints.kept.codes, *constraints.preferred.codes}))
    questions = NegativeSampler(replace(catalog, match=match), split, asked, matched=True).against(real, rng)
    kinds = {"shuffled": questions.outfits.take(~questions.labels)}
    if catalog.links:
        return kinds
    spots, swapped = real.offsets[:-1] + rng.integers(real.sizes), real.members.copy()
    stand_ins = NegativeSampler(catalog, split, asked, matched=True)
    swapped[spots] = stand_ins.beside(real, real.members[spots], 1, rng)[:, 0]
    added = np.insert(real.members, real.offsets[1:], rng.choice(asked.members, len(real)))
    changed = {
        "swapped": real.with_members(swapped).take(swapped[spots] >= 0),
        "added": Groups.from_sizes(real.sizes + 1, added),
        "random": real.with_members(rng.choice(asked.members, len(real.members))),
    }
    return kinds | {name: own.take(own.distinct().sizes == own.sizes) for name, own in changed.items()}
