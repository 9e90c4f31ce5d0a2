"""The two raw formats of Amazon 2014: metadata as Python literals, features as fixed-size records."""

import ast
import gzip
import io
import json
import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np

from data_prep.runtime.errors import InputError
from data_prep.runtime.limits import MAX_LINE_BYTES, MAX_NESTING

ASIN_BYTES, FEATURES = 10, 4096
RECORD_BYTES = ASIN_BYTES + 4 * FEATURES
ASIN = re.compile(rb"[0-9A-Za-z]{10}")
NOT_OPENING = bytes(byte for byte in range(256) if byte not in b"[{(")
# A string that is never closed runs to the end of the line, so that no text is scanned twice.
STRING = re.compile(r"""'(?:[^'\\]++|\\.)*+'?|"(?:[^"\\]++|\\.)*+"?""")
# A stretch that is JSON once its quotes are swapped, and the string after it that is not.
STRETCH = re.compile(rf"""((?:[^'"]++|'[^'"\\]*+')*+)({STRING.pattern})?""")


def parse_literal(text: str) -> Any:
    """What `ast.literal_eval` gives for a line of metadata, several times faster by way of JSON."""
    try:
        parts = (
            plain.replace("'", '"') + (string and json.dumps(_string_value(string)))
            for plain, string in STRETCH.findall(text)
        )
        return json.loads("".join(parts))
    except ValueError:  # None, True, tuples and prefixed strings
        return ast.literal_eval(text)


def _string_value(string: str) -> str:
    escape_free = "\\" not in string and string[1:].endswith(string[0])
    return string[1:-1] if escape_free else ast.literal_eval(string)


def _check_limits(line: bytes) -> None:
    if len(line) > MAX_LINE_BYTES:
        raise ValueError(f"longer than {MAX_LINE_BYTES:,} bytes")
    if len(line.translate(None, NOT_OPENING)) > MAX_NESTING:
        brackets = re.findall(r"[][{}()]", STRING.sub("", line.decode("latin-1")))
        if max(accumulate(1 if mark in "[{(" else -1 for mark in brackets), default=0) > MAX_NESTING:
            raise ValueError(f"nested more than {MAX_NESTING} deep")


def scan_metadata(path: Path, wanted: Callable[[bytes], object], take: Callable[[Any], object]) -> int:
    """Parse only the lines that `wanted` picks, pass each to `take`, and return the number of products."""
    products = 0
    for number, raw in enumerate(_lines(path), 1):
        try:
            _check_limits(raw)
            if not (line := raw.strip().removeprefix(b"\xef\xbb\xbf")):
                continue
            if not (line.startswith(b"{") and line.endswith(b"}")):
                raise ValueError("not one product in braces")
            products += 1
            if wanted(line):
                take(parse_literal(line.decode(errors="replace")))
        except (ValueError, SyntaxError, TypeError, LookupError, RecursionError, MemoryError) as error:
            raise InputError(
                f"{path}, line {number} is not Amazon's 2014 metadata ({str(error)[:100]}). "
                "Remove the line, or download the file again."
            ) from None
    return products


def refuse_2018(path: Path) -> None:
    """The 2018 release has the same file name, but other fields and no image features."""
    if re.search(rb'"(also_buy|category|main_cat)":', next(_lines(path), b"")):
        raise InputError(
            f"{path} is in Amazon's 2018 format, which has no bought-together links. "
            "Move it away and use the 2014 release: dataset.download=true fetches it."
        )


def check_metadata(path: Path) -> None:
    if not scan_metadata(path, wanted=lambda line: False, take=lambda product: None):
        raise InputError(f"{path} is empty. Download it again.")


def _lines(path: Path) -> Iterator[bytes]:
    try:
        with io.BufferedReader(gzip.open(path), 2**20) as file:
            yield from iter(partial(file.readline, MAX_LINE_BYTES + 1), b"")
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is cut off or not a gzip file ({error}). Download it again.") from None


def count_records(path: Path) -> int:
    records, rest = divmod(path.stat().st_size, RECORD_BYTES)
    if rest or not records:
        raise InputError(
            f"{path} is cut off or not a feature file: its size is no multiple of {RECORD_BYTES:,} bytes. "
            "Download it again."
        )
    return records


def record_asins(path: Path) -> Iterator[str]:
    """Each record's ASIN, stepping over its features."""
    with path.open("rb", buffering=0) as file:
        for record in range(count_records(path)):
            file.seek(record * RECORD_BYTES)
            if not ASIN.fullmatch(asin := file.read(ASIN_BYTES)):
                raise InputError(f"{path}: record {record + 1} starts with no ASIN. Download the file again.")
            yield asin.decode()


def check_features(path: Path) -> None:
    for _ in record_asins(path):
        pass


def read_records(path: Path, records: Iterable[int]) -> Iterator[np.ndarray]:
    with path.open("rb") as file:
        for record in records:
            file.seek(record * RECORD_BYTES + ASIN_BYTES)
            vector = np.frombuffer(file.read(4 * FEATURES), "<f4")
            if not np.isfinite(vector).all():
                raise InputError(f"{path}: record {record + 1} holds NaN or infinity. Download it again.")
            yield vector
