"""Attributes that a look does not mix."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from data_prep.catalog import Catalog
from data_prep.tables import column_name

GOES_WITH_ALL = r"|unisex|all([ _-]?(ages|seasons?|year))?|(fe)?male\W+(fe)?male|(wo)?men\W+(wo)?men"
SYNONYMS = {
    r"^(wom[ae]n|ladies)('?s)?$": "female",
    r"^m[ae]n('?s)?$": "male",
    r"^adults$": "adult",
    r"^(kid|child|children)$": "kids",
}


def value_codes(cells: pd.Series) -> np.ndarray:
    """A number for each item's value, whatever its letter case, or −1 if it goes with all."""
    codes, values = pd.factorize(cells)
    folded = pd.Series(values.str.casefold()).replace(SYNONYMS, regex=True)
    return pd.factorize(folded.where(~folded.str.fullmatch(GOES_WITH_ALL)))[0][codes].astype(np.int32)


@dataclass(frozen=True)
class KeptAttributes:
    codes: dict[str, np.ndarray]  # the last entry stands for every new item, which has no values

    @classmethod
    def of(cls, catalog: Catalog, names: Iterable[str]) -> "KeptAttributes":
        return cls(
            {name: np.append(value_codes(catalog.items[name]), -1) for name in map(column_name, names)}
        )

    def without(self, names: Iterable[str]) -> "KeptAttributes":
        dropped = set(map(column_name, names))
        return KeptAttributes({name: codes for name, codes in self.codes.items() if name not in dropped})

    def clash(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Whether the two nodes differ in any. The arrays broadcast."""
        found = np.zeros(np.broadcast_shapes(first.shape, second.shape), bool)
        for codes in self.codes.values():
            one, other = codes.take(first, mode="clip"), codes.take(second, mode="clip")
            found |= (one != other) & (one >= 0) & (other >= 0)
        return found

    def agree(self, outfit: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Which of the rows have one of the outfit's values in each, where both have any."""
        found = np.ones(len(rows), bool)
        for codes in self.codes.values():
            if own := set(codes.take(outfit, mode="clip").tolist()) - {-1}:
                values = codes[rows]
                found &= np.logical_or.reduce([values == value for value in (-1, *own)])
        return found
