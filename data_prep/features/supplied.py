"""Features that users bring in an .npz file, streamed so that memory does not follow its size."""

import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from data_prep.catalog import Catalog
from data_prep.cells import whole_numbers
from data_prep.matrix import BLOCK_BYTES, open_matrix, write_matrix
from data_prep.runtime.errors import InputError, some
from data_prep.runtime.files import cached_folder, fingerprint, remembered_digest

HOW_TO_SAVE = "Save it with numpy.savez(file, item_id=numpy.array(ids, dtype=str), features=matrix)."


def with_supplied_features(catalog: Catalog, path: Path) -> Catalog:
    if not path.is_file():
        raise InputError(f"{path} does not exist. Point dataset.features at an .npz file.")

    def build(folder: Path) -> None:
        try:
            _copy_rows(path, catalog, folder / "features.npy")
        except InputError:
            raise
        except (zipfile.BadZipFile, zlib.error, KeyError, ValueError, EOFError) as error:
            raise InputError(f"{path} cannot be read ({error}). {HOW_TO_SAVE}") from None

    folder = cached_folder(
        "features", fingerprint(remembered_digest(path), catalog.ids.tolist(), catalog.skus), build
    )
    return replace(catalog, features=open_matrix(folder / "features.npy"))


def _copy_rows(path: Path, catalog: Catalog, target: Path) -> None:
    """Of an item's SKUs, the first row counts."""
    wanted = catalog.ids
    with zipfile.ZipFile(path) as archive:
        with archive.open("item_id.npy") as file:
            ids = pd.Index(np.lib.format.read_array(file).astype(str).ravel()).str.strip()
        if ids.has_duplicates:
            raise InputError(f"{path} lists {some(ids[ids.duplicated()])} twice. Keep one row for each item.")
        places = catalog.rows_of(ids)
        places = np.where(places < 0, catalog.rows_of(whole_numbers(ids.to_series())), places)
        places[pd.Index(places).duplicated()] = -1
        if len(missing := wanted.delete(places[places >= 0])):
            raise InputError(f"{path} has no features for {some(missing)}. Add them, or remove the items.")
        blocks = _blocks(archive, len(ids))
        first = next(blocks)
        dtype = np.dtype(np.float16 if first.dtype == np.float16 else np.float32)
        write_matrix(target, (len(wanted), first.shape[1]), dtype, [])
        with target.open("rb+") as out:
            start = out.seek(0, 2)
            rows = (row for part in ([first], blocks) for block in part for row in block.astype(dtype))
            for item, place, row in zip(ids, places.tolist(), rows, strict=True):
                if place < 0:
                    continue
                if not np.isfinite(row).all():
                    raise InputError(
                        f"{path}: item {item!r} has NaN or infinite features. Compute them again."
                    )
                out.seek(start + place * row.nbytes)
                out.write(row.tobytes())


def _blocks(archive: zipfile.ZipFile, rows: int) -> Iterator[np.ndarray]:
    with archive.open("features.npy") as file:
        np.lib.format.read_magic(file)
        shape, by_column, dtype = np.lib.format.read_array_header_1_0(file)
        if len(shape) != 2 or shape[0] != rows or 0 in shape or dtype.kind not in "fiub":
            raise ValueError(
                f"features is {dtype} of shape {shape}, but needs a row of numbers for {rows} ids"
            )
        if by_column:  # as pandas leaves it; no row is complete before the file ends
            yield np.frombuffer(file.read(), dtype).reshape(shape, order="F")
        while data := file.read(max(1, BLOCK_BYTES // (shape[1] * 4)) * shape[1] * dtype.itemsize):
            yield np.frombuffer(data, dtype).reshape(-1, shape[1])
