"""Every table that users bring or get passes through here."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePath

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from data_prep.runtime.errors import InputError, some
from data_prep.runtime.files import atomic
from data_prep.runtime.limits import MAX_LINE_BYTES

SPACES = " \u00a0\u202f'’"  # between groups of digits
NUMBER = rf"^[^\d-]{{0,5}}(-?\d(?:[\d.,{SPACES}]*\d)?)\D{{0,5}}$"  # with any currency before or after it
PLURAL = re.compile(r"(?<=ss|sh|ch)es$|(?<=x)es$|(?<=\w[^s])s$")
FORMULA_START = r"[=+\-@\t\r]"


def find_table(folder: Path, stem: str) -> Path | None:
    found = [
        path for suffix in (".csv", ".tsv", ".parquet") if (path := folder / f"{stem}{suffix}").is_file()
    ]
    if len(found) > 1:
        raise InputError(f"{folder} has {' and '.join(path.name for path in found)}. Keep one of them.")
    return found[0] if found else None


def read_table(
    path: Path, required: Sequence[str] = (), columns: Mapping[str, str] | None = None
) -> pd.DataFrame:
    """A CSV or Parquet file as trimmed text, indexed by row number as a spreadsheet shows it.

    Headers come back in lower case with `_` for spaces. `columns` maps our names to the file's.
    The `required` columns must exist and have no empty cell.
    """
    if not path.is_file():
        raise InputError(f"{path} does not exist. It should be a table with the columns {some(required)}.")
    table = _read_parquet(path) if path.suffix.lower() == ".parquet" else _read_csv(path)
    names = [column_name(name) for name in table.columns]
    table.columns = our_names(names, columns)
    table = table.loc[:, table.columns != ""]
    if missing := [name for name in required if name not in table.columns]:
        raise InputError(
            f"{path} has no column {some(missing)}; its first row reads: {some(names, 8)}. "
            "Put the header in the first row, with no title above it, and rename or map the column."
        )
    if table.columns.has_duplicates:
        twice = table.columns[table.columns.duplicated()][0]
        raise InputError(f"{path} has two columns named {twice}. Rename or remove one.")
    _refuse_empty(path, table, required)
    return table


def read_records(
    source: str, records: Sequence[Mapping[str, object]], required: Sequence[str], columns: Mapping[str, str]
) -> pd.DataFrame:
    """What `read_table` gives for a file with these rows, which count from 1. `source` names them."""
    rows = []
    for number, record in enumerate(records, 1):
        row: dict[str, str] = {}
        for name, value in zip(our_names(list(record), columns), record.values(), strict=True):
            if name in row:
                raise InputError(f"{source}, row {number} has two keys named {name}. Keep one.")
            if not pd.api.types.is_scalar(value) and not isinstance(value, PurePath):
                raise InputError(
                    f"{source}, row {number}: {name} is a {type(value).__name__}. Give one value."
                )
            if name:
                row[name] = _cell(value)
        rows.append(dict.fromkeys(required, "") | row)
    table = pd.DataFrame(rows, range(1, len(rows) + 1), dtype="str").fillna("")
    _refuse_empty(source, table, required)
    return table


def our_names(headers: Sequence[str], columns: Mapping[str, str] | None) -> list[str]:
    """Headers under our names. One that a mapped column displaces becomes empty."""
    renames = {column_name(theirs): ours for ours, theirs in (columns or {}).items()}
    names = [column_name(str(name)) for name in headers]
    displaced = {ours for theirs, ours in renames.items() if theirs in names}
    return [renames.get(name, "" if name in displaced else name) for name in names]


def refuse_rows(path: Path | str, cells: pd.Series, bad: "pd.Series[bool]", problem: str) -> None:
    """Raise for the first of the `bad` cells, if any. `problem` ends the sentence and gives the remedy."""
    if len(found := cells[bad]):
        more = f" ({len(found) - 1:,} more rows like it)" if len(found) > 1 else ""
        value = f" {found.iloc[0][:200]!r}" if found.iloc[0] else ""
        raise InputError(f"{path}, row {found.index[0]}: {cells.name}{value} {problem}{more}.")


def column_name(header: str) -> str:
    return "_".join(header.casefold().split())


def stems(text: str) -> list[str]:
    """Its words in lower case, and the same for an English plural as for its singular."""
    words = (PLURAL.sub("", word) for word in re.findall(r"\w+", text.casefold()))
    return [re.sub("ie$", "y", word) for word in words]


def numbers_of(cells: pd.Series) -> np.ndarray:
    """Text such as 29.99, $1,299 or 1.299,50 € as numbers, and NaN for any other.

    The comma is the decimal mark if any cell shows it to be, by the one or two digits that follow it.
    """
    codes, values = pd.factorize(cells)
    digits = values.str.extract(NUMBER, expand=False).str.replace(f"[{SPACES}]", "", regex=True)
    has_decimal_comma = digits.str.contains(r",\d\d?$", na=False)
    if has_decimal_comma.any():
        digits = digits.str.replace(r"\.(\d{3})", r"\1", regex=True)
    digits = digits.str.replace(r",(\d\d?)$", r".\1", regex=True).str.replace(",", "")
    return pd.to_numeric(digits, errors="coerce").to_numpy(float)[codes]


def conditions_of(setting: str, conditions: Sequence[str]) -> dict[str, list[str]]:
    """Each NAME=VALUE under its name. The values of one name are alternatives."""
    found: dict[str, list[str]] = {}
    for name, equals, value in (condition.partition("=") for condition in conditions):
        if not equals:
            raise InputError(f"{setting}=[{name}] has no value. Write it as in {setting}=[season=2023].")
        found.setdefault(name, []).append(value)
    return found


def write_table(table: pd.DataFrame, path: Path) -> None:
    with atomic(path) as draft:
        if path.suffix.lower() == ".parquet":
            table.to_parquet(draft, index=False)
        else:
            escape_formulas(table).to_csv(draft, index=False)


def escape_formulas(table: pd.DataFrame) -> pd.DataFrame:
    """Put a `'` before text that a spreadsheet would run."""
    text = table.select_dtypes(["object", "string"]).astype("str")
    return table.assign(**{n: text[n].str.replace(f"^('*{FORMULA_START})", r"'\1", regex=True) for n in text})


def unescape_formulas(cells: pd.Series) -> pd.Series:
    return cells.str.replace(f"^'('*{FORMULA_START})", r"\1", regex=True)


def _refuse_empty(path: Path | str, table: pd.DataFrame, required: Sequence[str]) -> None:
    for name in required:
        refuse_rows(path, table[name], table[name] == "", "is empty. Fill it in or remove the row")


def _cell(value: object) -> str:
    """A value as a spreadsheet shows it. pandas makes floats of whole numbers when one is missing."""
    if pd.isna(value):
        return ""
    if isinstance(value, float | np.floating) and value.is_integer():
        return str(int(value))
    return str(value).strip()


def _read_csv(path: Path) -> pd.DataFrame:
    try:
        with path.open(encoding="utf-8-sig") as file:
            lines = file.read(MAX_LINE_BYTES).split("\n")
        above, header = next(((n, line) for n, line in enumerate(lines) if line.strip(",;\t ")), (0, ""))
        cells = pd.read_csv(
            path,
            sep=max(",;\t", key=header.count),
            encoding="utf-8-sig",
            header=None,
            dtype="str",
            na_filter=False,
            skiprows=above,
            skip_blank_lines=False,
            skipinitialspace=True,
        )
    except UnicodeDecodeError:
        raise InputError(f"{path} is not in the UTF-8 encoding. Save it again as 'CSV UTF-8'.") from None
    except pd.errors.EmptyDataError:
        raise InputError(f"{path} is empty. It needs a header and at least one row.") from None
    except pd.errors.ParserError as error:
        raise InputError(
            f"{path}: {str(error).rpartition('error: ')[2].strip()}. Put the header in the first row, "
            "with no title above it, and quote values that hold the separator."
        ) from None
    cells.index += above + 1
    return _trim(cells.iloc[1:].set_axis(list(cells.iloc[0]), axis="columns"))


def _read_parquet(path: Path) -> pd.DataFrame:
    try:
        with path.open("rb") as file:
            table = pq.read_table(file)
        flat = [field.name for field in table.schema if not pa.types.is_nested(field.type)]
        cells = table.select(flat).cast(pa.schema(dict.fromkeys(flat, pa.string()))).to_pandas()
    except pa.ArrowException as error:
        raise InputError(f"{path} cannot be read as Parquet ({error}). Export it again.") from None
    return _trim(cells.set_axis(range(1, len(cells) + 1)))


def _trim(cells: pd.DataFrame) -> pd.DataFrame:
    cells = cells.fillna("").astype("str")
    for position in range(cells.shape[1]):
        cells.isetitem(position, cells.iloc[:, position].str.strip())
    return cells[(cells != "").any(axis="columns")]
