"""What a column of text means: ids, names, words, numbers, stock or dates."""

import re
import unicodedata
from collections.abc import Iterable
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd

from data_prep.runtime.errors import InputError

Source = Path | str  # what messages call the table
SPACES = " '’"  # between groups of digits
NUMBER = rf"^[^\d#/-]{{0,5}}(-?\d(?:[\d.,{SPACES}]*\d)?)\D{{0,5}}$"  # with any currency before or after it
PLURAL = re.compile(r"(?<=ss|sh|ch)es$|(?<=x)es$|(?<=\w[^s])s$")
EXACT_SCIENTIFIC = r"\d(\.\d+)?e\+(0?9|1[0-4])"  # as Python and Arrow write a float, with every digit
ROUNDED_SCIENTIFIC = r"\d([.,]\d+)?(E\+\d\d|e\+(1[5-9]|[2-9]\d))"
IN_STOCK = (
    "true t yes y x instock available limitedavailability lowstock onlineonly preorder presale backorder"
)
OUT_OF_STOCK = (
    "false f no n outofstock soldout unavailable notavailable notinstock nostock discontinued instoreonly"
)
STOCK_WORDS = dict.fromkeys(IN_STOCK.split(), 1.0) | dict.fromkeys(OUT_OF_STOCK.split(), 0.0)
DAY_AND_MONTH = r"^(\d\d?)[./-](\d\d?)[./-](\d{4}|\d\d)\b"


def refuse_rows(path: Source, cells: pd.Series, bad: "pd.Series[bool] | np.ndarray", problem: str) -> None:
    """Raise for the first of the `bad` cells, if any. `problem` ends the sentence and gives the remedy."""
    if len(found := cells[bad]):
        more = f" ({len(found) - 1:,} more rows like it)" if len(found) > 1 else ""
        value = f" {found.iloc[0][:200]!r}" if found.iloc[0] else ""
        raise InputError(f"{path}, row {found.index[0]}: {cells.name}{value} {problem}{more}.")


def whole_numbers(cells: pd.Series) -> pd.Series:
    """36.0 as 36, unless another cell shows that the column has fractions."""
    if not cells.str.endswith(".0").any() or cells.str.fullmatch(r"\d+\.(0\d+|[1-9]\d*)").any():
        return cells
    return cells.str.replace(r"^(\d+)\.0$", r"\1", regex=True)


def ids_of(source: Source, cells: pd.Series) -> pd.Series:
    """Ids as they were before a program took them for floats."""
    if cells.str.contains("+", regex=False).any():
        problem = (
            "was rounded by a spreadsheet. Format the column as text, and export it from its source again"
        )
        refuse_rows(source, cells, cells.str.fullmatch(ROUNDED_SCIENTIFIC), problem)
        floats = cells[cells.str.fullmatch(EXACT_SCIENTIFIC)]
        cells = cells.mask(cells.isin(floats), floats.map(lambda text: f"{Decimal(text):f}"))
    return whole_numbers(cells)


def folded(name: str) -> str:
    """The same for names that differ only in letter case, spaces or Unicode form."""
    return "".join(unicodedata.normalize("NFKC", name).casefold().split())


def respelled(cells: pd.Series, known: Iterable[str] = ()) -> pd.Series:
    """Names that are the same when `folded`, in a `known` spelling or else in their most common one."""
    counts = cells.value_counts().to_dict()
    spellings: dict[str, str] = {}
    for name in known:
        spellings.setdefault(folded(name), name)
    names = sorted(counts, key=lambda name: (-counts[name], len(name), name))
    changes = {name: own for name in names if (own := spellings.setdefault(folded(name), name)) != name}
    return cells.map(changes).fillna(cells).astype("str") if changes else cells


def stems(text: str) -> list[str]:
    """Its words in lower case, and the same for an English plural as for its singular."""
    words = (PLURAL.sub("", word) for word in re.findall(r"\w+", text.casefold()))
    return [re.sub("ie$", "y", word) for word in words]


def numbers_of(cells: pd.Series) -> np.ndarray:
    """Text such as 29.99, $1,299 or 1.299,50 € as numbers, and NaN for any other.

    The comma is the decimal mark if any cell shows it to be, by the one or two digits that follow it.
    """
    codes, values = pd.factorize(cells)
    values = values.str.normalize("NFKC")
    digits = values.str.extract(NUMBER, expand=False).str.replace(f"[{SPACES}]", "", regex=True)
    if digits.str.contains(r",\d\d?$", na=False).any():
        digits = digits.str.replace(r"\.(\d{3})", r"\1", regex=True)
    digits = digits.str.replace(r",(\d\d?)$", r".\1", regex=True).str.replace(",", "")
    digits = digits.where(~values.str.fullmatch(r"-?\d(\.\d+)?[eE][+-]\d\d?"), values)
    return pd.to_numeric(digits, errors="coerce").to_numpy(float)[codes]


def stock_of(source: Source, cells: pd.Series) -> pd.Series:
    """1 or 0 for a word such as InStock or for a quantity, and NaN for an empty cell."""
    words = cells.str.lower().str.replace(r"^https?://schema.org/|[\s_-]", "", regex=True)
    quantities = pd.Series(numbers_of(cells), cells.index)
    stock = words.map(STOCK_WORDS).astype(float).fillna(np.sign(quantities.clip(lower=0)))
    problem = "is neither yes, no nor a quantity. Write 1 or 0, or rename the column if it is not the stock"
    refuse_rows(source, cells, stock.isna() & (cells != ""), problem)
    return stock


def dates_of(source: Source, cells: pd.Series) -> np.ndarray:
    """As numbers. An empty cell counts as the oldest."""
    parts = cells.str.extract(DAY_AND_MONTH).astype(float)
    day_first, month_first = (parts[0] > 12).any(), (parts[1] > 12).any()
    if day_first == month_first:
        problem = "could have the day or the month first. Write dates as in 2024-01-31"
        refuse_rows(source, cells, parts[0].notna() & (parts[0] != parts[1]), problem)
    texts = cells.str.replace(DAY_AND_MONTH, r"\2/\1/\3" if day_first else r"\1/\2/\3", regex=True)
    dates = pd.to_datetime(texts.str.removesuffix(" UTC"), format="ISO8601", utc=True, errors="coerce")
    if len(others := texts[dates.isna() & texts.str.contains(r"\d{4}|/.*/")]):
        dates = dates.fillna(pd.to_datetime(others, format="mixed", utc=True, errors="coerce"))
    refuse_rows(source, cells, dates.isna() & (cells != ""), "is not a date. Write it as in 2024-01-31")
    return dates.dt.tz_localize(None).to_numpy().view(np.int64)
