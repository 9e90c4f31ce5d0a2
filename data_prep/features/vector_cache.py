"""Each file's vector, computed once, by however many processes want the same files."""

import os
import sqlite3
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from copy import copy
from math import ceil
from multiprocessing import get_context, parent_process
from pathlib import Path
from threading import Thread
from typing import Any, Protocol
from zlib import crc32

import numpy as np
from filelock import FileLock, Timeout
from tqdm import tqdm

from data_prep.runtime.errors import InputError
from data_prep.runtime.files import cache_dir, fingerprint

FILES_PER_COMMIT = 128
READING_THREADS = 8
WAIT_SECONDS = 600  # for another process's commit


class Extractor(Protocol):
    """Turns files into vectors. Equal `settings` must give equal vectors."""

    @property
    def settings(self) -> Mapping[str, Any]: ...

    def digest(self, path: Path) -> str:
        """A name for everything that `load` would read."""

    def load(self, path: Any) -> Any:
        """Read one file, or raise InputError. Called from several threads."""

    def embed(self, loaded: Sequence[Any]) -> np.ndarray:
        """One row for each result of `load`."""


class VectorCache:
    """Vectors by the digest of their file."""

    def __init__(self, extractor: Extractor, database: sqlite3.Connection) -> None:
        self.extractor, self.database = extractor, database
        database.execute("CREATE TABLE IF NOT EXISTS vectors (digest TEXT PRIMARY KEY, vector BLOB)")

    @classmethod
    @contextmanager
    def of(cls, extractor: Extractor) -> Iterator["VectorCache"]:
        path = cache_dir("vectors") / f"{fingerprint(extractor.settings)}.sqlite"
        with closing(sqlite3.connect(path, WAIT_SECONDS)) as database:
            yield cls(extractor, database)

    def __contains__(self, digest: str) -> bool:
        return bool(self.database.execute("SELECT 1 FROM vectors WHERE digest = ?", [digest]).fetchall())

    def __getitem__(self, digest: str) -> np.ndarray:
        ((blob,),) = self.database.execute("SELECT vector FROM vectors WHERE digest = ?", [digest])
        return np.frombuffer(blob, np.float32)

    def fill(self, digests: Mapping[Path, str], processes: int = 1) -> dict[Path, str]:
        """Store the vectors that are lacking, and return what is wrong with the files that have none.

        Processes that do so at the same time each take the next batch that no other is working on.
        """
        batches: dict[int, dict[Path, str]] = defaultdict(dict)
        for path, digest in digests.items():
            if digest not in self:
                batches[crc32(digest.encode()) % ceil(len(digests) / FILES_PER_COMMIT)][path] = digest
        if not batches:
            return {}
        helpers = range(1, min(processes, len(batches)))
        with ProcessPoolExecutor(processes, get_context("spawn"), initializer=_end_with_parent) as pool:
            helping = [pool.submit(_help, copy(self.extractor), digests, rank, processes) for rank in helpers]
            problems = self._fill(batches)
            for helper in helping:
                helper.result()
        return problems

    def _fill(self, batches: dict[int, dict[Path, str]]) -> dict[Path, str]:
        problems: dict[Path, str] = {}
        locks, total = (
            cache_dir("vectors", fingerprint(self.extractor.settings)),
            sum(map(len, batches.values())),
        )
        is_first = os.environ.get("LOCAL_RANK", "0") == "0"
        with tqdm(total=total, desc="Features", unit="file", disable=not is_first) as progress:
            for waits in (False, True):
                for number in sorted(batches):
                    with suppress(Timeout), FileLock(locks / f"{number}.lock", blocking=waits):
                        batch = batches.pop(number)
                        problems |= self._embed({path: own for path, own in batch.items() if own not in self})
                        progress.update(len(batch))
        return problems

    def _embed(self, digests: Mapping[Path, str]) -> dict[Path, str]:
        loaded, problems = {}, {}
        with ThreadPoolExecutor(READING_THREADS) as pool:
            readings = {path: pool.submit(self.extractor.load, path) for path in digests}
        for path, reading in readings.items():
            try:
                loaded[digests[path]] = reading.result()
            except InputError as error:
                problems[path] = str(error)
        if loaded:
            vectors = self.extractor.embed(list(loaded.values())).astype(np.float32)
            with self.database:
                rows = zip(loaded, (vector.tobytes() for vector in vectors), strict=True)
                self.database.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?)", rows)
        return problems


def _end_with_parent() -> None:
    """A pool's process outlives a parent that is killed, and would keep its network and its card for ever."""

    def wait() -> None:
        parent = parent_process()
        assert parent
        parent.join()
        os._exit(1)

    Thread(target=wait, daemon=True).start()


def _help(extractor: Extractor, digests: Mapping[Path, str], rank: int, processes: int) -> None:
    """In a process of its own, with its own card or its share of the cores, as under torchrun."""
    os.environ["LOCAL_RANK"] = str(rank)
    os.environ.setdefault("OMP_NUM_THREADS", str(max(1, (os.cpu_count() or 1) // processes)))
    with VectorCache.of(extractor) as cache:
        cache.fill(digests)
