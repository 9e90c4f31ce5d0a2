"""Every table that users bring or get passes through here."""

import re
from collections.abc import Mapping, Sequence
from fnmatch import fnmatch
from pathlib import Path, PurePath
from typing import Any

import numpy as np
import pandas as pd

from data_prep.cells import Source, numbers_of, refuse_rows
from data_prep.runtime.errors import InputError, some
from data_prep.runtime.files import atomic
from data_prep.table_files import cell_text, read_cells

Columns = Mapping[str, str | Sequence[str]]  # our names to the user's. Of several, a table's first counts.
SUFFIXES = (".csv", ".tsv", ".parquet")
TOTAL = re.compile(r"(grand |sub)?totals?\b[\s\d.,:()]*(items|rows|products)?\)?|sum", re.IGNORECASE)
RANGE_ENDS = {"<": "max", ">": "min"}
FORMULA_START = r"[=+\-@\t\r]"


def find_tables(folder: Path, stem: str, further_suffixes: Sequence[str] = ()) -> list[Path]:
    """In any letter case. An Excel file counts only if there is no other, which may be its export."""
    files = sorted(folder.iterdir()) if folder.is_dir() else []
    named = [path for path in files if fnmatch(path.stem.lower(), stem) and path.is_file()]
    plain = [path for path in named if path.suffix.lower() in (*SUFFIXES, *further_suffixes)]
    return plain or [path for path in named if path.suffix.lower() == ".xlsx"]


def find_table(folder: Path, stem: str, further_suffixes: Sequence[str] = ()) -> Path | None:
    if len(found := find_tables(folder, stem, further_suffixes)) > 1:
        raise InputError(f"{folder} has {' and '.join(path.name for path in found)}. Keep one of them.")
    return found[0] if found else None


def read_table(
    path: Path,
    required: Sequence[str] = (),
    columns: Columns | None = None,
    other_names: Columns | None = None,
    may_be_empty: Sequence[str] = (),
) -> pd.DataFrame:
    """A file as trimmed text, indexed by row number as a spreadsheet shows it, and `with_our_names`."""
    if not path.is_file():
        raise InputError(f"{path} does not exist. It should be a table with the columns {some(required)}.")
    wanted = {*required} or {*(other_names or ())}
    cells = read_cells(path, lambda row: not wanted.isdisjoint(our_names(row, columns, other_names)))
    notes = []
    if len(cells) > 1 and _is_total(cells.iloc[-1]):
        notes.append(f"Row {cells.index[-1]} of {path.name} is a total, and was left out.")
        cells = cells.iloc[:-1]
    table = with_our_names(path, cells, required, columns, other_names, may_be_empty)
    table.attrs["notes"] = notes
    return table


def with_our_names(
    path: Path,
    table: pd.DataFrame,
    required: Sequence[str],
    columns: Columns | None,
    other_names: Columns | None,
    may_be_empty: Sequence[str] = (),
) -> pd.DataFrame:
    """The `required` columns must exist and have no empty cell. `attrs["headers"]` has the own names."""
    headers = [str(header).strip() for header in table.columns]
    names = our_names(headers, columns, other_names)
    table = table.set_axis(names, axis="columns").loc[:, [name != "" for name in names]]
    if missing := [name for name in required if name not in table.columns]:
        raise InputError(
            f"{path} has no column {some(missing)}; its header reads: {some(headers, 8)}. Rename the column, "
            f"or map it with dataset.columns.{missing[0]}=NAME."
        )
    if table.columns.has_duplicates:
        twice = table.columns[table.columns.duplicated()][0]
        raise InputError(f"{path} has two columns named {twice}. Rename or remove one.")
    _refuse_empty(path, table, [name for name in required if name not in may_be_empty])
    table.attrs["headers"] = {name: header for name, header in zip(names, headers, strict=True) if name}
    return table


