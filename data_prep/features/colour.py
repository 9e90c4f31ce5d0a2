"""The colours of the product in a photo, without those of its backdrop."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ImageCms
from scipy.special import softmax

from data_prep.features.photos import Photo, squashed
from data_prep.runtime.files import file_digest

SIDE = 48
LIGHTNESS_BINS = 6
CHROMA_BINS = 9  # along each of Lab's a and b
BIN_SPREAD = 0.6  # of a bin's width, so that a shade between two bins counts for both
NEUTRAL_CHROMA = 4  # bins are this fine near grey, where most products are, and widen from there
STRONGEST_CHROMA = 70
FOREGROUND_DISTANCE = 8  # in Lab; a pixel counts in full from this far from the backdrop's colour
BACKDROP_WEIGHT = 1e-4  # so that a swatch, which is all backdrop, still has its colour
TO_LAB = ImageCms.buildTransform(ImageCms.createProfile("sRGB"), ImageCms.createProfile("LAB"), "RGB", "LAB")


class ColourHistogram:
    """The square root of a soft histogram in Lab. The backdrop's colour is the median of the border."""

    @property
    def settings(self) -> dict[str, Any]:
        return {"kind": "colour"}

    def digest(self, path: Path) -> str:
        return file_digest(path)

    def load(self, path: Photo) -> np.ndarray:
        """SIDE × SIDE × (L, a, b)"""
        pixels = np.asarray(TO_LAB.apply(squashed(path, SIDE)))
        lightness, chroma = pixels[..., 0] * (100 / 255), pixels[..., 1:].view(np.int8)
        return np.dstack([lightness, chroma]).astype(np.float32)

    def embed(self, loaded: Sequence[np.ndarray]) -> np.ndarray:
        return np.stack([_histogram(lab) for lab in loaded])


def _histogram(lab: np.ndarray) -> np.ndarray:
    backdrop = np.median(np.concatenate([lab[0], lab[-1], lab[:, 0], lab[:, -1]]), axis=0)
    pixels = lab.reshape(-1, 3)
    distances = np.linalg.norm(pixels - backdrop, axis=1)
    weights = (distances / FOREGROUND_DISTANCE).clip(max=1) ** 2 + BACKDROP_WEIGHT

    chroma = np.arcsinh(pixels[:, 1:] / NEUTRAL_CHROMA) / np.arcsinh(STRONGEST_CHROMA / NEUTRAL_CHROMA)
    a, b = (_soft_bins((axis + 1) / 2, CHROMA_BINS) for axis in chroma.T)
    lightness = _soft_bins(pixels[:, 0] / 100, LIGHTNESS_BINS) * weights
    counts = (lightness[:, None] * a).reshape(-1, len(pixels)) @ b.T
    return np.sqrt(counts.ravel() / weights.sum(), dtype=np.float32)


def _soft_bins(values: np.ndarray, count: int) -> np.ndarray:
    """(count, values): each value, from 0 to 1, shared out among evenly spaced bins."""
    offsets = (values * (count - 1) - np.arange(count)[:, None]) / BIN_SPREAD
    return softmax(-(offsets**2) / 2, axis=0)
