"""The cells of a CSV, Excel or Parquet file, as trimmed text under the file's own header."""

import csv
import re
import zipfile
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from data_prep.runtime.errors import InputError
from data_prep.runtime.limits import MAX_LINE_BYTES

SEPARATORS = ",;\t"
ROWS_ABOVE_HEADER = 20  # that are not empty, such as a title
EXACT_FLOATS = 2**53
IsHeader = Callable[[Sequence[str]], bool]


def read_cells(path: Path, is_header: IsHeader) -> pd.DataFrame:
    """Without empty rows, and indexed by row number as a spreadsheet shows it."""
    read = {".parquet": _read_parquet, ".xlsx": _read_excel}.get(path.suffix.lower(), _read_csv)
    cells = read(path, is_header).fillna("").astype("str")
    for position in range(cells.shape[1]):
        cells.isetitem(position, cells.iloc[:, position].str.strip())
    return cells[(cells != "").any(axis="columns")]


def cell_text(value: object) -> str:
    """A value as a spreadsheet shows it. pandas makes floats of whole numbers when one is missing."""
    if pd.isna(value):
        return ""
    if isinstance(value, float | np.floating) and value.is_integer() and abs(float(value)) < EXACT_FLOATS:
        return str(int(value))
    return str(value).strip()


def _header_place(rows: dict[int, list[str]], is_header: IsHeader) -> int:
    """Of the first rows, the one that has the wanted names, or else the first with several cells."""
    filled = [place for place, cells in rows.items() if any(map(str.strip, cells))][: ROWS_ABOVE_HEADER + 1]
    named = [place for place in filled if is_header(rows[place])]
    wide = [place for place in filled if sum(bool(cell.strip()) for cell in rows[place]) > 1]
    return next(iter(named or wide or filled), 0)


def _below_header(cells: pd.DataFrame, first_row: int) -> pd.DataFrame:
    cells.index = pd.RangeIndex(first_row, first_row + len(cells))
    return cells.iloc[1:].set_axis(list(cells.iloc[0]), axis="columns")


def _read_csv(path: Path, is_header: IsHeader) -> pd.DataFrame:
    try:
        with path.open(encoding="utf-8-sig") as file:
            lines = file.read(MAX_LINE_BYTES).split("\n")[: 10 * ROWS_ABOVE_HEADER]
        separators = [max(SEPARATORS, key=line.count) for line in lines]
        rows = {
            place: next(
                csv.reader([line[: csv.field_size_limit()]], delimiter=separator, skipinitialspace=True), []
            )
            for place, (line, separator) in enumerate(zip(lines, separators, strict=True))
        }
        above = _header_place(rows, is_header)
        cells = pd.read_csv(
            path,
            sep=separators[above],
            encoding="utf-8-sig",
            header=None,
            dtype="str",
            na_filter=False,
            skiprows=above,
            skip_blank_lines=False,
            skipinitialspace=True,
        )
    except (UnicodeDecodeError, csv.Error):
        raise InputError(f"{path} is not in the UTF-8 encoding. Save it again as 'CSV UTF-8'.") from None
    except pd.errors.EmptyDataError:
        raise InputError(f"{path} is empty. It needs a header and at least one row.") from None
    except pd.errors.ParserError as error:
        problem = str(error).rpartition("error: ")[2].strip()
        problem = re.sub(r"(?<=at row )\d+", lambda row: str(int(row[0]) + 1), problem)
        raise InputError(
            f"{path}: {problem}. Quote a value that holds the separator, and double any quote in it."
        ) from None
    cells = _below_header(cells, above + 1)
    _refuse_swallowed_rows(path, cells, separators[above])
    return cells


def _refuse_swallowed_rows(path: Path, cells: pd.DataFrame, separator: str) -> None:
    """A quote that is not closed runs on to the next one, over the rest of its row and into the next row.

    In running text, a separator is followed by a space.
    """
    width, field = cells.shape[1], f"[^{separator}\\n]*"
    further = f"{separator}(?:[^{separator} \\n]{field})?"
    first = field if cells.iloc[:, 0].str.contains(" ", regex=False).any() else f"[^{separator} \\n]*"
    for place in range(width if width > 2 else 0):
        column = cells.iloc[:, place]
        broken = column[column.str.contains("\n", regex=False, na=False)]
        rest_of_row = f"(?:{field}{separator}){{{width - 1 - place},}}{field}\\n"
        next_row = f"{first}(?:(?:{further}){{{width - 1},}}\\n|(?:{further}){{{max(place, 1)},}}$)"
        if len(found := broken[broken.str.match(rest_of_row + next_row)]):
            raise InputError(
                f"{path}, row {found.index[0]}: a quote in {column.name} is not closed, and takes in the "
                "rows below. Remove it or, if these lines are the value, put a space after their commas."
            )


def _read_excel(path: Path, is_header: IsHeader) -> pd.DataFrame:
    """The first sheet."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        rows = CalamineWorkbook.from_path(path).get_sheet_by_index(0).to_python(skip_empty_area=False)
    except (CalamineError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} cannot be read as an Excel file ({error}). Save it again.") from None
    if not (texts := [list(map(cell_text, row)) for row in rows]):
        raise InputError(f"{path} has an empty first sheet. Put the table there.")
    above = _header_place(dict(enumerate(texts[: 10 * ROWS_ABOVE_HEADER])), is_header)
    return _below_header(pd.DataFrame(texts[above:]), above + 1)


def _read_parquet(path: Path, _: IsHeader) -> pd.DataFrame:
    try:
        with path.open("rb") as file:
            table = pq.read_table(file)
        flat = [field.name for field in table.schema if not pa.types.is_nested(field.type)]
        cells = table.select(flat).cast(pa.schema(dict.fromkeys(flat, pa.string()))).to_pandas()
    except pa.ArrowException as error:
        raise InputError(f"{path} cannot be read as Parquet ({error}). Export it again.") from None
    return cells.set_axis(range(1, len(cells) + 1))