def read_records(
    source: str,
    records: Sequence[Mapping[str, object]],
    required: Sequence[str],
    columns: Columns,
    other_names: Columns,
) -> pd.DataFrame:
    """What `read_table` gives for a file with these rows, which count from 1. `source` names them."""
    rows = []
    for number, record in enumerate(records, 1):
        row: dict[str, str] = {}
        for name, value in zip(our_names(list(record), columns, other_names), record.values(), strict=True):
            if name in row:
                raise InputError(f"{source}, row {number} has two keys named {name}. Keep one.")
            if not pd.api.types.is_scalar(value) and not isinstance(value, PurePath):
                raise InputError(
                    f"{source}, row {number}: {name} is a {type(value).__name__}. Give one value."
                )
            if name:
                row[name] = cell_text(value)
        rows.append(dict.fromkeys(required, "") | row)
    table = pd.DataFrame(rows, range(1, len(rows) + 1), dtype="str").fillna("")
    _refuse_empty(source, table, required)
    return table


def our_names(
    headers: Sequence[str], columns: Columns | None, other_names: Columns | None = None
) -> list[str]:
    """In lower case with `_` for spaces, and renamed. A header that a mapped column displaces becomes empty.

    The user's `columns` come first. `other_names` are usual ones, which count where ours is missing.
    """
    names = [column_name(str(name)).removeprefix("g:") for name in headers]
    renames = _first_present(columns or {}, names)
    names = [renames.get(name, "" if name in renames.values() else name) for name in names]
    lacking = {ours: theirs for ours, theirs in (other_names or {}).items() if ours not in names}
    renames = _first_present(lacking, [name for name in names if name not in (columns or {})])
    return [renames.get(name, name) for name in names]


def alternatives(names: str | Sequence[str]) -> list[str]:
    return [column_name(name) for name in ([names] if isinstance(names, str) else names)]


def column_name(header: str) -> str:
    return "_".join(header.casefold().split())


def conditions_of(setting: str, conditions: Sequence[str]) -> dict[str, list[str]]:
    """Each NAME=VALUE under its name. The values of one name are alternatives."""
    found: dict[str, list[str]] = {}
    for name, equals, value in (condition.partition("=") for condition in conditions):
        if not equals:
            raise InputError(f"{setting}=[{name}] has no value. Write it as in {setting}=[season=2023].")
        found.setdefault(name, []).append(value)
    return found


def ranges_and_values(where: Sequence[str]) -> dict[str, Any]:
    """From NAME=VALUE, NAME<=NUMBER and NAME>=NUMBER."""
    conditions: dict[str, Any] = {}
    for name, values in conditions_of("where", where).items():
        end, attribute = RANGE_ENDS.get(name[-1:]), name.rstrip("<>")
        if (
            not isinstance(conditions.get(attribute, {}), dict)
            or (end and len(values) > 1)
            or (not end and attribute in conditions)
        ):
            raise InputError(f"where= says too much of {attribute}. Give values, or one range.")
        conditions[attribute] = conditions.get(attribute, {}) | {end: values[0]} if end else values
    return conditions


def write_table(table: pd.DataFrame, path: Path) -> None:
    with atomic(path) as draft:
        if path.suffix.lower() == ".parquet":
            table.to_parquet(draft, index=False, use_dictionary=False)  # slow and larger for embeddings
        else:
            escape_formulas(table).to_csv(draft, index=False)


def escape_formulas(table: pd.DataFrame) -> pd.DataFrame:
    """Put a `'` before text that a spreadsheet would run."""
    text = table.select_dtypes(["object", "string"]).astype("str")
    return table.assign(**{n: text[n].str.replace(f"^('*{FORMULA_START})", r"'\1", regex=True) for n in text})


def unescape_formulas(cells: pd.Series) -> pd.Series:
    return cells.str.replace(f"^'('*{FORMULA_START})", r"\1", regex=True)


def _first_present(columns: Columns, names: Sequence[str]) -> dict[str, str]:
    """From the table's names to ours."""
    present = {
        ours: [name for name in alternatives(theirs) if name in names] for ours, theirs in columns.items()
    }
    return {theirs[0]: ours for ours, theirs in present.items() if theirs}


def _is_total(row: pd.Series) -> bool:
    """Its first cell says so, and the others are numbers."""
    first, *others = row[row != ""]
    return bool(TOTAL.fullmatch(first)) and not np.isnan(numbers_of(pd.Series(others, dtype="str"))).any()


def _refuse_empty(path: Source, table: pd.DataFrame, required: Sequence[str]) -> None:
    for name in required:
        refuse_rows(path, table[name], table[name] == "", "is empty. Fill it in or remove the row")
