"""The one rule for every file that users name: replace only what was written for the same purpose.

A file is known by how it begins, so it stays ours when it is moved or copied.
"""

import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from data_prep.runtime.errors import InputError

OPENING_BYTES = 4096
Signatures = Mapping[str, str]  # for each file name, a regular expression that its opening matches

RESULT_HEADER = "label,model,seed,trained_on,dataset,task,variant,slice,protocol,k,metric,value,n"
REPORT = r"(?s)\s*<!doctype html>.*body \{ font: 15px/1.5 system-ui, sans-serif; color: #24211d;"
RESULTS: Signatures = {
    "results.csv": RESULT_HEADER + r"(,split)?\n",
    "details.csv": RESULT_HEADER + "(,split)?,low,high,detail,",
    "report.html": REPORT,
}
CURVE: Signatures = {"curve.csv": f"looks,{RESULT_HEADER},", "curve.html": REPORT}


def claim(path: Path, signature: str, overwrite: bool) -> None:
    """Refuse to write `path` if that would replace something else. Call it before the work."""
    if path.is_dir():
        raise InputError(f"{path} is a folder, where a file is to be written. Choose another place.")
    if not overwrite and path.exists() and path.stat().st_size and not is_ours(path, signature):
        raise InputError(
            f"{path} already exists, and compat-lit did not write it for this purpose. "
            "Choose another place, or add overwrite=true."
        )


def claim_files(folder: Path, signatures: Signatures, overwrite: bool) -> None:
    if folder.is_file():
        raise InputError(f"{folder} is a file, where a folder is needed. Choose another with out=...")
    for name, signature in signatures.items():
        claim(folder / name, signature, overwrite)


def remove_files(folder: Path, signatures: Signatures) -> None:
    """Delete those of the files that are ours."""
    for name, signature in signatures.items():
        if is_ours(folder / name, signature):
            (folder / name).unlink()


def is_ours(path: Path, signature: str) -> bool:
    return path.is_file() and re.match(signature, _opening(path)) is not None


def _opening(path: Path) -> str:
    """The first bytes or, of a Parquet file, a line `name: type` for each column."""
    with path.open("rb") as file:
        opening = file.read(OPENING_BYTES)
        if opening.startswith(b"PAR1"):
            with suppress(pa.ArrowException, OSError):
                return "".join(f"{column.name}: {column.type}\n" for column in pq.read_schema(file))
    return opening.decode("latin-1")
