"""What a run folder of format 1 calls things, and what they are called now."""

import re
from typing import Any, TypeVar

import torch

T = TypeVar("T")
RANKER_NAMES = {
    # inputs
    "looks$": "visual",
    "kinds$": "category",
    "alikes$": "knn_index",
    "likeness$": "knn_weight",
    # weights
    r"describer\.": "featurizer.",
    r"usage\.": "popularity.",
    r"(layers\.\d+)\.(mix|gates)": r"\1.layer.\2",
}


def from_format_1(
    settings: dict[str, Any], weights: dict[str, Any], inputs: dict[str, Any]
) -> tuple[dict[str, Any], dict[str, Any], dict[str, Any]]:
    if "describer.axes" not in weights:  # only the ranker has changed
        return settings, weights, inputs
    model = settings["model"] | {"layer": {"_target_": "compat_lit.models.RankerLayer"}}
    weights = weights | {"ranking.cold_offset": weights["ranking.cold_offset"] * torch.tensor([0, 1])}
    return settings | {"model": model}, _renamed(weights), _renamed(inputs)


def _renamed(arrays: dict[str, T]) -> dict[str, T]:
    for old, new in RANKER_NAMES.items():
        arrays = {re.sub(f"^{old}", new, name): array for name, array in arrays.items()}
    return arrays
