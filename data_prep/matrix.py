"""Feature matrices that are larger than memory should be."""

import mmap
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import accumulate, pairwise
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, cast

import numpy as np
from numpy.typing import DTypeLike

BLOCK_BYTES = 16_000_000
LARGE_BYTES = 1e9


def write_matrix(path: Path, shape: tuple[int, int], dtype: DTypeLike, blocks: Iterable[np.ndarray]) -> None:
    """Write an .npy file block by block. Unlike a writable map, this reports a full disk as an error."""
    header = {"descr": np.dtype(dtype).str, "fortran_order": False, "shape": tuple(map(int, shape))}
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, header)
        for block in blocks:
            file.write(np.ascontiguousarray(block, dtype).data)


def open_matrix(path: Path) -> np.ndarray:
    return np.load(path, mmap_mode="r")


def read_blocks(matrix: np.ndarray, rows: np.ndarray | None = None) -> Iterator[np.ndarray]:
    """The given rows (default: all) in float32 blocks, without the pages read piling up in this process."""
    rows = np.arange(len(matrix)) if rows is None else rows
    step = max(1, BLOCK_BYTES // (4 * max(1, matrix.shape[1])))
    stored = stored_part(matrix)
    for start in range(0, max(1, len(rows)), step):
        yield np.asarray(matrix[rows[start : start + step]], np.float32)
        if (
            isinstance(stored.base, mmap.mmap)
            and stored.nbytes > LARGE_BYTES
            and hasattr(mmap, "MADV_DONTNEED")
        ):
            stored.base.madvise(mmap.MADV_DONTNEED)


def read_rows(matrix: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return np.concatenate(list(read_blocks(matrix, rows)))


def temporary_matrix(folder: Path, width: int, dtype: DTypeLike, blocks: Iterable[np.ndarray]) -> np.ndarray:
    """The blocks as one matrix in a file without a name, so that not even a kill leaves it behind."""
    with TemporaryFile(dir=folder) as file:
        for block in blocks:
            file.write(np.ascontiguousarray(block, dtype).data)
        rows = file.tell() // (width * np.dtype(dtype).itemsize)
        return np.memmap(file, dtype, "r", shape=(rows, width))


@dataclass(frozen=True, eq=False)
class Stacked:
    """The rows of `known` and then those of `new`. Index it like an array, by [rows] or [rows, slice]."""

    known: np.ndarray
    new: np.ndarray

    def __len__(self) -> int:
        return len(self.known) + len(self.new)

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self), *self.known.shape[1:]

    @property
    def size(self) -> int:
        return self.known.size + self.new.size

    @property
    def dtype(self) -> np.dtype:
        return np.result_type(self.known, self.new)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return np.concatenate([self.known, self.new], dtype=dtype)

    def __getitem__(self, key: Any) -> np.ndarray:
        rows, columns = key if isinstance(key, tuple) else (key, ...)
        if isinstance(rows, slice):
            rows = np.arange(*rows.indices(len(self)))
        elif np.asarray(rows).dtype.kind != "i" or np.min(rows, initial=0) < 0:
            rows = np.arange(len(self))[rows]
        rows = np.asarray(rows)
        is_new = rows >= len(self.known)
        taken = np.asarray(self.known[np.where(is_new, 0, rows), columns], self.dtype)
        taken[is_new] = self.new[rows[is_new] - len(self.known), columns]
        return taken


def with_more_rows(matrix: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """As a Stacked, so `matrix` is not copied."""
    if isinstance(matrix, Stacked):
        matrix, rows = matrix.known, np.concatenate([matrix.new, rows])
    return cast(np.ndarray, Stacked(matrix, rows))


def stored_part(matrix: np.ndarray) -> np.ndarray:
    """Without what `with_more_rows` added."""
    return matrix.known if isinstance(matrix, Stacked) else matrix


def sample_rows(matrix: np.ndarray, most: int) -> np.ndarray:
    """The numbers of at most `most` evenly spaced rows."""
    return np.arange(0, len(matrix), 1 + len(matrix) // most)


def side_by_side(widths: Iterable[int]) -> list[slice]:
    """The columns of blocks of these widths."""
    return [slice(start, end) for start, end in pairwise(accumulate(widths, initial=0))]
