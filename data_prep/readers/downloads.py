"""Make sure that a public data set's raw files are in place, fetching them when asked to."""

import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from filelock import FileLock

from data_prep.runtime.errors import InputError
from data_prep.runtime.files import cache_dir, fingerprint, flush

DAMAGED = (InputError, EOFError, tarfile.TarError, zipfile.BadZipFile, zlib.error)


@dataclass(frozen=True)
class Download:
    """An address, and the files that it supplies: itself, or the members of a .zip or .tar.gz."""

    url: str
    files: Sequence[str]
    # No checksums are published, so a file that is no archive must show by its content that it is whole.
    check: Callable[[Path], object] | None = None

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2]


def require(dir: Path, files: Sequence[str], advice: str) -> None:
    """Name the `files` that `dir` lacks. `advice` says where to get them."""
    if missing := _missing(dir, files):
        raise InputError(
            f"{dir.absolute()} lacks {', '.join(missing)}. "
            f"Put them there, or point dataset.dir at their folder. {advice}"
        )


def obtain(
    dir: Path, downloads: Sequence[Download], download: bool, mirror: str | None = None, advice: str = ""
) -> None:
    """`require` for files with a public address. A `mirror` serves the same file names from one folder."""
    for source in downloads if download else ():
        with FileLock(cache_dir("downloads") / f"{fingerprint(dir.resolve())}.lock"):
            if _missing(dir, source.files):
                _fetch(source, f"{mirror.rstrip('/')}/{source.name}" if mirror else source.url, dir)
    urls = " and ".join(source.url for source in downloads if _missing(dir, source.files))
    files = [name for source in downloads for name in source.files]
    require(dir, files, f"dataset.download=true fetches them from {urls} {advice}".strip())


def _missing(dir: Path, files: Sequence[str]) -> list[str]:
    return [name for name in files if not (dir / name).is_file()]


def _fetch(source: Download, url: str, dir: Path) -> None:
    import pooch
    import requests

    # Beside its destination, so that a rename puts it in place; under a fixed name, so that what a
    # killed run left is removed by the next.
    stage = dir / ".download"
    shutil.rmtree(stage, ignore_errors=True)
    (ready := stage / "ready").mkdir(parents=True)
    try:
        fetch = pooch.HTTPDownloader(True, chunk_size=2**20, headers={"Accept-Encoding": "identity"})
        fetch(url, stage / source.name, None)
        if source.check:
            source.check((stage / source.name).rename(ready / source.name))
        else:
            _unpack(stage / source.name, ready)
        if missing := _missing(ready, source.files):
            raise InputError(f"it does not hold {', '.join(missing)}")
        names = [path.relative_to(ready) for path in ready.rglob("*") if path.is_file()]
        # The required files go last: once they are there, everything is.
        for name in sorted(names, key=lambda name: name.as_posix() in source.files):
            if not (dir / name).exists():
                (dir / name).parent.mkdir(parents=True, exist_ok=True)
                flush(ready / name)
                (ready / name).rename(dir / name)
    except (requests.RequestException, *DAMAGED) as error:
        raise InputError(
            f"The download of {url} failed or is not the data ({str(error).splitlines()[0][:300]}). "
            f"Nothing of it was kept. Try again, or get it another way and put it in {dir.absolute()}."
        ) from None
    finally:
        shutil.rmtree(stage, ignore_errors=True)


def _unpack(archive: Path, folder: Path) -> None:
    for name, content in _members(archive):
        target = (folder / name).resolve()
        if folder.resolve() not in target.parents:
            raise InputError(f"its member {name!r} would land outside the folder")
        target.parent.mkdir(parents=True, exist_ok=True)
        with content, target.open("wb") as file:
            shutil.copyfileobj(content, file)


def _members(archive: Path) -> Iterator[tuple[str, IO[bytes]]]:
    """The archive's plain files. Links and devices are never made."""
    if archive.suffix == ".zip":
        with zipfile.ZipFile(archive) as zipped:
            yield from ((each.filename, zipped.open(each)) for each in zipped.infolist() if not each.is_dir())
    else:
        with tarfile.open(archive, "r:gz") as tar:
            for member in tar:
                if member.isfile() and (content := tar.extractfile(member)):
                    yield member.name, content
