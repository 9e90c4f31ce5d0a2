"""A ranker of format 1, as settings, weights and inputs with which today's gives the same scores."""

import math
import re
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from compat_lit.models.calibration import KINDS
from compat_lit.models.ranker import walks
from compat_lit.models.ranker.decoder import CORRECTION_WIDTH, COSINE_POWER, COSINE_SHIFT

T = TypeVar("T")
RANKER_NAMES = {
    # inputs
    "looks$": "visual",
    "kinds$": "category",
    "alikes$": "knn_index",
    "likeness$": "knn_weight",
    # weights
    r"describer\.vocabulary": "featurizer.tags.vocabulary",
    r"describer\.": "featurizer.visual.",
    r"usage\.": "popularity.",
    r"(layers\.\d+)\.(mix|gates)": r"\1.layer.\2",
}
RANKER_SETTINGS = {
    "centre": False,
    "prior": False,
    "clues": True,  # a run without them gets weights of zero
    "layer": {"_target_": "compat_lit.models.RankerLayer"},
}
RESEMBLANCE_WEIGHT = 3.0
LOWEST_COSINE_INPUT = COSINE_POWER * math.log(COSINE_SHIFT - 1)
GATE = -1e4  # a weight that turns a unit off unless the feature is zero


def from_format_1(
    settings: dict[str, Any], weights: dict[str, Any], inputs: dict[str, Any]
) -> tuple[dict[str, Any], dict[str, Any], dict[str, Any]]:
    if "describer.axes" not in weights:  # only the ranker has changed
        return settings, weights, inputs
    weights, inputs = _renamed(weights), _renamed(inputs)
    cold_offset = float(weights.pop("ranking.cold_offset"))
    weights |= _correction(weights, cold_offset, settings["model"]["clues"])
    weights |= {"ranking.trust": torch.ones(2), "featurizer.visual.weights": torch.ones(1)}
    # It was calibrated against shuffled outfits alone.
    weights["ranking.calibration"] = pad(weights["ranking.calibration"][None], (0, 0, 0, len(KINDS) - 1))
    inputs |= {
        "eligible": np.ones(len(inputs["visual"]), bool),
        "resemblance": np.zeros_like(inputs["knn_weight"]),
        "bought_index": inputs["knn_index"][:, :0],
        "bought_evidence": inputs["knn_weight"][:, :0],
        "centre_keys": np.zeros(0, np.int64),
        "centres": inputs["visual"][:0],
    }
    return settings | {"model": settings["model"] | RANKER_SETTINGS}, weights, inputs


def _correction(
    weights: dict[str, Tensor], cold_offset: float, uses_pair_features: bool
) -> dict[str, Tensor]:
    """Format 1 added two terms to the correction's output. Four more of its hidden units give them exactly.

    A query of only new items got RESEMBLANCE_WEIGHT · (mean cosine − that of zero), as the correction sees
    them. Beside any other query, a new candidate's score got the `cold_offset`.
    """
    first, bias, last = (weights[f"ranking.correct.{name}"] for name in ("0.weight", "0.bias", "2.weight"))
    units, spare = len(first), CORRECTION_WIDTH - len(first)
    features = pad(first[:, :-1] * uses_pair_features, (0, walks.PAIR_FEATURES + 1 - first.shape[1]))
    first = pad(torch.cat([features, first[:, -1:]], dim=1), (0, 0, 0, spare))
    bias, last = pad(bias, (0, spare), value=1), pad(last, (0, spare))

    cosine, new_query, new_candidate, both_new = range(units, units + 4)
    first[[cosine, new_query, both_new], walks.QUERY_POPULARITY] = GATE
    first[[new_candidate, both_new], walks.POPULARITY] = GATE
    first[cosine, walks.MEAN_COSINE], bias[cosine] = 1, -LOWEST_COSINE_INPUT
    weight = RESEMBLANCE_WEIGHT * uses_pair_features
    last[:, cosine] = weight
    last[:, new_query] = weight * (LOWEST_COSINE_INPUT - COSINE_POWER * math.log(COSINE_SHIFT))
    last[0, new_candidate], last[0, both_new] = cold_offset, -cold_offset
    return {
        "ranking.correct.0.weight": first,
        "ranking.correct.0.bias": bias,
        "ranking.correct.2.weight": last,
    }


def _renamed(arrays: dict[str, T]) -> dict[str, T]:
    for old, new in RANKER_NAMES.items():
        arrays = {re.sub(f"^{old}", new, name): array for name, array in arrays.items()}
    return arrays
