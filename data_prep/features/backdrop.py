"""The colour of each photo's corners, which tells its photo shoot and nothing of the product."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from data_prep.catalog import Catalog
from data_prep.features.photos import open_photo
from data_prep.runtime.errors import InputError
from data_prep.runtime.files import cached_folder, fingerprint

SIDE = 32
CORNER = 3  # pixels of SIDE
THREADS = 8


def backdrop_colours(catalog: Catalog) -> np.ndarray | None:
    """(items, 3) RGB of each item's first photo, less the mean. None if no photo can be read."""
    if not catalog.photo_dir:
        return None
    paths = [catalog.photo_path(names.partition("|")[0]) for names in catalog.column("image")]
    files = {row: path for row, path in enumerate(paths) if path.is_file()}
    stamps = [(row, path, (stat := path.stat()).st_size, stat.st_mtime_ns) for row, path in files.items()]

    def build(folder: Path) -> None:
        colours = np.full((len(catalog), 3), np.nan, np.float32)
        with ThreadPoolExecutor(THREADS) as pool:
            for row, colour in zip(files, pool.map(_corner_colour, files.values()), strict=True):
                colours[row] = colour
        np.save(folder / "colours.npy", colours)

    colours = np.load(cached_folder("backdrops", fingerprint(len(catalog), stamps), build) / "colours.npy")
    return (
        None if np.isnan(colours).all() else np.nan_to_num(colours - np.nanmean(colours, axis=0, dtype=float))
    )


def _corner_colour(path: Path) -> np.ndarray:
    try:
        pixels = np.asarray(open_photo(path, SIDE).resize((SIDE, SIDE)))
    except InputError:
        return np.full(3, np.nan)
    edges = np.r_[:CORNER, SIDE - CORNER : SIDE]
    return pixels[np.ix_(edges, edges)].mean(axis=(0, 1))
