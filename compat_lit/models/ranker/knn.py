"""Each item's nearest neighbours in appearance, in time that grows about linearly."""

from collections.abc import Iterator

import numpy as np
import torch

from compat_lit.models.scorer import chunks

EXACT_UP_TO = 8192  # items of a category
CELLS_AT_ONCE = 2**22
DIRECTION_SAMPLE = 2048


def nearest_in_category(
    visual: np.ndarray, categories: np.ndarray, count: int, first: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """For each row from `first` on, the `count` most similar other rows of its category, and their cosines.

    `visual` has unit rows. Where a category has too few rows, the cosines left over are zero.
    """
    rows = np.zeros((len(visual) - first, count), np.int32)
    cosines = np.zeros((len(visual) - first, count), np.float32)
    for category in np.unique(categories[first:]) if count else ():
        members = np.flatnonzero(categories == category)
        for cell in [members] if first else _cells(visual, members):
            others, asking = torch.from_numpy(visual[cell]), np.flatnonzero(cell >= first)
            for part in chunks(len(asking), CELLS_AT_ONCE // len(cell)):
                similar = others[asking[part]] @ others.T
                similar[np.arange(len(similar)), asking[part]] = -np.inf  # not its own neighbour
                best, places = similar.topk(min(count, len(cell) - 1))
                rows[cell[asking[part]] - first, : best.shape[1]] = cell[places.numpy()]
                cosines[cell[asking[part]] - first, : best.shape[1]] = best.clamp(min=0).numpy()
    return rows, cosines


def _cells(visual: np.ndarray, rows: np.ndarray) -> Iterator[np.ndarray]:
    """Halve the rows along their main direction until each part can be searched exactly."""
    if len(rows) <= EXACT_UP_TO:
        yield rows
        return
    sample = visual[rows[:: len(rows) // DIRECTION_SAMPLE]]
    direction = np.linalg.eigh(np.cov(sample.T).reshape(visual.shape[1], -1))[1][:, -1].astype(np.float32)
    for half in np.array_split(rows[np.argsort(visual[rows] @ direction)], 2):
        yield from _cells(visual, half)
