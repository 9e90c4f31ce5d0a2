"""Each item's nearest neighbours in appearance, in time that grows about linearly."""

from collections.abc import Iterator

import numpy as np
import torch

from compat_lit.models.scorer import chunks

EXACT_UP_TO = 8192  # eligible items of a category
CELLS_AT_ONCE = 2**22
DIRECTION_SAMPLE = 2048
NO_NEIGHBOUR = -np.inf


def nearest_in_category(
    visual: np.ndarray, categories: np.ndarray, eligible: np.ndarray, count: int, first: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """For each row from `first` on, the `count` nearest other eligible rows of its category, and the cosines.

    `visual` has unit rows. Where a category has too few, the cosines left over are NO_NEIGHBOUR.
    """
    rows = np.zeros((len(visual) - first, count), np.int32)
    cosines = np.full((len(visual) - first, count), NO_NEIGHBOUR, np.float32)
    for category in np.unique(categories[first:]) if count else ():
        members = np.flatnonzero(categories == category)
        for cell in [members] if first else _cells(visual, members, eligible):
            offered, asking = cell[eligible[cell]], cell[cell >= first]
            others = torch.from_numpy(visual[offered])
            for own in (asking[part] for part in chunks(len(asking), CELLS_AT_ONCE // max(1, len(offered)))):
                similar = torch.from_numpy(visual[own]) @ others.T
                selves = np.flatnonzero(eligible[own])
                similar[selves, np.searchsorted(offered, own[selves])] = NO_NEIGHBOUR
                best, places = similar.topk(min(count, len(offered)))
                rows[own - first, : best.shape[1]] = offered[places.numpy()]
                cosines[own - first, : best.shape[1]] = best.numpy()
    return rows, cosines


def _cells(visual: np.ndarray, rows: np.ndarray, eligible: np.ndarray) -> Iterator[np.ndarray]:
    """Halve the rows along their main direction until each part can be searched exactly. They stay sorted."""
    if np.count_nonzero(eligible[rows]) <= EXACT_UP_TO:
        yield rows
        return
    sample = visual[rows[:: len(rows) // DIRECTION_SAMPLE]]
    direction = np.linalg.eigh(np.cov(sample.T).reshape(visual.shape[1], -1))[1][:, -1].astype(np.float32)
    for half in np.array_split(rows[np.argsort(visual[rows] @ direction)], 2):
        yield from _cells(visual, np.sort(half), eligible)
