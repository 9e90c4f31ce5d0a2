"""Every scorer's result on each question of one kind, and the figures and intervals that follow."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from compat_lit.evaluation.metrics import auc_of, mean_of

RESAMPLES = 200
INTERVAL = [0.025, 0.975]
LEFT_OUT = "left out"  # the `detail` of the share of questions that have too few candidates
CURVE = "k curve, on a sample"
CATEGORY = "category: "
INTERVALS = ["low", "high", "lead_low", "lead_high"]


@dataclass(frozen=True)
class Measurement:
    """The first scorer is the model. The figure is the mean of the values or, for `auc`, their AUC."""

    keys: dict[str, str]  # the columns that name it: task, variant, slice, metric, and any detail
    values: dict[str, np.ndarray]  # by scorer, one for each question
    outfits: np.ndarray  # equal for the questions that come from one outfit
    labels: np.ndarray | None = None  # which are real, where false ones are asked about too
    questions: int | None = None  # where the values are not one for each

    def named(self, **keys: str) -> "Measurement":
        return replace(self, keys=self.keys | keys)

    def take(self, mask: np.ndarray) -> "Measurement":
        values = {name: values[mask] for name, values in self.values.items()}
        return replace(self, values=values, outfits=self.outfits[mask])

    def rows(self) -> Iterator[dict[str, Any]]:
        """With 95% intervals, bootstrapped by outfit, of the figure and of the model's lead over it."""
        is_real = np.ones(len(self.outfits), bool) if self.labels is None else self.labels
        is_auc = self.keys.get("metric") == "auc"
        statistics = [
            auc_of(values, is_real) if is_auc else mean_of(values) for values in self.values.values()
        ]
        names, outfits = np.unique(self.outfits, return_inverse=True)
        rng, count = np.random.default_rng(0), len(names)
        has_interval = not self.keys.get("detail") and self.questions is None
        resamples = RESAMPLES if has_interval else 0
        draws = (np.bincount(rng.integers(count, size=count), minlength=count) for _ in range(resamples))
        weights = (draw[outfits].astype(float) for draw in chain([np.ones(count)], draws))
        with np.errstate(invalid="ignore"):
            figures = np.array([[statistic(each) for statistic in statistics] for each in weights])
        resampled = figures[1:][np.isfinite(figures[1:]).all(axis=1)]
        sizes = {"n": self.questions or len(outfits), "outfits": len(np.unique(outfits[is_real]))}
        for place, name in enumerate(self.values):
            row = {"model": name, "value": figures[0, place]} | sizes
            if len(resampled):
                own, lead = resampled[:, place], resampled[:, 0] - resampled[:, place]
                row |= zip(INTERVALS, np.quantile([own, lead], INTERVAL, axis=1).T.ravel(), strict=True)
            yield {"detail": ""} | self.keys | row


def table_of(measurements: Iterable[Measurement]) -> pd.DataFrame:
    """Measurements of the same kind, as from the folds of a cross-validation, are pooled."""
    kinds: dict[tuple[Any, ...], list[Measurement]] = {}
    for measurement in measurements:
        if len(measurement.outfits):
            kinds.setdefault(tuple(sorted(measurement.keys.items())), []).append(measurement)
    table = pd.DataFrame([row for parts in kinds.values() for row in _pooled(parts).rows()])
    return table.reindex(columns=table.columns.union(INTERVALS, sort=False))


def _pooled(parts: list[Measurement]) -> Measurement:
    first = parts[0]
    return Measurement(
        first.keys,
        {name: np.concatenate([part.values[name] for part in parts]) for name in first.values},
        np.concatenate([part.outfits for part in parts]),
        None if first.labels is None else np.concatenate([np.asarray(part.labels) for part in parts]),
        first.questions and sum(part.questions or 0 for part in parts),
    )
